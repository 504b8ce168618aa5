"""A JSON Lines file, block by block, with every line accounted for."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from shardwell.formats.compression import decompressed
from shardwell.formats.encoding import as_utf8
from shardwell.formats.jsonl.blocks import MAX_LINE_BYTES, Block, LongLine, blocks
from shardwell.formats.jsonl.careful import LineParser, trimmed
from shardwell.formats.jsonl.picks import Pick
from shardwell.formats.jsonl.values import Misfit

if TYPE_CHECKING:
    from shardwell.model.dataset import Input
    from shardwell.model.ledger import Ledger

Indices = npt.NDArray[np.int64]

BATCH_LINES = 1 << 16
"""Short lines make many rows of one block, and each row costs memory for every column."""


class Reject(NamedTuple):
    number: int
    line: int
    reason: str
    text: bytes


@dataclass(frozen=True)
class Rows:
    """What became of a run of lines. The arrays have an entry for each row of `batch`."""

    batch: pa.RecordBatch
    numbers: Indices
    """From 0 in the file. A rejected line uses up a number, and a blank one does not."""
    lines: Indices
    """From 1 in the file."""
    repaired: npt.NDArray[np.bool_]
    rejects: list[Reject]
    _block: Block | None = None
    _starts: Indices | None = None

    def text(self, row: int) -> bytes:
        """A row's line. Ask before the next `Rows` is read."""
        if self._block is None or self._starts is None:
            raise IndexError(row)
        start = int(self._starts[row])
        return self._block.buffer[start : self._block.buffer.find(b"\n", start)]

    def account(self, ledger: Ledger, file: str) -> None:
        """Count the lines as read and keep the rejected ones. Repairs are the caller's to count."""
        ledger.read += self.batch.num_rows + len(self.rejects)
        for reject in self.rejects:
            ledger.reject(reject.line, reject.reason, reject.text, file=file)


def read_jsonl(file: Input, schema: pa.Schema, ledger: Ledger) -> Iterator[pa.RecordBatch]:
    """Each column from the key of its name. A field that is not nullable is required."""
    for rows in read_rows(file, [Pick(field, (field.name,)) for field in schema]):
        rows.account(ledger, file.name)
        ledger.repaired += int(rows.repaired.sum())
        if rows.batch.num_rows:
            yield rows.batch.replace_schema_metadata(schema.metadata)


def read_rows(file: Input, picks: Sequence[Pick]) -> Generator[Rows, None, None]:
    """For a reader that joins files, and so needs to know where each row was."""
    parser = _Parser(picks)
    with decompressed(file) as stream:
        for block in blocks(as_utf8(stream, file.name)):
            if isinstance(block, LongLine):
                yield parser.long_line(block)
            else:
                yield from parser.block(block)


class _Parser:
    def __init__(self, picks: Sequence[Pick]) -> None:
        self._schema = pa.schema([pick.field for pick in picks])
        self._careful = LineParser(picks)
        self._next_number, self._next_line = 0, 1

    def long_line(self, line: LongLine) -> Rows:
        reject = Reject(
            self._next_number, self._next_line, f"over {MAX_LINE_BYTES >> 20} MiB long", line.start
        )
        self._next_number += 1
        self._next_line += 1
        none = np.empty(0, np.int64)
        return Rows(pa.RecordBatch.from_pylist([], self._schema), none, none, none > 0, [reject])

    def block(self, block: Block) -> Iterator[Rows]:
        ends = np.flatnonzero(np.frombuffer(block.buffer, np.uint8, block.size) == ord("\n"))
        starts = np.append(0, ends[:-1] + 1)
        for at in range(0, len(ends), BATCH_LINES):
            yield self._lines(block, starts[at : at + BATCH_LINES], ends[at : at + BATCH_LINES])

    def _lines(self, block: Block, starts: Indices, ends: Indices) -> Rows:
        kept, blank, repaired = np.zeros((3, len(starts)), bool)
        values, refused = [], []
        for index in range(len(starts)):
            line = trimmed(block.buffer[starts[index] : ends[index]])
            if not line:
                blank[index] = True
                continue
            try:
                row, repaired[index] = self._careful.parse(line)
            except Misfit as error:
                refused.append((index, str(error), line))
            else:
                values.append(row)
                kept[index] = True
        columns = [pa.array([row[i] for row in values], field.type) for i, field in enumerate(self._schema)]
        batch = pa.RecordBatch.from_arrays(columns, schema=self._schema)
        numbers = self._next_number + np.cumsum(~blank) - 1
        lines = self._next_line + np.arange(len(starts))
        self._next_number, self._next_line = int(numbers[-1]) + 1, int(lines[-1]) + 1
        rejects = [Reject(int(numbers[i]), int(lines[i]), reason, text) for i, reason, text in refused]
        return Rows(batch, numbers[kept], lines[kept], repaired[kept], rejects, block, starts[kept])
