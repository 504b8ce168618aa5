"""A CSV file to record batches, with every row in the ledger."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from shardwell.errors import DataError
from shardwell.formats.csv import split
from shardwell.formats.csv.blocks import MAX_RECORD_BYTES, Block, blocks
from shardwell.formats.csv.columns import Notation, check_types, convert, find_notation
from shardwell.formats.csv.dialect import Dialect
from shardwell.formats.csv.layout import Layout, find_layout, rows_of
from shardwell.formats.csv.syntax import Record
from shardwell.formats.csv.text import Text, opened
from shardwell.model.dataset import Input
from shardwell.model.ledger import Ledger

BLOCK_BYTES = 4 << 20
PIECE_BYTES = 128 << 10
"""A block with an ill-formed row is read again in pieces, so that only one of them takes the slow way."""
SAMPLE_CELLS = 20_000


@dataclass(frozen=True)
class _Reading:
    name: str
    schema: pa.Schema
    layout: Layout
    notation: Notation
    null_values: tuple[str, ...]
    quotes_in_doubt: bool
    text: Text
    ledger: Ledger


def read_table(
    file: Input, schema: pa.Schema, ledger: Ledger, dialect: Dialect, usual: str
) -> Iterator[pa.RecordBatch]:
    """`usual` is the delimiter to take where the file does not show its own."""
    check_types(schema)
    with opened(file, dialect.encoding) as text:
        data, head = text.head(dialect.skip_lines)
        layout = find_layout(head, file.name, schema, dialect, usual)
        if layout is None:
            return
        delimiter = layout.syntax.delimiter
        reading = _Reading(
            name=file.name,
            schema=schema,
            layout=layout,
            notation=find_notation(schema, _sample(head, layout), dialect, delimiter),
            null_values=("",) if dialect.null_values is None else dialect.null_values,
            quotes_in_doubt=delimiter == "\t" and dialect.quote is None,
            text=text,
            ledger=ledger,
        )
        del head
        for block in blocks(data[layout.start :], text.read, layout.syntax, layout.line, BLOCK_BYTES):
            batch = _read_block(block, reading)
            if batch is not None and len(batch):
                yield batch


def _sample(head: bytes, layout: Layout) -> list[list[str]]:
    rows = islice(rows_of(head, layout.syntax, layout.start, layout.line), SAMPLE_CELLS // layout.width + 10)
    whole = [row.cells for row in rows if len(row.cells) == layout.width]
    return [[] if at is None else [cells[at] for cells in whole] for at in layout.positions]


def _read_block(block: Block, reading: _Reading) -> pa.RecordBatch | None:
    if block.too_long:
        reading.ledger.read += 1
        reading.ledger.reject(
            block.line, f"it is over {MAX_RECORD_BYTES >> 20} MiB", block.data, file=reading.name
        )
        return None
    valid = reading.text.check(block.data, block.line)
    if valid and (batch := _quickly(block, reading)) is not None:
        return batch
    batches = []
    for piece in blocks(b"", io.BytesIO(block.data).read, reading.layout.syntax, block.line, PIECE_BYTES):
        batch = _quickly(piece, reading) if valid else None
        batches.append(_carefully(piece, reading) if batch is None else batch)
    return pa.concat_batches(batches)


def _quickly(block: Block, reading: _Reading) -> pa.RecordBatch | None:
    """None, with nothing counted, if the block must be split record by record."""
    cells = split.quickly(block, reading.layout, reading.null_values)
    if cells is None:
        return None
    batch, faults = _convert(cells, reading)
    records = reading.layout.syntax.records(block.data, block.line) if faults else ()
    rows = enumerate(record for record in records if record.text)
    return _account(batch, faults, [(record, faults[at]) for at, record in rows if at in faults], 0, reading)


def _carefully(block: Block, reading: _Reading) -> pa.RecordBatch:
    rows = split.carefully(block, reading.layout, reading.null_values)
    for record, _ in rows.refused:
        if reading.quotes_in_doubt and not record.well_formed:
            # Many TSV files have no quoting at all, and then their other quoted cells were misread too.
            raise DataError(
                f"{reading.name}: line {record.line} has a quote that does not close its cell. "
                'Set csv.quote = "" if quotes are plain text, or csv.quote = \'"\' to reject such rows.'
            )
    batch, faults = _convert(rows.columns, reading)
    reading.ledger.repaired += len(rows.repaired - faults.keys())
    rejects = sorted(rows.refused + [(rows.records[at], why) for at, why in faults.items()])
    return _account(batch, faults, rejects, len(rows.refused), reading)


def _account(
    batch: pa.RecordBatch,
    faults: dict[int, str],
    rejects: list[tuple[Record, str]],
    unsplit: int,
    reading: _Reading,
) -> pa.RecordBatch:
    """The batch without its bad rows. `unsplit` of the rejects never became rows of it."""
    reading.ledger.read += len(batch) + unsplit
    for record, reason in rejects:
        reading.ledger.reject(record.line, reason, record.text, file=reading.name)
    return batch.filter(pa.array([at not in faults for at in range(len(batch))])) if faults else batch


def _convert(cells: list[pa.Array], reading: _Reading) -> tuple[pa.RecordBatch, dict[int, str]]:
    """Every row, and for each bad one the fault of its first bad column."""
    arrays = []
    faults: dict[int, str] = {}
    for column, texts in zip(reading.schema, cells, strict=True):
        values, bad = convert(texts, column, reading.notation)
        arrays.append(values)
        faults = bad | faults
    return pa.RecordBatch.from_arrays(arrays, schema=reading.schema), faults
