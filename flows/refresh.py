"""The flow that keeps a whole store fresh."""

from typing import Any

from prefect import flow

from shardwell.engine.refresh import due_for_refresh, refresh_all
from shardwell.errors import ShardwellError
from shardwell.flows._parameters import with_options
from shardwell.flows.sync import criteo_preprocess, dataset_sync, dolma_sync, redpajama_sync
from shardwell.model.options import EVERYWHERE, RUN, SyncOptions
from shardwell.model.result import Refreshed
from shardwell.tasks.abandoned import close_silent_runs
from shardwell.tasks.announce import announce, announce_refresh
from shardwell.tasks.surroundings import Caller, runner_for


@flow(name="nightly-refresh")
@with_options(EVERYWHERE, RUN)
def nightly_refresh(
    datasets: list[str] | str | None = None, *, options: SyncOptions, caller: Caller
) -> dict[str, Any]:
    """Sync what the store holds, as recorded, and repair it.

    Args:
        datasets: Each `name[/config]` to refresh. By default all.
    """
    ours = (redpajama_sync, dolma_sync, criteo_preprocess, dataset_sync, nightly_refresh)
    close_silent_runs([one.name for one in ours])
    shelves = due_for_refresh([datasets] if isinstance(datasets, str) else datasets or [], options.store)
    outcomes: list[Refreshed] = []
    with runner_for(caller, options) as runner:
        for outcome in refresh_all(shelves, options, runner):
            outcomes.append(outcome)
            if outcome.status != "skipped":
                announce(outcome.dataset, options.store, outcome.result)
    caller.outcome = outcomes
    announce_refresh(outcomes)
    if failed := [f"{one.dataset}: {one.result.error}" for one in outcomes if one.status == "failed"]:
        raise ShardwellError(" ".join(failed))
    return {"datasets": [outcome.as_dict() for outcome in outcomes]}
