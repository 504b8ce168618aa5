"""One pass over one shard: fetch, parse, run the steps, verify, keep. Safe to repeat and to kill."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial

import pyarrow as pa
from msgspec.structs import replace

from shardwell.engine.downloads import verified, with_downloads
from shardwell.engine.job import Job
from shardwell.engine.rows import curated, refuse_unusable, stored_rows
from shardwell.engine.scratch import scratch_folder
from shardwell.engine.stage import Built, Due
from shardwell.engine.workspace import SourceDamaged, UnitWorkspace
from shardwell.errors import DataError, ShardwellError
from shardwell.model.dataset import Read, Shard, SplitBatch
from shardwell.model.ledger import Ledger
from shardwell.model.receipt import InputFile, OutputFile, Receipt, Rows
from shardwell.model.secrets import redact
from shardwell.model.step import Verdict
from shardwell.model.work import Site
from shardwell.recipes.segments import Segment
from shardwell.recipes.writer import ShardWriter
from shardwell.transfer.fetch import Fetch, FileRequest

Inputs = tuple[InputFile, ...]
Fill = Callable[[Ledger, UnitWorkspace], tuple[Inputs, list[OutputFile]]]


@dataclass(frozen=True)
class ShardUnit:
    shard: Shard
    segment: Segment
    key: str
    requests: tuple[FileRequest, ...] | None = None
    """Its files upstream. None when its rows can only come from the store."""
    stored: Receipt | None = None
    """Its rows in the store, before this pass. They spare the download."""
    previous: Receipt | None = None
    """Stands if the files turn out to have the same bytes."""
    verdicts: tuple[Verdict | None, ...] = ()

    def due(self, job: Job) -> Due:
        task = "keys" if self.segment.keys else "build"
        return Due(task, self.shard.id, partial(build_shard, job.for_workers, self))


def build_shard(job: Job, unit: ShardUnit, site: Site) -> Built:
    try:
        built = _from_store(job, unit, unit.stored, site) if unit.stored else None
        built = built or with_downloads(job, unit.requests or (), site, partial(_from_files, job, unit, site))
    except ShardwellError:
        raise
    except Exception as error:  # A dataset's own code may raise anything. It fails this shard, not the run.
        raise DataError(redact(f"{type(error).__name__}: {error}")) from error
    job.receipts_of(unit.segment).save(built.receipt)
    return built


def _from_files(job: Job, unit: ShardUnit, site: Site, files: Mapping[str, Fetch]) -> Built:
    upstream, shard = job.upstream, unit.shard

    def parse(read: Read, ledger: Ledger, workspace: UnitWorkspace) -> tuple[Inputs, list[OutputFile]]:
        rows = curated(upstream, read(shard, files, ledger), shard.split, ledger)
        return write_rows(unit, rows, ledger, workspace, partial(verified, files))

    def unpack(ledger: Ledger, workspace: UnitWorkspace) -> tuple[Inputs, list[OutputFile]]:
        outputs = (
            stages.unpack(shard, files, ledger, workspace) if (stages := upstream.dataset.stages) else []
        )
        refuse_unusable(ledger)
        return verified(files), outputs

    fill = partial(parse, upstream.dataset.read) if upstream.dataset.read else unpack
    return (unit.previous and _unchanged(unit.previous, verified(files))) or _built(job, unit, site, fill)


def _from_store(job: Job, unit: ShardUnit, stored: Receipt, site: Site) -> Built | None:
    """None when the stored rows are damaged, and upstream can stand in for them."""

    def fill(ledger: Ledger, workspace: UnitWorkspace) -> tuple[Inputs, list[OutputFile]]:
        if unit.requests is None:
            rows = stored_rows(stored, unit.segment.schema, ledger, workspace)
        else:
            raw = stored_rows(stored, job.upstream.dataset.schema, ledger, workspace)
            rows = curated(job.upstream, raw, unit.shard.split, ledger)
        inputs, outputs = write_rows(unit, rows, ledger, workspace, lambda: stored.inputs)
        carried = ("dropped", "samples") if unit.segment.writes_rows else ()
        return inputs, [*outputs, *(file for file in stored.outputs if file.kind in carried)]

    try:
        return (unit.previous and _unchanged(unit.previous, stored.inputs)) or _built(job, unit, site, fill)
    except SourceDamaged:
        if unit.requests is None:
            raise
        return None


def write_rows(
    unit: ShardUnit,
    rows: Iterable[SplitBatch],
    ledger: Ledger,
    workspace: UnitWorkspace,
    verify: Callable[[], Inputs],
) -> tuple[Inputs, list[OutputFile]]:
    """No file enters the store before the inputs are verified."""
    writer, any_batch = ShardWriter(unit.segment, unit.verdicts, ledger, workspace), False
    try:
        for split, batch in rows:
            writer.write(split, batch)
            any_batch = True
        if not any_batch:
            writer.write(unit.shard.split, pa.RecordBatch.from_pylist([], unit.segment.schema))
        return verify(), writer.close()
    except BaseException:
        writer.abort()
        raise


def _built(job: Job, unit: ShardUnit, site: Site, fill: Fill) -> Built:
    shard, segment = unit.shard, unit.segment
    with scratch_folder(job.shelf) as scratch:
        workspace = UnitWorkspace(job, scratch, site, shard.id, last=job.is_last(segment))
        rejects = scratch / "rejects.jsonl"
        with ExitStack() as stack:
            # Opened at the first rejected line, since most shards have none.
            opened = cache(lambda: stack.enter_context(rejects.open("wb")))
            ledger = Ledger(shard.id, lambda line: opened().write(line))
            inputs, outputs = fill(ledger, workspace)
        outputs += workspace.keep_statistics()
        if ledger.rejected and segment.writes_rows:
            outputs.append(workspace.keep(rejects, "rejects"))
    receipt = Receipt(
        shard=shard.id,
        split=shard.split,
        locator=redact(shard.locator),
        fingerprint=unit.key,
        created=time.time(),
        outputs=tuple(outputs),
    )
    if not segment.writes_rows:
        return Built(receipt)
    dropped = {reason: count for reason, count in ledger.dropped.items() if count}
    rows = _account(job, segment, ledger, outputs)
    return Built(replace(receipt, inputs=inputs, rows=rows, dropped=dropped, metadata=ledger.metadata))


def _account(job: Job, segment: Segment, ledger: Ledger, outputs: list[OutputFile]) -> Rows:
    # Beside a segment's rows lie its keys, which count those rows again.
    rows = ledger.rows(sum(file.rows for file in outputs if file.kind == "data" or not segment.keys))
    if not rows.balanced:
        raise DataError(
            f"Its rows do not add up, which is a fault in the parser of {job.definition.name}: {rows}."
        )
    return rows


def _unchanged(previous: Receipt, inputs: Inputs) -> Built | None:
    """With today's validators, so that the next audit has nothing to doubt."""
    if [(file.role, file.sha256) for file in previous.inputs] != [(one.role, one.sha256) for one in inputs]:
        return None
    return Built(replace(previous, inputs=inputs, created=time.time()), reused=True)
