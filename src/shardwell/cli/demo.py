"""`demo`."""

from __future__ import annotations

import argparse
import shlex
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from shardwell.cli.history import info
from shardwell.cli.output import Output
from shardwell.datasets.redpajama.generated import write_mirror
from shardwell.deployments.schedule import REFRESH_CRON
from shardwell.launcher.platform import running
from shardwell.launcher.trigger import run_deployment
from shardwell.model.settings import absolute, data_folder
from shardwell.reading.refs import find_commit

_DATASET = "redpajama/sample"
_DEPLOYMENT = "redpajama-sync/default"
_SHARDS, _DOCUMENTS = 8, 250


def demo(args: argparse.Namespace) -> Output:
    home = Path(data_folder(), "demo")
    mirror = home / "mirror"
    store = absolute(args.store) if args.store else str(home / "store")
    _say("Starting a Prefect server, a Dask cluster and the deployments")
    with running(home / "prefect", store, REFRESH_CRON, workers=2) as platform:
        for folder in (mirror, home / "store"):
            shutil.rmtree(folder, ignore_errors=True)
        write_mirror(mirror, shards=_SHARDS, documents=_DOCUMENTS)
        with _serving(mirror) as url:
            _say(f"Serving {_SHARDS * _DOCUMENTS:,} generated documents in RedPajama's layout at {url}")
            _say(f"Running the deployment {_DEPLOYMENT}")
            run = run_deployment(
                platform.api, _DEPLOYMENT, {"mirror": url, "store": store, "no_refresh": True}
            )
    shelf, commit = find_commit(_DATASET, store)
    shown = info(argparse.Namespace(ref=_DATASET, store=store, json=args.json))
    command = (
        "shardwell"
        if shutil.which("shardwell")
        else shlex.quote(str(Path(sys.executable).with_name("shardwell")))
    )
    steps = [
        f"export SHARDWELL_STORE={shlex.quote(store)}",
        f"{command} head {_DATASET} -n 5",
        f"{command} report {_DATASET}",
        f"{command} sync {_DATASET} --filter gopher --dedup --mirror {shlex.quote(str(mirror))}",
        f"{command} up    # the Prefect UI, and the nightly refresh",
    ]
    text = (
        f"\n{shown.text}\n\nThese documents are generated, and have a store of their own. Try next:\n  "
        + "\n  ".join(steps)
    )
    value = {
        "ref": f"{shelf}@{commit.number}",
        "store": store,
        "mirror": str(mirror),
        "flow_run": run["name"],
        "info": shown.value,
    }
    return Output(value, text)


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def _serving(folder: Path) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=str(folder))) as server:
        server.socket.listen(64)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _say(text: str) -> None:
    print(f"{text}...", file=sys.stderr, flush=True)
