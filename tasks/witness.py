"""A small process beside a flow run, which tells Prefect at once if the flow's process is killed."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from shardwell.processes import child

KILLED = "Its process was killed. Finished work is kept."


@contextmanager
def witnessed(run_id: UUID) -> Iterator[None]:
    from prefect.settings import get_current_settings

    env = os.environ | get_current_settings().to_environment_variables(exclude_unset=True)
    with child("The run's witness", "shardwell.tasks.witness", run_id, env=env) as witness:
        try:
            yield
        finally:
            with suppress(OSError):
                print("ended", file=witness.process.stdin, flush=True)


def _report(run_id: UUID) -> None:
    """Prefect is imported only now, so that a run that ends well pays next to nothing."""
    from prefect import get_client
    from prefect.states import Crashed

    with get_client(sync_client=True) as client:
        # In any other state, whoever killed it has said why.
        if (state := client.read_flow_run(run_id).state) and state.is_running():
            client.set_flow_run_state(run_id, Crashed(message=KILLED))


if __name__ == "__main__" and not sys.stdin.readline():
    _report(UUID(sys.argv[1]))
