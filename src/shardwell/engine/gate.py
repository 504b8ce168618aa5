"""The gate: put the next revision's receipts together, and decide whether it may be published."""

from __future__ import annotations

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardwell.engine.holdings import ids, overlay
from shardwell.engine.job import Job, digest
from shardwell.engine.plan import Plan
from shardwell.errors import DataError, SyncFailed
from shardwell.model.ledger import OWN_KEYS, UNDECLARED, WARNINGS, merge_metadata
from shardwell.model.options import allowance
from shardwell.model.receipt import Rows
from shardwell.model.result import Changes, Failure, SyncResult
from shardwell.model.text import plural
from shardwell.store import manifest
from shardwell.store.files import Files

MOST_ROWS_LOST = 0.1
_SHOWN = 20


@dataclass(frozen=True)
class Draft:
    table: pa.Table
    rows: Rows
    dropped: dict[str, int]
    metadata: dict[str, Any]
    changes: Changes
    differs: bool
    """From the newest revision, so that it is worth publishing."""
    warnings: tuple[str, ...]


def failures_of(plan: Plan, errors: dict[str, str]) -> tuple[Failure, ...]:
    published = plan.held.published
    kept = pc.and_(
        pc.is_in(published["shard"], ids(errors)), pc.equal(published["fingerprint"], plan.job.fingerprint)
    )
    stale = set(published["shard"].filter(kept).to_pylist())
    return tuple(Failure(s.id, errors[s.id], s.id in stale) for s in plan.to_build if s.id in errors)


def check_failures(plan: Plan, failures: tuple[Failure, ...]) -> None:
    budget = plan.job.options.max_failed_shards or "0"
    allowed = allowance(budget, plan.size)
    if len(failures) > allowed:
        raise DataError(
            f"{len(failures):,} of {plural(plan.size, 'shard')} failed, and --max-failed-shards "
            f"{budget} allows {allowed:,}. Finished shards are kept: run it again, or raise the budget."
        )


def shard_receipts(plan: Plan, built: pa.Table, failures: tuple[Failure, ...]) -> pa.Table:
    """The selected and the published shards, in listing order. One that failed keeps what was published."""
    published, known = plan.held.published, overlay(plan.held.known, built)
    stale = ids([failure.shard for failure in failures if failure.stale])
    if len(stale):
        known = overlay(known, published.filter(pc.is_in(published["shard"], stale)))
    before = [] if plan.job.dataset.stages else published["shard"].to_pylist()
    wanted = {*plan.selected, *before} - {failure.shard for failure in failures if not failure.stale}
    if plan.job.options.prune:
        wanted.difference_update(plan.unlisted)

    # A shard that has left the listing stays behind the one that it followed.
    followers: dict[str | None, list[str]] = {}
    anchor = None
    for shard in before:
        if shard in plan.listed:
            anchor = shard
        else:
            followers.setdefault(anchor, []).append(shard)
    order = list(followers.get(None, ()))
    for shard in plan.listed:
        order.append(shard)
        order.extend(followers.get(shard, ()))
    positions = pc.index_in(ids([shard for shard in order if shard in wanted]), known["shard"]).drop_null()
    if not len(positions):
        raise DataError("No shard could be built, so there is nothing to publish.")
    return manifest.take(known, positions)


def pass_gate(plan: Plan, table: pa.Table) -> Draft:
    job, published, latest = plan.job, plan.held.published, plan.held.latest
    _check_accounts(table)
    changes = Changes(*map(len, manifest.difference(published, table)))
    differs = (
        latest is None
        or changes != Changes()
        or latest.about != digest(job.dataset.about)
        or not published["shard"].equals(table["shard"])
        or _leaves_damage(plan, table)
    )
    rows = manifest.total_rows(table)
    if differs:
        _check_rejects(plan, table, rows)
    parts = manifest.json_values(table, "metadata")
    own = merge_metadata([{key: part.pop(key) for key in OWN_KEYS if key in part} for part in parts])
    metadata = (job.dataset.merge_metadata or merge_metadata)(list(filter(None, parts)))
    warnings = _warnings(own) if differs else ()
    return Draft(table, rows, total_dropped(job, table), metadata, changes, differs, warnings)


