"""A flow run's surroundings: who called it, where its tasks run, and what it shows meanwhile."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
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
    """What the command line shares with a flow in its own process. Any other run gets an empty one."""

    progress: Progress = field(default_factory=Progress)
    cluster: str | None = None
    job: Job | None = None
    """It may hold a mirror's credentials and a recipe's code, which no stored parameter may."""
    outcome: Any = None
    failure: ShardwellError | None = None


@contextmanager
def runner_for(caller: Caller, options: SyncOptions) -> Iterator[Runner]:
    if options.inline:
        inline = InlineRunner(caller.progress)
        with watching(caller.progress, lambda: setattr(inline.site, "stopped", True)):
            yield inline
    else:
        cancelled = threading.Event()
        with watching(caller.progress, cancelled.set), connected(caller.cluster, options.workers) as dask:
            yield DaskRunner(dask, caller.progress, cancelled)
