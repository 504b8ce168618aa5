"""Cells that hold JSON: nested types, and the type json. They mean what they do in JSON Lines."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
import pyarrow as pa

from shardwell.formats.findings import Findings
from shardwell.formats.jsonl.careful import MAX_DEPTH, LineParser
from shardwell.formats.jsonl.picks import Pick
from shardwell.formats.jsonl.values import Misfit
from shardwell.model.columns import inner_fields
from shardwell.model.ledger import Ledger


def to_value(cell: str, column: pa.Field) -> Any:
    return _parse(cell, _parser(_key(column)))


def report(cells: pa.Array, column: pa.Field, ledger: Ledger) -> None:
    """Tell the ledger of the fields in these cells that the column's structs leave out."""
    if not any(pa.types.is_struct(part.type) for part in (column, *inner_fields(column.type))):
        return
    findings = Findings()
    parser = LineParser([Pick(column.with_nullable(True), (column.name,))], findings)
    for cell in cells.drop_null().to_pylist():
        with suppress(ValueError):  # `to_value` has the row rejected.
            _parse(cell, (parser, msgspec.json.encode(column.name)))
    findings.report(ledger)


def _parse(cell: str, reader: tuple[LineParser, bytes]) -> Any:
    parser, key = reader
    try:
        json.loads(cell)  # One whole value, so that it cannot reach out of the object below.
    except RecursionError:
        raise ValueError(f"is nested over {MAX_DEPTH} deep") from None
    except ValueError:
        raise ValueError(
            'is not JSON, such as [1, 2] or {"a": "b"}; declare the column "string" to keep it'
        ) from None
    try:
        values, _ = parser.parse(b"{%s:%s}" % (key, cell.encode()))
    except Misfit as error:
        raise ValueError(f"does not fit: {error}") from None
    return values[0]


def _key(column: pa.Field) -> bytes:
    """Types that differ only in their fields' metadata compare equal, as list<json> and list<string> do."""
    return bytes(pa.schema([column]).serialize())


@lru_cache(maxsize=64)
def _parser(key: bytes) -> tuple[LineParser, bytes]:
    column = pa.ipc.read_schema(pa.py_buffer(key))[0]
    return LineParser([Pick(column.with_nullable(True), ("it",))]), b'"it"'
