"""Which Dask cluster a flow runs on."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from prefect.variables import Variable

from shardwell.errors import ShardwellError
from shardwell.tasks import local_cluster
from shardwell.tasks.submitting import TaskSubmitter

ADDRESS_VARIABLE = "shardwell_dask_address"
"""The Prefect variable in which `shardwell up` leaves its cluster's address."""


def running_cluster() -> str | None:
    """SHARDWELL_DASK_ADDRESS, or else the cluster of the `shardwell up` that serves the API."""
    if address := os.environ.get("SHARDWELL_DASK_ADDRESS"):
        if not _answers(address):
            raise ShardwellError(
                f"No Dask scheduler answers at {address}. Start it, or unset SHARDWELL_DASK_ADDRESS."
            )
        return address
    announced = Variable.get(ADDRESS_VARIABLE)
    return announced if isinstance(announced, str) and _answers(announced) else None


@contextmanager
def connected(address: str | None, workers: int | None) -> Iterator[TaskSubmitter]:
    """With no address and no running cluster, a local one for the time being."""
    with ExitStack() as stack:
        address = address or running_cluster() or stack.enter_context(local_cluster.starting(workers)).ready()
        yield stack.enter_context(TaskSubmitter(address=address, client_kwargs={"timeout": 30}))


def _answers(address: str) -> bool:
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        socket.create_connection((parts.hostname, parts.port or 8786), timeout=5).close()
    except (OSError, ValueError):
        return False
    return True
