"""The narrowest safe type for a column, from a sample of its cells."""

from __future__ import annotations

import re
from collections.abc import Sequence

from shardwell.datasets.declared import guess_json
from shardwell.datasets.declared.types import parse_column
from shardwell.formats.csv.columns import Notation, parse_cell
from shardwell.formats.csv.numbers import is_not_finite
from shardwell.formats.findings import MISSING

NUMBER = re.compile(r" *[+-]?[\d.,\xa0\u202f]*\d(e[+-]?\d+)? *", re.IGNORECASE)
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
    elif all(cell.startswith(("[", "{")) for cell in present):
        candidates = list(filter(None, [guess_json.of_cells(sorted(present))]))
    elif any(notation.mark.value.replace("likely", ".") in cell for cell in present):
        candidates = candidates[2:]  # 2.0 is a whole number, but the next one may not be.
    for spelled in candidates if present else ():
        if _all_fit(present, spelled, notation):
            return spelled + optional
    return guess_json.text_or_string(cells) + "?" * (not cells or not all(cells))


def mixed_doubt(name: str, values: Sequence[object]) -> list[str]:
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
