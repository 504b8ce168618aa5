"""Spreading a plan's shards over the workers, and knowing when to give up."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import pyarrow as pa

from shardwell.engine.build import Built, Order, build_shard
from shardwell.engine.job import Job
from shardwell.engine.plan import Plan
from shardwell.errors import (
    Cancelled,
    DataError,
    HostDown,
    ShardwellError,
    StoreError,
    TransientError,
    UsageError,
    WorkerDied,
)
from shardwell.model.options import allowance
from shardwell.model.receipt import Receipt
from shardwell.model.text import one_line
from shardwell.model.work import Call, Runner, Site
from shardwell.store import manifest

SHARE_TASKS_ABOVE = 200
"""With more shards than this to build, quick ones share a task."""
_TASK_SECONDS = 3.0
_MOST_IN_A_TASK = 250
_HOPELESS_AFTER = 200
_DOWN_AFTER = 8

_Outcome = tuple[list[Built | ShardwellError], float]


@dataclass
class Tally:
    """What the builds of one sync have come to."""

    built: set[str] = field(default_factory=set)
    unchanged: set[str] = field(default_factory=set)
    """Fetched, and found to be what the store has."""
    downloaded: int = 0
    errors: dict[str, str] = field(default_factory=dict)


def build_all(plan: Plan, runner: Runner, tally: Tally) -> pa.Table:
    """The new receipts. A shard's failure goes into the tally; what dooms the whole run is raised."""
    job, progress = plan.job, runner.progress
    progress.stage, progress.total, progress.done = "build", len(plan.to_build), 0
    allowed = allowance(job.options.max_failed_shards or "0", plan.size)
    bundles = _Bundles(job, plan.orders(), share=len(plan.to_build) > SHARE_TASKS_ABOVE)
    tables, receipts = [], list[Receipt]()
    failed_in_a_row = unreachable = 0
    # A second round gives its own task to each shard that a shared one could not settle.
    for _ in range(2):
        with closing(runner.spread(bundles.calls())) as results:
            for call, result in results:
                for order, outcome in bundles.settle(call, result):
                    progress.done += 1
                    if isinstance(outcome, Built):
                        receipts.append(outcome.receipt)
                        tally.downloaded += outcome.downloaded
                        (tally.unchanged if outcome.reused else tally.built).add(order.shard.id)
                        failed_in_a_row = 0
                        continue
                    if isinstance(outcome, StoreError | Cancelled | UsageError):
                        raise outcome
                    tally.errors[order.shard.id] = one_line(str(outcome), 2_000)
                    failed_in_a_row += 1
                    unreachable += isinstance(outcome, HostDown)
                    if unreachable > min(allowed, _DOWN_AFTER):
                        raise HostDown(str(outcome))
                    if failed_in_a_row > max(allowed, _HOPELESS_AFTER):
                        raise DataError(f"Stopped after {failed_in_a_row:,} shards failed in a row.")
                if len(receipts) >= 10_000:
                    tables.append(manifest.to_table(receipts))
                    receipts = []
    return pa.concat_tables([*tables, manifest.to_table(receipts)])


class _Bundles:
    """Packs orders into calls. Sizes are unknown beforehand, so it goes by how long shards have taken."""

    def __init__(self, job: Job, orders: Iterator[Order], *, share: bool) -> None:
        self._job = job
        self._orders = orders
        self._share = share
        self._size = 1
        self._alone: deque[Order] = deque()
        self._running: dict[int, Sequence[Order]] = {}

    def calls(self) -> Iterator[Call[_Outcome]]:
        while bundle := [self._alone.popleft()] if self._alone else list(islice(self._orders, self._size)):
            label = bundle[0].shard.id + (f" and {len(bundle) - 1} more" if len(bundle) > 1 else "")
            call = Call("build", label, partial(_build_bundle, self._job, bundle))
            self._running[id(call)] = bundle
            yield call

    def settle(
        self, call: Call[_Outcome], result: _Outcome | ShardwellError
    ) -> Iterator[tuple[Order, Built | ShardwellError]]:
        bundle = self._running.pop(id(call))
        outcomes: Sequence[Built | ShardwellError]
        if isinstance(result, ShardwellError):
            outcomes = [result] * len(bundle)
        else:
            outcomes, seconds = result
            if self._share:
                fitting = int(_TASK_SECONDS * len(bundle) / max(seconds, 1e-3))
                self._size = max(1, min(fitting, 8 * len(bundle), _MOST_IN_A_TASK))
        for order, outcome in zip(bundle, outcomes, strict=True):
            if len(bundle) > 1 and isinstance(outcome, TransientError | WorkerDied | HostDown):
                self._alone.append(order)
            else:
                yield order, outcome


def _build_bundle(job: Job, orders: Sequence[Order], site: Site) -> _Outcome:
    """A shard with a task of its own fails that task. In a shared one, it leaves the others alone."""
    start = time.monotonic()
    outcomes: list[Built | ShardwellError] = []
    for order in orders:
        site.check()
        try:
            outcomes.append(build_shard(job, order, site))
        except (DataError, TransientError) as error:
            if len(orders) == 1:
                raise
            outcomes.append(error)
    return outcomes, time.monotonic() - start
