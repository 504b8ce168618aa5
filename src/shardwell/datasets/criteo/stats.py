"""The steps that all settings share: the ranges and counts of a few chunks, and their merge."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from shardwell.datasets.criteo.chunks import read_chunk
from shardwell.datasets.criteo.counts import Words, read_column, write_counts
from shardwell.datasets.criteo.fields import CATEGORIES
from shardwell.datasets.criteo.tables import column_keys, tally
from shardwell.model.receipt import OutputFile
from shardwell.model.steps import Outcome, Workspace

_FOLD_VALUES = 4_000_000


def count_chunks(files: Sequence[OutputFile], workspace: Workspace) -> Outcome:
    chunks = [read_chunk(workspace.fetch(file)) for file in files]
    words = Words()
    places = [words.places(chunk.words) for chunk in chunks]
    ends = np.cumsum([chunk.rows for chunk in chunks])

    def columns() -> Iterator[pa.RecordBatch]:
        keys, counts = np.empty(ends[-1], np.uint64), np.empty(ends[-1], np.uint32)
        for column in range(CATEGORIES):
            workspace.check()
            for chunk, own, end in zip(chunks, places, ends, strict=True):
                column_keys(chunk.cells[column], chunk.is_word, column, own, keys[end - chunk.rows : end])
            counts.fill(1)
            table = tally(keys, counts)
            yield words.batch(table.keys, table.counts)

    path = workspace.scratch / "stats.arrow"
    write_counts(path, columns())
    # Both start at 0, and pass over the NaN of an empty field.
    ranges = {
        name: pick.reduce([pick.reduce(chunk.numbers[1:], axis=1, initial=0) for chunk in chunks]).tolist()
        for name, pick in (("minimum", np.fmin), ("maximum", np.fmax))
    }
    return Outcome((workspace.keep(path),), metadata=ranges)


def merge_counts(files: Sequence[OutputFile], workspace: Workspace) -> Outcome:
    """A column at a time, so that memory follows the largest column's values."""
    paths = [workspace.fetch(file) for file in files]

    def columns() -> Iterator[pa.RecordBatch]:
        for column in range(CATEGORIES):
            words, keys, counts = Words(), np.empty(0, np.uint64), np.empty(0, np.uint32)
            waiting: list[pa.RecordBatch] = []
            for number, path in enumerate(paths, 1):
                workspace.check()
                waiting.append(read_column(path, column))
                # Folding only when the input has doubled keeps the work linear.
                if number == len(paths) or sum(map(len, waiting)) > max(len(keys), _FOLD_VALUES):
                    keys, counts = tally(
                        np.concatenate([keys, *map(words.keys, waiting)]),
                        np.concatenate([counts, *(batch["count"].to_numpy() for batch in waiting)]),
                    )[2:]
                    waiting.clear()
            yield words.batch(keys, counts)

    merged = workspace.scratch / "merged.arrow"
    write_counts(merged, columns())
    return Outcome((workspace.keep(merged),))
