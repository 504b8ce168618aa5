"""Prefect's runner with every deployment, as a child process."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Callable

from shardwell.processes import become_child


async def _serve(cron: str, announce: Callable[[str], None]) -> None:
    from prefect.runner import Runner
    from prefect.variables import Variable

    from shardwell.deployments.definitions import served
    from shardwell.tasks.cluster import ADDRESS_VARIABLE

    await Variable.aset(ADDRESS_VARIABLE, os.environ["SHARDWELL_DASK_ADDRESS"], overwrite=True)
    runner = Runner("shardwell", query_seconds=1, prefetch_seconds=1, limit=16, pause_on_shutdown=False)
    for deployment in served(cron):
        await runner.aadd_deployment(deployment)
    announce("serving")
    await runner.start()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1], become_child()))
