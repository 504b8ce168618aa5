"""While a flow runs: keep its progress artifact current, and look for Cancel in the UI."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import cast
from uuid import UUID

from prefect import get_client
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.client.orchestration import SyncPrefectClient
from prefect.runtime import flow_run
from prefect.states import Running

from shardwell.info.markup import inline
from shardwell.model.text import size
from shardwell.model.work import Progress
from shardwell.tasks.abandoned import SILENT, close_silent_runs
from shardwell.tasks.surroundings import Caller
from shardwell.tasks.witness import witnessed

_EVERY = 2.0


@contextmanager
def watching(caller: Caller) -> Iterator[None]:
    finished, succeeded = threading.Event(), False
    run_id = UUID(flow_run.id)

    def watch() -> None:
        artifact, last = None, False
        with get_client(sync_client=True) as client:
            if not caller.has_own_server:
                with suppress(Exception):  # Tidying Prefect's history must not cost a sync.
                    close_silent_runs(client)
            while not last:
                last = finished.is_set()
                # Nor must a server that is away for a moment.
                with suppress(Exception):
                    percent, text = _describe(caller.progress, last and succeeded)
                    if artifact is None:
                        artifact = cast(UUID, create_progress_artifact(percent, description=text))
                    else:
                        update_progress_artifact(artifact, percent, text)
                    if not last:
                        _follow_state(client, run_id, caller)
                finished.wait(_EVERY)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(watch,), name="watch", daemon=True)
    with nullcontext() if caller.has_own_server else witnessed(run_id):
        thread.start()
        try:
            yield
            succeeded = True
        finally:
            finished.set()
            thread.join(5)


def _follow_state(client: SyncPrefectClient, run_id: UUID, caller: Caller) -> None:
    state = client.read_flow_run(run_id).state
    if state and (state.is_cancelling() or state.is_cancelled()) and not caller.cancelled.done():
        caller.cancelled.set_result(None)
    elif state and state.is_crashed() and state.message == SILENT:
        client.set_flow_run_state(run_id, Running(message="It was only cut off for a while."), force=True)


def _describe(progress: Progress, succeeded: bool) -> tuple[float, str]:
    percent = 100 * progress.done / progress.total if progress.total else 100.0 * succeeded
    shards = f"{progress.done:,} of {progress.total:,} done, {size(progress.received)} read"
    return round(percent, 1), f"{inline(progress.dataset)}: {shards}" if progress.dataset else "Starting"
