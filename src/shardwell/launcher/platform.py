"""The whole platform on one machine: a Prefect server, a Dask cluster and the served deployments."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from shardwell.errors import ShardwellError, UsageError
from shardwell.launcher import server
from shardwell.processes import Child, child, wait_until_one_ends
from shardwell.tasks import local_cluster
from shardwell.transfer.claim import claim

_MOST_RESTARTS, _WITHIN_SECONDS = 3, 600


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
        env = server.own_environment() | {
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


def keep_running(
    start: Callable[[], AbstractContextManager[Platform]],
    started: Callable[[Platform], None],
    stopped: Callable[[ShardwellError], None],
) -> NoReturn:
    """Each part depends on the others, so when one dies all start again, unless that keeps happening."""
    deaths: list[float] = []
    while True:
        with start() as platform:
            started(platform)
            failure = wait_until_one_ends(platform.children).failure("has stopped")
        now = time.monotonic()
        deaths = [*(then for then in deaths if now - then < _WITHIN_SECONDS), now]
        if len(deaths) > _MOST_RESTARTS:
            raise failure
        stopped(failure)