def _warnings(own: dict[str, Any]) -> tuple[str, ...]:
    found = [text.replace("{count}", f"{count:,}") for text, count in own.get(WARNINGS, {}).items()]
    if names := list(own.get(UNDECLARED, ())):
        more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
        found.insert(
            0,
            f"The files have columns that are not declared, and were left out: {', '.join(names[:_SHOWN])}"
            f"{more}. Add them to [columns] to keep them.",
        )
    more_warnings = [f"There are {len(found) - _SHOWN:,} more warnings."] if len(found) > _SHOWN else []
    return (*found[:_SHOWN], *more_warnings)


def total_dropped(job: Job, table: pa.Table) -> dict[str, int]:
    """In the order in which the rules apply, with those that dropped nothing."""
    dropped = Counter(dict.fromkeys(job.curation.rules, 0))
    for counts in manifest.json_values(table, "dropped"):
        dropped.update(counts)
    return dict(dropped)


def check_drift(plan: Plan, draft: Draft, dataset_info: bytes) -> tuple[str, ...]:
    """Stop a revision that loses much of what is published, unless the user has accepted that."""
    from shardwell.info.drift import emptied_columns

    latest, shelf = plan.held.latest, plan.job.shelf
    if latest is None:
        return ()
    findings = []
    lost = latest.rows.kept - draft.rows.kept
    if lost > MOST_ROWS_LOST * latest.rows.kept:
        findings.append(
            f"lose {lost:,} of the {latest.rows.kept:,} published rows ({lost / latest.rows.kept:.0%})"
        )
    if f"{latest.directory}/dataset_info.json" not in plan.damaged:
        emptied = emptied_columns(shelf.document(latest, "dataset_info.json"), dataset_info)
        findings += [f"empty the column {name}" for name in emptied]
    if findings and not plan.job.options.accept_drift:
        more = f", and {len(findings) - 5} more" if len(findings) > 5 else ""
        raise SyncFailed(
            f"The new revision would {', '.join(findings[:5])}{more}. If that is right, "
            "run the command again with --accept-drift.",
            SyncResult(rows=draft.rows, drift=tuple(findings)),
        )
    return tuple(findings)


def _check_accounts(table: pa.Table) -> None:
    rest = pc.struct_field(table["rows"], "read")
    for name in ("kept", "filtered", "duplicate", "rejected"):
        rest = pc.subtract(rest, pc.struct_field(table["rows"], name))
    for shard in table["shard"].filter(pc.not_equal(rest, 0)):
        raise DataError(f"The receipt of {shard} does not account for every row that was read.")


def _check_rejects(plan: Plan, table: pa.Table, rows: Rows) -> None:
    budget = plan.job.options.max_rejected_rows
    allowed = allowance(budget, rows.read)
    if rows.rejected > allowed:
        example = _first_reject(plan.job.shelf.files, table)
        raise SyncFailed(
            f"{rows.rejected:,} of {plural(rows.read, 'row')} were rejected, and --max-rejected-rows "
            f"{budget} allows {allowed:,}.{example} Mend the input, or raise the budget.",
            SyncResult(rows=rows),
        )


def _first_reject(files: Files, table: pa.Table) -> str:
    for path in manifest.outputs(table, "rejects")["path"].to_pylist():
        with suppress(FileNotFoundError, ValueError, KeyError), files.open(path) as file:
            first = json.loads(file.readline())
            return (
                f" The first is line {first['line']} of {first['shard']}: {first['reason'].rstrip('.')}."
                f" It is kept with the others of its shard in {files.url(path)}."
            )
    return ""


def _leaves_damage(plan: Plan, table: pa.Table) -> bool:
    """Whether the newest revision names a damaged file that no rebuild has put back under its name."""
    latest = plan.held.latest
    if not plan.damaged or latest is None:
        return False
    if any(path.startswith(f"{latest.directory}/") for path in plan.damaged):
        return True
    old, new = (set(manifest.files(one)["path"].to_pylist()) for one in (plan.held.published, table))
    return bool((plan.damaged & old) - new)
