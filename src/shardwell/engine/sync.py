"""A sync from start to end: plan, build, gate, publish. The runner decides where each call runs."""

from __future__ import annotations

import dataclasses
from contextlib import suppress
from functools import partial

import pyarrow as pa
from msgspec.structs import replace

from shardwell.engine import gate
from shardwell.engine.estimate import refuse_what_cannot_fit
from shardwell.engine.fanout import Tally, build_all
from shardwell.engine.holdings import receipts_of
from shardwell.engine.job import Job
from shardwell.engine.mirrors import secret_warnings, way_back
from shardwell.engine.plan import Plan, make_plan
from shardwell.engine.publish import publish, record
from shardwell.engine.scratch import sweep_scratch
from shardwell.engine.sketches import SketchLost, merged_statistics
from shardwell.errors import Cancelled, ShardwellError, StoreError, SyncFailed, UsageError
from shardwell.model.commit import Commit
from shardwell.model.result import Changes, Failure, ShardCounts, SyncResult
from shardwell.model.secrets import redact
from shardwell.model.stage import IntermediateLost
from shardwell.model.work import Call, Runner, Site
from shardwell.store import lease, manifest
from shardwell.store.revisions import mend_commits, now

_MOST_PLANS = 20


class Overtaken(UsageError):
    """The config was rolled back or removed while its refresh ran."""


def run_sync(job: Job, runner: Runner) -> SyncResult:
    """Raises `SyncFailed`, with the result so far, unless the store ends up current."""
    runner.progress.dataset = str(job.shelf)
    tally, plan = Tally(), None
    try:
        for _ in range(_MOST_PLANS):
            tally.errors.clear()
            with lease.writing(job.shelf) as held_lease, suppress(SketchLost, IntermediateLost):
                plan = runner.here(Call("plan", "plan", partial(_plan, job)))
                latest = plan.held.latest
                if job.is_refresh and (latest is None or job.shelf.on_hold(latest)):
                    raise Overtaken(f"{job.shelf} was rolled back or removed meanwhile.")
                if result := _carry_out(plan, runner, tally, held_lease):
                    return result
        raise StoreError(f"Other runs published first {_MOST_PLANS} times. Run the command again.")
    except (UsageError, Cancelled):
        raise
    except ShardwellError as error:
        raise _failed(job, plan, tally, error) from None


def _plan(job: Job, site: Site) -> Plan:
    sweep_scratch(job.shelf)
    plan = make_plan(job, site)
    refuse_what_cannot_fit(plan)
    job.shelf.mark()
    mended = [f"{path} was damaged, and is restored." for path in mend_commits(job.shelf, plan.state)]
    return dataclasses.replace(plan, warnings=(*plan.warnings, *mended, *secret_warnings(job)))


def _carry_out(plan: Plan, runner: Runner, tally: Tally, held_lease: lease.HeldLease) -> SyncResult | None:
    """None when the plan no longer holds: another run published first, or `gc` may have run."""
    job, latest = plan.job, plan.held.latest
    built = build_all(plan, runner, tally)
    failures = gate.failures_of(plan, tally.errors)

    def assemble() -> pa.Table:
        gate.check_failures(plan, failures)
        return gate.shard_receipts(plan, built, failures)

    if job.dataset.stages:
        from shardwell.engine.steps import run_steps

        table = manifest.to_table(
            run_steps(job, list(manifest.to_receipts(assemble())), runner, plan.damaged)
        )
        draft = runner.here(Call("gate", "gate", lambda site: gate.pass_gate(plan, table)))
    else:
        draft = runner.here(Call("gate", "gate", lambda site: gate.pass_gate(plan, assemble())))

    gaps, drift = _gaps(plan, failures), tuple[str, ...]()
    commit: Commit | None = latest
    if draft.differs:
        statistics = merged_statistics(job.shelf.files, draft.table, runner)
        if held_lease.lapsed():
            return None
        commit, drift = runner.here(
            Call("publish", "publish", lambda site: publish(plan, draft, gaps, statistics))
        )
    elif latest and not job.is_refresh:
        job.shelf.track(latest, record(plan, latest.number))
    if commit is None or (not draft.differs and job.shelf.numbers()[-1] != commit.number):
        return None

    unlisted = () if job.options.prune else tuple(plan.unlisted)
    state = replace(plan.state, last_good_check=now(), last_error=None, failures=gaps, unlisted=len(unlisted))
    with suppress(ShardwellError):
        job.shelf.save_state(replace(state, damaged=_unmended(plan, tally)))
    return replace(
        _so_far(plan, tally),
        ref=f"{job.shelf}@{commit.number}",
        changed=draft.differs,
        rows=commit.rows,
        dropped=commit.dropped,
        metadata=commit.metadata,
        changes=commit.changes if draft.differs else Changes(),
        restored=0 if draft.differs else len(plan.damaged_shards & tally.built),
        unlisted=unlisted,
        drift=drift,
        warnings=(*plan.warnings, *draft.warnings),
    )


def _gaps(plan: Plan, failures: tuple[Failure, ...]) -> tuple[Failure, ...]:
    """This run's failures, and earlier ones that its selection did not try again."""
    earlier = plan.state.failures
    tried = {*plan.selected, *(shard.id for shard in plan.to_build)} if earlier else set()
    return (*(f for f in earlier if f.shard in plan.listed and f.shard not in tried), *failures)


def _unmended(plan: Plan, tally: Tally) -> tuple[str, ...]:
    """The damaged files of the shards that were not built again. The rotation must not forget them."""
    left = receipts_of(plan.held.known, list(plan.damaged_shards - tally.built)).values()
    return tuple(file.path for receipt in left for file in receipt.outputs if file.path in plan.damaged)


def _so_far(plan: Plan, tally: Tally) -> SyncResult:
    failures = gate.failures_of(plan, tally.errors)
    listed = plan.size
    reused = listed - len(({shard.id for shard in plan.to_build} - tally.unchanged) | tally.built)
    return SyncResult(
        downloaded_bytes=tally.downloaded,
        shards=ShardCounts(listed, len(tally.built), reused, len(failures)),
        failures=failures,
        unlisted=tuple(plan.unlisted),
        warnings=plan.warnings,
    )


def _failed(job: Job, plan: Plan | None, tally: Tally, error: ShardwellError) -> SyncFailed:
    message = redact(str(error)) + way_back(job, error)
    result = replace(_so_far(plan, tally) if plan else SyncResult(), error=message)
    if isinstance(error, SyncFailed):
        result = replace(result, rows=error.result.rows, drift=error.result.drift)
    with suppress(ShardwellError):
        if job.shelf.numbers():
            # The cursors stay where they were, so that the next run finds the same again.
            state = job.shelf.state()
            gaps = _gaps(plan, result.failures) if plan else state.failures
            damaged = tuple(dict.fromkeys((*state.damaged, *(_unmended(plan, tally) if plan else ()))))
            job.shelf.save_state(replace(state, last_error=message, failures=gaps, damaged=damaged))
    return SyncFailed(message, result)
