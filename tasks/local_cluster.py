"""A Dask cluster on this machine, as a child process."""

from __future__ import annotations

from contextlib import AbstractContextManager

from shardwell.processes import Child, child


def starting(workers: int | None, log: str | None = None) -> AbstractContextManager[Child]:
    """The child announces the scheduler's address."""
    return child("The local Dask cluster", "shardwell.tasks.cluster_process", workers or 0, log=log)
