"""The second pass over a shard: dropping the rows that its verdict names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from shardwell.dedup.keys import read_origins
from shardwell.dedup.parts import decode
from shardwell.errors import DataError
from shardwell.model.batch import Batch
from shardwell.model.receipt import OutputFile
from shardwell.model.stage import Workspace
from shardwell.model.step import ORIGIN

RULE = "duplicate"


class VerdictPart(NamedTuple):
    file: OutputFile
    start: int
    size: int
    checksum: str


BlockVerdict = tuple[OutputFile, VerdictPart | None]
"""A block's origins, and where its rows that leave are listed, if any do."""


class Dropper:
    """Holds one block of each split at a time."""

    def __init__(self, blocks: Sequence[BlockVerdict], workspace: Workspace) -> None:
        self._blocks, self._workspace = blocks, workspace
        self._coming: dict[str, Iterator[pa.Table]] = {}
        self._held: dict[str, pa.Table] = {}

    def __call__(self, batch: Batch) -> None:
        if not len(batch):
            return
        rows = self._next_rows(batch.split, len(batch))
        if rows is None or not rows[ORIGIN].combine_chunks().equals(batch[ORIGIN]):
            raise DataError(
                "The steps before this one gave other rows the second time that they ran on this shard, so "
                "the wrong rows would be dropped. Make them repeatable, or give them a recipe of their own."
            )
        kept = rows["kept"].combine_chunks()
        batch.drop({RULE: kept.is_valid()}, kept=kept.drop_null())

    def _next_rows(self, split: str, count: int) -> pa.Table | None:
        if split not in self._coming:
            self._coming[split] = (self._load(*block) for block in self._blocks if block[0].split == split)
        tables = [self._held[split]] if split in self._held else []
        while sum(map(len, tables)) < count:
            if (table := next(self._coming[split], None)) is None:
                return None
            tables.append(table)
        rows = pa.concat_tables(table for table in tables if len(table))
        self._held[split] = rows.slice(count)
        return rows.slice(0, count)

    def _load(self, file: OutputFile, part: VerdictPart | None) -> pa.Table:
        origins = read_origins(self._workspace, file)
        kept = pa.nulls(len(origins), origins.type)
        if part:
            data = self._workspace.read(part.file, part.start, part.size)
            if xxh3_128_hexdigest(data) != part.checksum:
                self._workspace.lost(part.file)
            leaving = decode(data)
            places = np.full(len(origins), -1)
            places[leaving["row"].to_numpy()] = np.arange(len(leaving))
            kept = leaving["kept"].take(pa.array(places, mask=places < 0))
        return pa.table({ORIGIN: origins, "kept": kept})
