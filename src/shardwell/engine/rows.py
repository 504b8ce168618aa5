"""One shard's rows on their way through the recipe and the statistics into Parquet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from shardwell.engine.job import Job
from shardwell.errors import DataError
from shardwell.formats.parquet_writer import ParquetParts
from shardwell.info.statistics import Collector
from shardwell.model.dataset import Shard, SplitBatch
from shardwell.model.ledger import Ledger
from shardwell.model.receipt import OutputFile, Receipt
from shardwell.model.work import Site
from shardwell.store.files import Files
from shardwell.store.outputs import keep_sketches, place
from shardwell.transfer.checks import hash_file

Keep = Callable[[], list[OutputFile]]
"""Moves finished files into the store. It is called only once the inputs are verified."""


class BaseUnusable(Exception):
    """A file of the base is missing or damaged, so the shard must come from upstream."""


def write_rows(
    job: Job,
    shard: Shard,
    batches: Iterable[pa.RecordBatch | SplitBatch],
    ledger: Ledger,
    scratch: Path,
    site: Site,
) -> Keep:
    declared, curation = job.dataset.schema, job.curation
    statistics = Collector(curation.schema)
    writers: dict[str, ParquetParts] = {}

    def writer(split: str) -> ParquetParts:
        if split not in writers:
            # Most shards have one split, and a folder costs a tiny shard more than its file does.
            folder = scratch / f"split-{len(writers)}" if writers else scratch
            writers[split] = ParquetParts(folder, curation.schema)
        return writers[split]

    try:
        for item in batches:
            site.check()
            split, batch = item if isinstance(item, SplitBatch) else (shard.split, item)
            batch = curation.apply(_conformed(batch, declared), ledger)
            statistics.add(split, batch)
            writer(split).write(batch)
        if not writers:
            writer(shard.split)
        parts = [(split, part) for split, open_writer in writers.items() for part in open_writer.close()]
    except BaseException:
        for open_writer in writers.values():
            open_writer.abort()
        raise

    def keep() -> list[OutputFile]:
        files, outputs = job.shard_shelf.files, []
        for number, (split, part) in enumerate(parts):
            path = place("data", shard.id, part.sha256, number)
            files.put(part.path, path)
            outputs.append(OutputFile(path, part.size, part.sha256, "data", split, part.rows))
        return [*outputs, keep_sketches(files, shard.id, statistics.serialize())]

    return keep


def rows_of_base(job: Job, base: Receipt, ledger: Ledger, scratch: Path, site: Site) -> Iterator[SplitBatch]:
    """The shard's unfiltered rows from the store, with the account of how they got there."""
    files = replace(job.shelf, config=job.definition.base).files
    rejects = [_verified(files, file, scratch, site) for file in base.outputs if file.kind == "rejects"]
    ledger.inherit(base, chain.from_iterable(Files(str(file.parent)).chunks(file.name) for file in rejects))
    for file in base.outputs:
        if file.kind == "data":
            with pq.ParquetFile(_verified(files, file, scratch, site), pre_buffer=False) as parquet:
                yield SplitBatch(file.split, pa.RecordBatch.from_pylist([], job.dataset.schema))
                for group in range(parquet.num_row_groups):
                    for batch in parquet.read_row_group(group, use_threads=False).to_batches():
                        yield SplitBatch(file.split, batch)


def _verified(files: Files, file: OutputFile, scratch: Path, site: Site) -> Path:
    path = Path(files.url(file.path)) if files.is_local else scratch / f"base.{file.kind}"
    try:
        if not files.is_local:
            files.get(file.path, path)
        if hash_file(path, site).hexdigest() == file.sha256:
            return path
    except FileNotFoundError:
        pass
    raise BaseUnusable


def _conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """A plugin's batch need only fit the declared schema, and Parquet gives some types back changed."""
    if batch.schema.equals(schema):
        return batch
    try:
        return batch.select(schema.names).cast(schema)
    except (KeyError, ValueError, pa.ArrowException) as error:
        raise DataError(f"The parser gave rows that do not fit the declared schema: {error}") from None
