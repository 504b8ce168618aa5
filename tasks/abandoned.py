"""Runs that died together with whatever started them, and so had nobody to report it."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.schemas.filters import ArtifactFilter, FlowFilter, FlowRunFilter
from prefect.runtime import flow_run
from prefect.states import Crashed

SILENT_FOR = timedelta(minutes=15)


def close_silent_runs(flows: Sequence[str]) -> None:
    """A live run updates its progress artifact every few seconds.

    An automation on Prefect's heartbeats would not look at a run's state before it changes it, so a
    lost or late event would crash a run that has completed.
    """
    ours = FlowFilter.model_validate({"name": {"any_": flows}})
    unfinished = FlowRunFilter.model_validate({"state": {"type": {"any_": ["RUNNING", "CANCELLING"]}}})
    try:
        with get_client(sync_client=True) as client:
            # By the server's clock, which also times the artifacts.
            now = client.read_flow_run(UUID(flow_run.id)).updated
            for run in client.read_flow_runs(flow_filter=ours, flow_run_filter=unfinished):
                its_own = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run.id]}})
                signs = [one.updated for one in (run, *client.read_artifacts(artifact_filter=its_own))]
                if now and now - max(filter(None, signs)) > SILENT_FOR:
                    message = "Its process is gone without a word. Finished shards are kept."
                    client.set_flow_run_state(run.id, Crashed(message=message), force=True)
    except Exception as error:  # Tidying Prefect's history must not cost a refresh.
        get_run_logger().warning("Runs that died could not be marked as crashed: %s", error)
