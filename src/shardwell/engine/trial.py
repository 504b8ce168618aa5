"""Trying a recipe on a few shards, without publishing."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from msgspec import Struct

from shardwell.engine.build import Order, build_shard
from shardwell.engine.estimate import spread_over
from shardwell.engine.gate import total_dropped
from shardwell.engine.plan import Plan
from shardwell.engine.scratch import scratch_folder
from shardwell.errors import DataError, TransientError
from shardwell.model.receipt import Receipt, Rows
from shardwell.model.result import Failure
from shardwell.store import manifest
from shardwell.store.shelf import Shelf
from shardwell.transfer.local_site import LocalSite


class Trial(Struct, frozen=True):
    shards: int
    rows: Rows
    dropped: dict[str, int]
    failures: list[Failure]
    projected_rows: int
    projected_bytes: int


def try_sample(plan: Plan, count: int, site: LocalSite) -> Trial:
    """Shards that the store holds unfiltered come first. Downloads are kept for the next try."""
    held = set(plan.base["shard"].to_pylist())
    chosen = spread_over([shard for shard in plan.selected if shard in held], count)
    chosen += spread_over([shard for shard in plan.selected if shard not in held], count - len(chosen))
    orders = list(plan.orders([plan.listed[shard] for shard in chosen]))
    with scratch_folder(plan.job) as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        options = replace(plan.job.options, keep_downloads=True)
        job = replace(plan.job, options=options, trial=Shelf(str(scratch), "trial", "trial"))

        def attempt(order: Order) -> Receipt | Failure:
            try:
                return build_shard(job, replace(order, previous=None), site).receipt
            except (DataError, TransientError) as error:
                return Failure(order.shard.id, str(error))

        try:
            outcomes = list(pool.map(attempt, orders))
        finally:
            site.stopped = True
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    table = manifest.to_table([outcome for outcome in outcomes if isinstance(outcome, Receipt)])
    if not table.num_rows:
        raise DataError(f"No sampled shard could be built. {failures[0].shard} failed: {failures[0].error}")
    rows, scale = manifest.total_rows(table), len(plan.selected) / table.num_rows
    stored = manifest.total(manifest.outputs(table, "data")["size"])
    return Trial(
        table.num_rows,
        rows,
        total_dropped(job, table),
        failures,
        round(rows.kept * scale),
        round(stored * scale),
    )
