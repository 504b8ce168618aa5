"""`up`."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from shardwell.cli.output import Output, table
from shardwell.deployments.schedule import refresh_cron
from shardwell.errors import ShardwellError
from shardwell.launcher.platform import Platform, keep_running, running
from shardwell.model.numbers import whole_number
from shardwell.model.settings import data_folder, store_location
from shardwell.model.text import printable
from shardwell.tasks.direct import no_proxy_for


def up(args: argparse.Namespace) -> Output:
    if args.workers is not None:
        whole_number("--workers", args.workers, 1)
    store, cron = store_location(args.store), refresh_cron(args.refresh_cron)
    # A database for each port, so that two platforms can run side by side.
    home = Path(data_folder(), f"prefect-{args.port}")
    is_first = True

    def started(platform: Platform) -> None:
        nonlocal is_first
        facts = {"ui": platform.ui, "api": platform.api, "dask": platform.dask, "store": store}
        facts |= {"refresh_cron": cron, "logs": str(home)}
        if not args.json:
            print(_describe(facts), file=args.stdout, flush=True)
        elif is_first:
            print(json.dumps(facts), file=args.stdout, flush=True)
        is_first = False

    def stopped(failure: ShardwellError) -> None:
        _say(f"{printable(str(failure))}\nStarting again. The logs are in {home}.")

    _say("Starting Prefect and Dask...")
    with suppress(KeyboardInterrupt):
        keep_running(partial(running, home, store, cron, args.port, args.workers), started, stopped)
    return Output(None, printed=True)


def _describe(facts: dict[str, str]) -> str:
    rows = [
        ("Prefect UI", facts["ui"]),
        ("Dask", facts["dask"]),
        ("Store", facts["store"]),
        ("Refresh", f"{facts['refresh_cron']} (UTC)"),
        ("Logs", facts["logs"]),
    ]
    # Prefect's own command knows nothing of Shardwell, and would ask the proxy.
    no_proxy = no_proxy_for(facts["api"])
    exempt = f" no_proxy={shlex.quote(no_proxy)}" if no_proxy else ""
    return (
        f"Shardwell is up. Ctrl-C stops it.\n{table(rows, indent='  ')}\n\n"
        f"In another terminal:\n  export PREFECT_API_URL={facts['api']}{exempt}\n"
        "  prefect deployment run redpajama-sync/default --watch"
    )


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
