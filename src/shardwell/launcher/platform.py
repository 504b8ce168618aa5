"""The whole platform on one machine: a Prefect server, a Dask cluster and the served deployments."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from shardwell.errors import UsageError
from shardwell.launcher import server
from shardwell.processes import Child, child
from shardwell.tasks import local_cluster
from shardwell.transfer.claim import claim


@dataclass(frozen=True)
class Platform:
    api: str
    dask: str
    children: list[Child]

    @property
    def ui(self) -> str:
        return self.api.removesuffix("/api")


@contextmanager
def running(
    home: Path, store: str, cron: str, port: int = 0, workers: int | None = None
) -> Iterator[Platform]:
    """`home` holds Prefect's database and the logs. `store` is where the deployments write by default."""
    with ExitStack() as stack:
        held = claim(home)
        if held is None:
            raise UsageError(
                f"Another `shardwell up` or `shardwell demo` is using {home}. Stop that one first."
            )
        stack.callback(held.release, keep=True)
        prefect = stack.enter_context(server.starting(home, port, scheduling=True))
        cluster = None
        if not (dask := os.environ.get("SHARDWELL_DASK_ADDRESS")):
            cluster = stack.enter_context(local_cluster.starting(workers, str(home / "dask.log")))
            dask = cluster.ready()
        api = prefect.ready()
        env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")} | {
            "PREFECT_HOME": str(home),
            "PREFECT_API_URL": api,
            "SHARDWELL_DASK_ADDRESS": dask,
            "SHARDWELL_STORE": store,
            "DO_NOT_TRACK": "1",
        }
        log = str(home / "runs.log")
        runner = stack.enter_context(
            child("Prefect's runner", "shardwell.launcher.serve", cron, env=env, log=log)
        )
        runner.ready()
        yield Platform(api, dask, [prefect, runner, *([cluster] if cluster else [])])
