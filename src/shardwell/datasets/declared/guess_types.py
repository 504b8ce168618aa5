"""The narrowest safe type for a column, from a sample of its values or from its Arrow type."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from shardwell.datasets.declared.types import MAX_LIST_DEPTH, parse_column
from shardwell.formats.csv.columns import MISSING, Notation, parse_cell
from shardwell.formats.csv.numbers import is_not_finite
from shardwell.formats.parquet_values import family, plain_type

_FREE_TEXT_CHARACTERS = 100
NUMBER = re.compile(r" *[+-]?[\d.,\xa0\u202f]*\d(e[+-]?\d+)? *", re.IGNORECASE)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# Postcodes, phone numbers and card numbers would lose something as numbers.
_CODE = re.compile(r"0\d.*|\+\d[\d ]*|\d{20,}|\d+[eE]\d+|\d+( \d+)+")


def of_cells(cells: Sequence[str], notation: Notation) -> str:
    """For a column of a CSV file."""
    distinct = {cell.strip() for cell in cells}
    present = {cell for cell in distinct if cell.lower() not in MISSING and not is_not_finite(cell)}
    optional = "?" * (present != distinct)
    candidates = ["int64", "uint64", "float64", "date", "timestamp"]
    if {cell.lower() for cell in present} <= {"true", "false"}:
        candidates = ["bool"]
    elif any(_CODE.fullmatch(cell) for cell in present):
        candidates = ["date", "timestamp"] if not any(cell.isdigit() for cell in present) else []
    elif any(notation.mark.value.replace("likely", ".") in cell for cell in present):
        candidates = candidates[2:]  # 2.0 is a whole number, but the next one may not be.
    elif all(cell.startswith("[") for cell in present):
        candidates = ["list<int64>", "list<float64>", "list<string>"]
    for spelled in candidates if present else ():
        if _all_fit(present, spelled, notation):
            return spelled + optional
    return _text_or_string(cells) + "?" * (not cells or not all(cells))


def mixed_doubt(name: str, values: Sequence[Any]) -> list[str]:
    """For a string column of mostly numbers: a total, a unit or a spreadsheet's error may be among them."""
    present = [text for value in values if value is not None and (text := str(value).strip())]
    words = [text for text in present if not NUMBER.fullmatch(text)]
    if not words or 2 * len(words) >= len(present) or any(map(_CODE.fullmatch, present)):
        return []
    return [
        f"{name} is left as a string because of {words[0][:40]!r}. "
        "Declare it a number to have such rows rejected."
    ]


def _all_fit(cells: set[str], spelled: str, notation: Notation) -> bool:
    column = parse_column("", spelled)
    try:
        return all(parse_cell(cell, column, notation) is not None for cell in cells)
    except ValueError:
        return False


def of_json(values: Sequence[Any]) -> str:
    """For a key of JSON Lines. None stands for null and for absent."""
    present = [value for value in values if value is not None]
    spelled = _of_values(present, 0)
    if spelled == "string" and all(isinstance(value, str) for value in present):
        spelled = _time_type(present) or _text_or_string(present)
    return spelled + "?" * (len(present) < len(values))


def _of_values(values: Sequence[Any], depth: int) -> str:
    kinds = {type(value) for value in values}
    if kinds == {bool}:
        return "bool"
    if kinds == {int}:
        least, most = min(values), max(values)
        if least >= -(2**63) and most < 2**63:
            return "int64"
        return "uint64" if least >= 0 and most < 2**64 else "string"
    if kinds and kinds <= {int, float}:
        return "float64"
    if kinds == {list} and depth < MAX_LIST_DEPTH:
        items = [item for value in values for item in value if item is not None]
        inner = _of_values(items, depth + 1) if items else "json"
        return "json" if inner == "json" else f"list<{inner}>"
    # Nothing is known of a key that was always null, and json takes whatever comes.
    return "json" if not kinds or kinds & {list, dict} else "string"


def _time_type(texts: Sequence[str]) -> str:
    if all(_DAY.match(text) for text in texts):
        for spelled, kind in (
            ("date", pa.date32()),
            ("timestamp", pa.timestamp("us", "UTC")),
            ("timestamp", "timestamp[us]"),
        ):
            try:
                pa.array(texts).cast(kind)
            except (pa.ArrowInvalid, UnicodeError):
                continue
            return spelled
    return ""


def _text_or_string(texts: Sequence[str]) -> str:
    return "text" if sum(map(len, texts)) > _FREE_TEXT_CHARACTERS * len(texts) else "string"


def of_arrow(kind: pa.DataType, depth: int = 0) -> str:
    """For a column of a Parquet file."""
    kind = plain_type(kind)
    if family(kind) == "list" and depth < MAX_LIST_DEPTH:
        inner = of_arrow(kind.value_type, depth + 1)
        return "json" if inner == "json" else f"list<{inner}>"
    if pa.types.is_integer(kind):
        return str(kind)
    if pa.types.is_floating(kind):
        return f"float{max(32, kind.bit_width)}"
    if family(kind) == "time":
        return "date" if pa.types.is_date(kind) else "timestamp"
    if pa.types.is_nested(kind) or kind == pa.null():
        return "json"
    return {"bytes": "binary", "bool": "bool"}.get(family(kind), "string")
