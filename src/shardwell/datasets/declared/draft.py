"""Drafting a declaration from the first bytes of a few files."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from shardwell.datasets.declared import guess_types
from shardwell.datasets.declared.guess_csv import Table, guess_table
from shardwell.datasets.declared.types import parse_column
from shardwell.errors import CorruptFile, UsageError
from shardwell.formats.compression import decompressed
from shardwell.formats.csv.dialect import Dialect
from shardwell.formats.csv.layout import fold
from shardwell.formats.csv.text import refuse_binary
from shardwell.formats.encoding import as_utf8
from shardwell.formats.parquet_reader import MAGIC, open_parquet

SAMPLE_BYTES = 2 << 20
"""Of each file, before and after decompression."""
_LONG_LINE_BYTES = 128 << 20
_MOST_ROWS = 10_000
_MOST_COLUMNS = 5_000


@dataclass(frozen=True)
class Sample:
    """A file, and the two ways to get at it."""

    name: str
    first_bytes: Callable[[int], bytes]
    path: Callable[[], Path]


@dataclass(frozen=True)
class _Fetched:
    """An `Input`: the start of a file, or without one the whole of it."""

    name: str
    start: bytes | None
    path: Callable[[], Path]

    def exists(self) -> bool:
        return True

    def open(self) -> BinaryIO:
        return self.path().open("rb") if self.start is None else io.BytesIO(self.start)


@dataclass(frozen=True)
class Guess:
    format: str
    schema: pa.Schema
    csv: Dialect = field(default_factory=Dialect)
    doubts: Sequence[str] = ()
    """What the user should look at."""


def guess(samples: Sequence[Sample]) -> Guess:
    heads = [(sample, head) for sample in samples if (head := _head(sample)).strip()]
    if not heads:
        raise UsageError(f"{samples[0].name} has no rows to draft from.")
    formats = {_format(head, sample.name): sample.name for sample, head in heads}
    if len(formats) > 1:
        mixed = " and ".join(f"{name} is {form}" for form, name in formats.items())
        raise UsageError(f"A dataset has one format, but {mixed}. Give only the files of one.")
    if "parquet" in formats:
        return _from_parquet(heads[0][0])
    if "jsonl" in formats:
        return _from_jsonl([head for _, head in heads], heads[0][0].name)
    return _from_tables(
        [
            guess_table(head, sample.name, "\t" if ".tsv" in sample.name.lower() else ",")
            for sample, head in heads
        ]
    )


def _head(sample: Sample) -> bytes:
    """Whole lines, as UTF-8 where the file is in any Unicode encoding."""
    for limit in (SAMPLE_BYTES, _LONG_LINE_BYTES):
        raw = sample.first_bytes(limit)
        data = _unpacked(_Fetched(sample.name, raw, sample.path), limit)
        if data.startswith(MAGIC + b"\x15"):
            return data
        refuse_binary(data, sample.name)
        if len(raw) < limit and len(data) < limit:
            return data + (b"\r" if b"\r" in data and b"\n" not in data else b"\n")
        if end := data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1:
            return data[:end]
    raise UsageError(f"{sample.name} has no line end in its first {_LONG_LINE_BYTES >> 20} MiB.")


def _unpacked(sample: _Fetched, limit: int) -> bytes:
    data = bytearray()
    cut = len(sample.start or b"") >= limit
    # The sample's own end is not the file's fault.
    with suppress(*([CorruptFile] if cut else [])), decompressed(sample) as stream:
        text = as_utf8(stream, sample.name)
        while len(data) < limit and (more := text.read(1 << 14)):
            data += more
    return bytes(data)


def _format(head: bytes, name: str) -> str:
    start = head[:1000].lstrip()
    if head.startswith(MAGIC + b"\x15"):
        return "parquet"
    if re.match(rb"<(!doctype|html|\?xml)|version https://git-lfs", start, re.IGNORECASE):
        raise UsageError(
            f"{name} is a web page, XML or a Git LFS pointer, not data. Give the file's own URL."
        )
    if re.match(rb"\[\s*[\[{]|\[\s*\n", start) and not re.search(r"\.[ct]sv", name.lower()):
        raise UsageError(
            f"{name} is a JSON array. Write it as JSON Lines first: jq -c '.[]' FILE > FILE.jsonl"
        )
    if b"\0" in start and start.count(b"\0") > 2:
        raise UsageError(
            f"{name} is not JSON Lines, CSV, TSV or Parquet. Other formats need a dataset in Python."
        )
    return (
        "jsonl" if start.startswith(b"{") or re.search(r"\.(jsonl?|ndjson)(\.\w+)?$", name.lower()) else "csv"
    )


def _from_jsonl(heads: list[bytes], name: str) -> Guess:
    rows: list[dict[str, Any]] = []
    for head in heads:
        for line in head.splitlines()[:_MOST_ROWS]:
            with suppress(ValueError, RecursionError):
                row = json.loads(line.decode(errors="replace"), parse_constant=lambda _: None)
                rows += [row] if isinstance(row, dict) else []
    keys = list(dict.fromkeys(key for row in rows for key in row if key.strip()))
    if not keys:
        raise UsageError(
            f"{name} has no line that is a JSON object. JSON Lines has one object a line: jq -c . FILE"
        )
    _check_width(len(keys))
    types, doubts = {}, []
    for key in keys:
        values = [row.get(key) for row in rows]
        types[key] = guess_types.of_json(values)
        if types[key].startswith("string") and any(type(value) in (int, float) for value in values):
            doubts += guess_types.mixed_doubt(key, values)
    return Guess("jsonl", _schema(types), doubts=doubts)


def _from_tables(tables: list[Table]) -> Guess:
    first = tables[0]
    names: dict[str, str] = {}
    cells: dict[str, list[str]] = {}
    for table in tables:
        for spelled, column in table.columns.items():
            name = spelled if spelled in cells or table is first else names.get(fold(spelled), spelled)
            names.setdefault(fold(name), name)
            cells.setdefault(name, []).extend(column)
    _check_width(len(cells))
    rows = max(map(len, cells.values()), default=0)
    types = {
        name: guess_types.of_cells(column + [""] * (len(column) < rows), first.notation)
        for name, column in cells.items()
    }
    settings: dict[str, Any] = {}
    for key, default in vars(Dialect()).items():
        seen = {getattr(table.dialect, key) for table in tables}
        # The reader finds these for each file, so files may differ in them.
        seen = seen if key in ("delimiter", "decimal", "skip_lines", "header") else seen - {default}
        settings[key] = seen.pop() if len(seen) == 1 else default
    doubts = list(dict.fromkeys(doubt for table in tables for doubt in table.doubts))
    return Guess("tsv" if first.delimiter == "\t" else "csv", _schema(types), Dialect(**settings), doubts)


def _from_parquet(sample: Sample) -> Guess:
    """Only the first file, since each must be fetched whole."""
    path = sample.path()
    with open_parquet(_Fetched(sample.name, None, lambda: path)) as parquet:
        found = parquet.schema_arrow
    _check_width(len(found))
    types = {column.name: guess_types.of_arrow(column.type) + "?" * column.nullable for column in found}
    return Guess("parquet", _schema({name: spelled for name, spelled in types.items() if name.strip()}))


def _check_width(columns: int) -> None:
    if columns > _MOST_COLUMNS:
        raise UsageError(f"The sample has {columns:,} columns, and a draft holds at most {_MOST_COLUMNS:,}.")


def _schema(types: dict[str, str]) -> pa.Schema:
    return pa.schema(
        parse_column(name.encode(errors="replace").decode(), spelled) for name, spelled in types.items()
    )
