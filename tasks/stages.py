"""The Prefect task of each stage. It adds a name, retries and a state to a plain function."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun

from shardwell.errors import ShardwellError, TransientError
from shardwell.model.work import RETRY_DELAYS, Site
from shardwell.tasks.site import on_worker


@cache
def task_of(stage: str) -> Task[..., Any]:
    """`plan`, `build`, `gate`, `statistics`, `publish`, or one of a dataset's own steps."""
    return Task(
        perform,
        name=stage,
        task_run_name="{label}",
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=list(RETRY_DELAYS),
        retry_condition_fn=_is_transient,
        # Receipts in the store are the only cache, so losing Prefect's database loses nothing.
        cache_policy=NO_CACHE,
        persist_result=False,
    )


def perform(label: str, work: Callable[[], Any]) -> Any:
    try:
        return work()
    except ShardwellError as error:
        # Prefect logs a failure with all its causes, and a library's message may hold a URL's credentials.
        raise error.with_traceback(None) from None


def at_worker(run: Callable[[Site], Any], run_id: str) -> Any:
    with on_worker(run_id) as site:
        return run(site)


def _is_transient(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)
