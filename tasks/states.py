"""What a flow run is called in Prefect, how it ends, and what is kept of its call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from prefect import get_client, get_run_logger, states
from prefect.runtime import flow_run

from shardwell.errors import Cancelled, ShardwellError
from shardwell.model.secrets import recordable, redact
from shardwell.tasks.blocks import use_secret_blocks
from shardwell.tasks.surroundings import Caller
from shardwell.tasks.watch import watching


def settle(caller: Caller, body: Callable[[], Any]) -> Any:
    """Our own errors become a state with one message, where Prefect would log a traceback and fail the run.

    A caller in Python still gets the error raised.
    """
    use_secret_blocks()
    try:
        with watching(caller):
            return body()
    except ShardwellError as error:
        caller.failure, message = error, redact(str(error))
        if isinstance(error, Cancelled):
            return states.Cancelled(message=message, data=error)
        get_run_logger().error("%s", message)
        return states.Failed(message=message, data=error)


def name_run(name: str) -> None:
    if name != flow_run.name:
        with get_client(sync_client=True) as client:
            client.update_flow_run(UUID(flow_run.id), name=name)


def hide_credentials(parameters: Mapping[str, Any]) -> None:
    """Prefect has stored the parameters as they were given, and shows them to everyone."""
    hidden = {
        name: shown
        for name, value in parameters.items()
        if isinstance(value, str) and (shown := recordable(value)) != value
    }
    if hidden:
        get_run_logger().warning(
            "The credentials in %s were removed from this run's record. "
            "Name them in the URL instead, as ${VARIABLE} or ${prefect:BLOCK}.",
            " and ".join(hidden),
        )
        with get_client(sync_client=True) as client:
            run = client.read_flow_run(UUID(flow_run.id))
            client.update_flow_run(run.id, parameters=run.parameters | hidden)
