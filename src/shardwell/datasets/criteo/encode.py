"""Rows as examples: a label, 39 weights and 39 ids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwell.datasets.criteo import tables
from shardwell.datasets.criteo.chunks import Chunk, read_chunk
from shardwell.datasets.criteo.counts import Words, read_columns
from shardwell.datasets.criteo.fields import CATEGORIES, FIELDS, INTEGERS, SCHEMA
from shardwell.model.receipt import OutputFile
from shardwell.model.stage import Workspace


class Examples(NamedTuple):
    label: NDArray[np.float32]
    feat_vals: NDArray[np.float32]
    feat_ids: NDArray[np.int32]

    def to_batch(self) -> pa.RecordBatch:
        lists = (pa.FixedSizeListArray.from_arrays(array.reshape(-1), FIELDS) for array in self[1:])
        return pa.record_batch([pa.array(self.label, mask=np.isnan(self.label)), *lists], SCHEMA)


class Encoder:
    """Holds one chunk at a time, so ask for rows in rising order."""

    def __init__(
        self,
        chunks: Sequence[OutputFile],
        frequent: OutputFile,
        maximum: Sequence[float],
        workspace: Workspace,
    ) -> None:
        self._files = chunks
        self._starts = np.cumsum([0, *(file.rows for file in chunks)])
        self._maximum = np.array(maximum, np.float64)
        self._workspace = workspace
        self._words = Words()
        self._tables = tables.id_tables(
            [self._words.keys(batch) for batch in read_columns(workspace.fetch(frequent))]
        )
        self._held: tuple[int, Chunk, NDArray[np.uint64]] | None = None

    def encode(self, rows: NDArray[np.int64]) -> Examples:
        self._workspace.check()
        shape = (len(rows), FIELDS)
        out = Examples(
            np.empty(len(rows), np.float32), np.empty(shape, np.float32), np.empty(shape, np.int32)
        )
        cuts = np.searchsorted(rows, self._starts)
        for index in np.flatnonzero(np.diff(cuts)).tolist():
            chunk, words = self._chunk(index)
            part = slice(cuts[index], cuts[index + 1])
            own = (rows[part] - self._starts[index]).astype(np.uint32)
            keys, found = np.empty(len(own), np.uint64), np.empty((CATEGORIES, len(own)), np.int32)
            for column, table in enumerate(self._tables):
                tables.column_keys(chunk.cells[column], chunk.is_word, column, words, own, keys)
                tables.look_up(table, keys, INTEGERS + column, found[column])
            tables.fill_examples(
                chunk.numbers, own, self._maximum, found, out.feat_vals[part], out.feat_ids[part]
            )
            out.label[part] = chunk.numbers[0, own]
        return out

    def _chunk(self, index: int) -> tuple[Chunk, NDArray[np.uint64]]:
        if self._held is None or self._held[0] != index:
            if self._held:
                self._workspace.release(self._files[self._held[0]])
            chunk = read_chunk(self._workspace.fetch(self._files[index]))
            self._held = index, chunk, self._words.places(chunk.words)
        return self._held[1:]
