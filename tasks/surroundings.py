"""A flow run's surroundings: who called it, where its tasks run, and what it shows meanwhile."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from shardwell.engine.inline import InlineRunner
from shardwell.engine.job import Job
from shardwell.errors import ShardwellError
from shardwell.model.options import SyncOptions
from shardwell.model.work import Progress, Runner
from shardwell.tasks.cluster import connected
from shardwell.tasks.runner import DaskRunner
from shardwell.tasks.watch import watching


@dataclass
class Caller:
    """What the command line shares with a flow in its own process, past Prefect's stored parameters."""

    progress: Progress = field(default_factory=Progress)
    cluster: str | None = None
    job: Job | None = None
    """Its mirror has the credentials that the parameters leave out."""
    outcome: Any = None
    failure: ShardwellError | None = None


CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


def caller() -> Caller:
    """A new one each time, unless the command line runs the flow."""
    return CALLER.get() or Caller()


@contextmanager
def runner_for(calling: Caller, options: SyncOptions) -> Iterator[Runner]:
    if options.inline:
        inline = InlineRunner(calling.progress)
        with watching(calling.progress, lambda: setattr(inline.site, "stopped", True)):
            yield inline
    else:
        cancelled = threading.Event()
        with watching(calling.progress, cancelled.set), connected(calling.cluster, options.workers) as dask:
            yield DaskRunner(dask, calling.progress, cancelled)
