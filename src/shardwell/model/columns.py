"""What a column can say about itself beyond its Arrow type. Shapes are (nested) list types."""

from __future__ import annotations

import json
from collections.abc import Sequence

import pyarrow as pa

_KIND = b"shardwell.kind"
_LABELS = b"shardwell.labels"


def text_column(name: str, *, nullable: bool = True) -> pa.Field:
    """Free text: statistics keep none of its values, and Parquet builds no dictionary for it."""
    return pa.field(name, pa.string(), nullable, {_KIND: b"text"})


def json_column(name: str, *, nullable: bool = True) -> pa.Field:
    """Any JSON value, kept as its text. Otherwise it is treated as free text."""
    return pa.field(name, pa.string(), nullable, {_KIND: b"json"})


def label_column(name: str, labels: Sequence[str], *, type: pa.DataType | None = None) -> pa.Field:
    """An integer that stands for `labels[value]`."""
    return pa.field(name, type or pa.int64(), False, {_LABELS: json.dumps(list(labels)).encode()})


def is_free_text(column: pa.Field) -> bool:
    return _KIND in (column.metadata or {})


def is_json(column: pa.Field) -> bool:
    return bool((column.metadata or {}).get(_KIND) == b"json")


def labels_of(column: pa.Field) -> list[str] | None:
    labels = (column.metadata or {}).get(_LABELS)
    return list(json.loads(labels)) if labels else None
