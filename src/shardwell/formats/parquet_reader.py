"""A Parquet file to record batches of a declared schema, with every row in the ledger."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardwell.errors import CorruptFile, DataError
from shardwell.formats.compression import decompressed
from shardwell.formats.parquet_values import can_convert, convert, shown
from shardwell.model.text import one_line

if TYPE_CHECKING:
    from shardwell.model.dataset import Input
    from shardwell.model.ledger import Ledger

MAGIC = b"PAR1"
_BATCH_BYTES = 8 << 20
_FIRST_ROWS = 16
_MOST_ROWS = 1 << 16


def read_parquet(file: Input, schema: pa.Schema, ledger: Ledger) -> Iterator[pa.RecordBatch]:
    """Each column from the file's column of its name. A field that is not nullable is required.

    A rejected row's line is its number in the file, from 1.
    """
    with open_parquet(file) as parquet:
        names = _match(parquet.schema_arrow, schema, file.name)
        first = 1
        for batch in _batches(parquet, [name for name in names if name is not None], file.name):
            ledger.read += len(batch)
            kept = _conform(batch, names, schema, first, ledger, file.name)
            first += len(batch)
            if len(kept):
                yield kept


@contextmanager
def open_parquet(file: Input) -> Iterator[pq.ParquetFile]:
    with _unpacked(file) as path:
        with _reading(file.name):
            # A buffer and no pre-buffering, or a whole row group's bytes would be held at once.
            parquet = pq.ParquetFile(
                path, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
        with parquet:
            yield parquet


@contextmanager
def _unpacked(file: Input) -> Iterator[str]:
    """A .parquet.gz must be unpacked first, since Parquet is read from its end."""
    with file.path().open("rb") as raw:
        plain = raw.read(4) == MAGIC
    if plain:
        yield str(file.path())
        return
    with decompressed(file) as stream, tempfile.NamedTemporaryFile(prefix="shardwell-") as copy:
        start = stream.read(40)
        if not start.startswith(MAGIC):
            raise DataError(f"{file.name} is not a Parquet file: it starts with {start!r}. Check the format.")
        copy.write(start)
        shutil.copyfileobj(stream, copy, 1 << 20)
        copy.flush()
        yield copy.name


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise  # The machine failed, not the data.
        raise CorruptFile(
            f"{name} is a truncated or damaged Parquet file: {one_line(str(error), 200)}"
        ) from None


def _match(found: pa.Schema, schema: pa.Schema, file: str) -> list[str | None]:
    """Each column's name in the file. Without the name itself, one in another letter case will do."""
    names: list[str | None] = []
    others = [name for name in found.names if name not in schema.names]
    for column in schema:
        alike = [name for name in found.names if name == column.name]
        alike = alike or [name for name in others if name.lower() == column.name.lower()]
        if len(alike) > 1:
            raise DataError(
                f"{file} has {len(alike)} columns that could be {column.name}. Declare the exact name."
            )
        if alike and not can_convert(kind := found.field(alike[0]).type, column):
            raise DataError(
                f"{file}: the column {column.name} is {one_line(str(kind), 200)}, which cannot become "
                f'{column.type}. Declare the type that it has, or "json".'
            )
        names.append(alike[0] if alike else None)
    absent = [column for column, name in zip(schema, names, strict=True) if name is None]
    if (
        missing := absent
        if len(absent) == len(schema)
        else [column for column in absent if not column.nullable]
    ):
        raise DataError(
            f"{file} lacks {', '.join(column.name for column in missing)}. It has "
            f'{one_line(", ".join(found.names), 300)}. Correct the name, or make it optional with a "?".'
        )
    return names


def _batches(parquet: pq.ParquetFile, names: list[str], file: str) -> Iterator[pa.RecordBatch]:
    """Sized by what the rows so far came to, since a dictionary hides their size from the metadata."""
    rows, count = _FIRST_ROWS, 0
    with _reading(file):
        for batch in parquet.iter_batches(rows, columns=names, use_threads=False):
            rows = max(1, min(_MOST_ROWS, 4 * rows, _BATCH_BYTES * len(batch) // max(batch.nbytes, 1)))
            parquet.reader.set_batch_size(rows)
            count += len(batch)
            yield batch
    if count != parquet.metadata.num_rows:
        raise CorruptFile(
            f"{file} is damaged: it declares {parquet.metadata.num_rows:,} rows but has {count:,}."
        )


def _conform(
    batch: pa.RecordBatch, names: list[str | None], schema: pa.Schema, first: int, ledger: Ledger, file: str
) -> pa.RecordBatch:
    arrays = []
    faults: dict[int, str] = {}
    repaired: set[int] = set()
    for column, name in zip(schema, names, strict=True):
        result = convert(pa.nulls(len(batch)) if name is None else batch[name], column)
        arrays.append(result.values)
        repaired |= result.repaired
        faults = result.faults | faults
        if result.values.null_count and not column.nullable:
            rows = pc.indices_nonzero(result.values.is_null()).to_pylist()
            faults = dict.fromkeys(rows, f"the required column {column.name} is null") | faults
    ledger.repaired += len(repaired - faults.keys())
    for row, reason in sorted(faults.items()):
        text = json.dumps(
            {name: shown(batch[name][row]) for name in names if name is not None}, ensure_ascii=False
        )
        ledger.reject(first + row, reason, text.encode(), file=file)
    whole = pa.RecordBatch.from_arrays(arrays, schema=schema)
    return whole.filter(pa.array([row not in faults for row in range(len(whole))])) if faults else whole
