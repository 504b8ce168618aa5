"""`up`."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import suppress
from pathlib import Path

from shardwell.cli.output import Output, table
from shardwell.deployments.schedule import refresh_cron
from shardwell.errors import UsageError
from shardwell.launcher.platform import running
from shardwell.model.settings import data_folder, store_location
from shardwell.processes import wait_until_one_ends


def up(args: argparse.Namespace) -> Output:
    if args.workers is not None and args.workers < 1:
        raise UsageError(f"--workers takes a whole number of at least 1, not {args.workers}.")
    store, cron = store_location(args.store), refresh_cron(args.refresh_cron)
    # A database for each port, so that two platforms can run side by side.
    home = Path(data_folder(), f"prefect-{args.port}")
    print("Starting Prefect and Dask...", file=sys.stderr, flush=True)
    with suppress(KeyboardInterrupt), running(home, store, cron, args.port, args.workers) as platform:
        facts = {
            "ui": platform.ui,
            "api": platform.api,
            "dask": platform.dask,
            "store": store,
            "refresh_cron": cron,
            "logs": str(home),
        }
        rows = [
            ("Prefect UI", platform.ui),
            ("Dask", platform.dask),
            ("Store", store),
            ("Refresh", f"{cron} (UTC)"),
            ("Logs", home),
        ]
        text = (
            f"Shardwell is up. Ctrl-C stops it.\n{table(rows, indent='  ')}\n\n"
            f"In another terminal:\n  export PREFECT_API_URL={platform.api}\n"
            "  prefect deployment run redpajama-sync/default --watch"
        )
        print(json.dumps(facts) if args.json else text, file=args.stdout, flush=True)
        raise wait_until_one_ends(platform.children).failure(f"has stopped (its log is in {home})")
    return Output(None, printed=True)
