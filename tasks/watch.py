"""While a flow runs: keep its progress artifact current, and look for Cancel in the UI."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import cast
from uuid import UUID

from prefect import get_client
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.client.schemas.objects import StateType
from prefect.runtime import flow_run

from shardwell.info.markup import inline
from shardwell.model.text import size
from shardwell.model.work import Progress

_EVERY = 2.0


@contextmanager
def watching(progress: Progress, cancel: Callable[[], None]) -> Iterator[None]:
    finished = threading.Event()
    run_id = UUID(flow_run.id)

    def watch() -> None:
        artifact, last = None, False
        with get_client(sync_client=True) as client:
            while not last:
                last = finished.is_set()
                # A server that is away for a moment must not fail a sync.
                with suppress(Exception):
                    percent, text = _describe(progress, last)
                    if artifact is None:
                        artifact = cast(UUID, create_progress_artifact(percent, description=text))
                    else:
                        update_progress_artifact(artifact, percent, text)
                    state = None if last else client.read_flow_run(run_id).state
                    if state and state.type in (StateType.CANCELLING, StateType.CANCELLED):
                        cancel()
                finished.wait(_EVERY)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(watch,), name="watch", daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join(5)


def _describe(progress: Progress, finished: bool) -> tuple[float, str]:
    percent = 100 * progress.done / progress.total if progress.total else 100.0 * finished
    shards = f"{progress.done:,} of {progress.total:,} shards to build, {size(progress.received)} read"
    return round(percent, 1), f"{inline(progress.dataset)}: {shards}"
