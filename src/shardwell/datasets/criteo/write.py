"""The last steps. Each encodes its rows as it writes them, so encoded rows are never stored twice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shardwell.datasets.criteo.encode import Encoder
from shardwell.datasets.criteo.fields import FIELDS, SCHEMA
from shardwell.datasets.criteo.split import read_split
from shardwell.formats.mindrecord import FileSet, Record, write_file
from shardwell.formats.parquet_writer import ParquetParts
from shardwell.model.receipt import OutputFile, Rows
from shardwell.model.stage import Outcome, Workspace

_BATCH_ROWS = 32_000
_FIELD_TYPES = {"label": "float32", "feat_vals": "float32", "feat_ids": "int32"}


@dataclass(frozen=True)
class Encoding:
    """All that decides the examples of one file of rows."""

    chunks: tuple[OutputFile, ...]
    frequent: OutputFile
    maximum: tuple[float, ...]
    split: OutputFile
    line_per_sample: int

    @property
    def rows(self) -> int:
        return sum(chunk.rows for chunk in self.chunks)

    @property
    def needs(self) -> tuple[OutputFile, ...]:
        return (*self.chunks, self.frequent, self.split)


def write_mindrecord(
    encoding: Encoding, split: str, files: int, numbers: Sequence[int], group: str, workspace: Workspace
) -> Outcome:
    """Write the files with these `numbers`, of a split that has `files` in all."""
    length = encoding.line_per_sample
    in_test = read_split(encoding.split, workspace)[: encoding.rows // length]
    records = np.flatnonzero(in_test == (split == "test"))
    name, description = f"{split}_input_part.mindrecord", f"CRITEO_{split.upper()}"
    file_set = FileSet(name, files, description, _FIELD_TYPES, len(records), length * (1 + 2 * FIELDS))
    encoder = Encoder(encoding.chunks, encoding.frequent, encoding.maximum, workspace)

    def encoded(chosen: NDArray[np.int64]) -> Iterator[Record]:
        stride = max(_BATCH_ROWS // length, 1)
        for start in range(0, len(chosen), stride):
            examples = encoder.encode(
                (chosen[start : start + stride, None] * length + np.arange(length)).ravel()
            )
            workspace.observe(split, examples.to_batch())
            for at in range(0, len(examples.label), length):
                yield {field: array[at : at + length] for field, array in examples._asdict().items()}

    outputs = []
    shares = np.array_split(records, files)
    for number in numbers:
        data, index = write_file(workspace.scratch, file_set, number, encoded(shares[number]))
        outputs.append(
            workspace.keep(data, "data", split=split, rows=len(shares[number]) * length, group=group)
        )
        outputs.append(workspace.keep(index, "asset", split=split, group=group))
    return _outcome(outputs)


def write_parquet(encoding: Encoding, labelled: bool, start: int, stop: int, workspace: Workspace) -> Outcome:
    """Write a range of rows: a file for each split that has any of them."""
    in_test = read_split(encoding.split, workspace)
    encoder = Encoder(encoding.chunks, encoding.frequent, encoding.maximum, workspace)
    writers: dict[str, ParquetParts] = {}
    try:
        for at in range(start, stop, _BATCH_ROWS):
            rows = np.arange(at, min(at + _BATCH_ROWS, stop))
            batch = encoder.encode(rows).to_batch()
            if labelled:
                tested = in_test[rows // encoding.line_per_sample]
                parts = {"train": batch.filter(~tested), "test": batch.filter(tested)}
            else:
                parts = {"unlabelled": batch}
            for split, part in parts.items():
                if len(part):
                    if split not in writers:
                        (workspace.scratch / split).mkdir()
                        writers[split] = ParquetParts(workspace.scratch / split, SCHEMA)
                    workspace.observe(split, part)
                    writers[split].write(part)
        written = [
            (split, part) for split in sorted(writers, reverse=True) for part in writers[split].close()
        ]
    except BaseException:
        for writer in writers.values():
            writer.abort()
        raise
    return _outcome(
        [
            workspace.keep(
                part.path.rename(workspace.scratch / f"{split}.parquet"), "data", split=split, rows=part.rows
            )
            for split, part in written
        ]
    )


def _outcome(outputs: list[OutputFile]) -> Outcome:
    rows = sum(file.rows for file in outputs)
    return Outcome(tuple(outputs), Rows(read=rows, kept=rows))
