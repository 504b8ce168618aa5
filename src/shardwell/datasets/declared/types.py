"""The names of column types in a declaration."""

from __future__ import annotations

import re

import pyarrow as pa

from shardwell.model.columns import is_free_text, is_json, json_column, text_column

_NUMBERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)] + ["float32", "float64"]
_SCALARS = {
    "string": pa.string(),
    "bool": pa.bool_(),
    **{name: pa.type_for_alias(name) for name in _NUMBERS},
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "binary": pa.binary(),
}
_ALIASES = {
    "str": "string",
    "boolean": "bool",
    "int": "int64",
    "integer": "int64",
    "float": "float64",
    "double": "float64",
    "datetime": "timestamp",
}
MAX_LIST_DEPTH = 8
ALLOWED = (
    "string, text, json, bool, int8 to int64, uint8 to uint64, float32, float64, date, timestamp, binary "
    'or list<type>, with "?" at the end for an optional column'
)


def parse_column(name: str, spelled: str) -> pa.Field | None:
    """The column that a type such as `list<int32>?` describes, or None for an unknown type."""
    text = "".join(spelled.lower().split())
    nullable = text.endswith("?")
    text = text.removesuffix("?")
    if text in ("text", "json"):
        return (text_column if text == "text" else json_column)(name, nullable=nullable)
    depth = 0
    while depth < MAX_LIST_DEPTH and (inner := re.fullmatch(r"list[<\[](.+)[>\]]", text)):
        text, depth = inner[1], depth + 1
    kind = _SCALARS.get(_ALIASES.get(text, text))
    if kind is None:
        return None
    for _ in range(depth):
        kind = pa.list_(kind)
    return pa.field(name, kind, nullable)


def spell_column(column: pa.Field) -> str:
    name = "json" if is_json(column) else "text" if is_free_text(column) else _spell(column.type)
    return f"{name}?" if column.nullable else name


def _spell(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"list<{_spell(kind.value_type)}>"
    return next(name for name, other in _SCALARS.items() if other == kind)
