"""Cells that hold JSON: lists, and columns of the type json. They mean what they do in JSON Lines."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any

import pyarrow as pa

from shardwell.formats.jsonl.careful import MAX_DEPTH, LineParser
from shardwell.formats.jsonl.picks import Pick
from shardwell.formats.jsonl.values import Misfit


def to_value(cell: str, column: pa.Field) -> Any:
    try:
        json.loads(cell)  # One whole value, so that it cannot reach out of the object below.
    except RecursionError:
        raise ValueError(f"is nested over {MAX_DEPTH} deep") from None
    except ValueError:
        raise ValueError(
            'is not JSON, such as [1, 2] or ["a"]; declare the column "string" to keep it'
        ) from None
    try:
        values, _ = _parser(column.type, tuple((column.metadata or {}).items())).parse(
            b'{"it":%s}' % cell.encode()
        )
    except Misfit as error:
        raise ValueError(f"does not fit: {error}") from None
    return values[0]


@lru_cache(maxsize=64)
def _parser(kind: pa.DataType, metadata: tuple[tuple[bytes, bytes], ...]) -> LineParser:
    return LineParser([Pick(pa.field("it", kind, metadata=dict(metadata)), ("it",))])
