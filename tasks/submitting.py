"""prefect-dask's task runner, with what all tasks of a run have in common prepared only once.

For every task, the stock one dumps Prefect's settings in the flow, and the worker then validates them
and loads the TLS certificates twice. That takes a third of a second of CPU, more than a small shard.
"""

from __future__ import annotations

import pickle
import threading
import uuid
from functools import cached_property, lru_cache
from typing import Any

import cloudpickle
from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import SettingsContext, SyncClientContext, serialize_context
from prefect.task_engine import run_task_sync
from prefect_dask.task_runners import DaskTaskRunner, PrefectDaskFuture

from shardwell.tasks.stages import perform, task_of


class StageRunner(DaskTaskRunner):
    """For one flow run."""

    def submit_stage(self, stage: str, parameters: dict[str, Any]) -> PrefectDaskFuture[Any]:
        run_id = uuid.uuid4()
        order = cloudpickle.dumps(parameters)  # As bytes, so that Dask does not search it for other tasks.
        future = self.client.submit(_run, stage, run_id, order, *self._context, key=f"{stage}-{run_id.hex}")
        return PrefectDaskFuture(task_run_id=run_id, wrapped_future=future)

    @cached_property
    def _context(self) -> tuple[bytes, bytes]:
        """The settings, which later runs are likely to share, and the rest."""
        context = serialize_context()
        # A task needs only the flow's name. The flow itself holds its caller, and takes long to unpickle.
        run = context["flow_run_context"]
        run["flow"] = Flow(perform, name=run["flow"].name, validate_parameters=False)
        return cloudpickle.dumps(context.pop("settings_context")), cloudpickle.dumps(context)


def _run(stage: str, run_id: uuid.UUID, parameters: bytes, settings: bytes, context: bytes) -> Any:
    known = _settings(settings)
    with (
        SettingsContext(profile=known.profile, settings=known.settings),
        SyncClientContext.model_construct(client=_client(settings, threading.get_ident())),
    ):
        return run_task_sync(
            task_of(stage),
            run_id,
            parameters=pickle.loads(parameters),
            return_type="state",
            context=pickle.loads(context),
        )


@lru_cache(8)
def _settings(settings: bytes) -> SettingsContext:
    return SettingsContext(**pickle.loads(settings))


@lru_cache(64)
def _client(settings: bytes, thread: int) -> SyncPrefectClient:
    """Entered once more than it is left, so that it stays open. It counts that without a lock."""
    return get_client(sync_client=True).__enter__()
