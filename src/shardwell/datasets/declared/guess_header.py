"""Whether a table's first row names its columns. Taking data for a header loses a row."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum

from shardwell.datasets.declared.guess_layout import Outline
from shardwell.datasets.declared.guess_types import NUMBER
from shardwell.formats.csv.layout import fold
from shardwell.formats.findings import MISSING

_NAME = re.compile(r"(?!.*(://|@\w+\.|[.?!]$))\S+( \S+){0,4}")
_VALUE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ].*)?|true|false|[\[{].*[\]}]", re.IGNORECASE)
_USUAL_NAMES = re.compile(
    r"(id|idx|index|text|label|name|title|content|sentence|question|answer|prompt|response|completion|input|"
    r"output|instruction|context|source|target|src|tgt|url|category|class|date|description|review|sentiment|"
    r"path|filename|caption|summary|premise|hypothesis|query|value|language|lang|column)s?\d*"
)


class FirstRow(Enum):
    HEADER = "header"
    MAYBE_HEADER = "maybe"
    DATA = "data"


def first_rows(outlines: Sequence[Outline]) -> list[FirstRow]:
    """Each file by itself, and then by the others: a header is what files have in common."""
    verdicts = [_first_row(outline) for outline in outlines]
    distinct = {outline.data: outline for outline in outlines}.values()
    if len(distinct) < 2:
        return verdicts
    rows = [[fold(cell) for cell in outline.first.cells if cell] for outline in distinct]
    if all(row == rows[0] for row in rows) and _could_be_names(outlines[0].first.cells):
        return [FirstRow.HEADER] * len(outlines)
    seen = Counter(cell for row in rows for cell in set(row))
    if any(verdict is FirstRow.DATA for verdict in verdicts):
        # Among files without a header, a row of words above numbers may be chance.
        return [FirstRow.HEADER if _is_surely_header(it) else FirstRow.DATA for it in outlines]
    alike = len({outline.width for outline in outlines}) == 1
    return [
        _by_sharing(outline, seen, alike) if verdict is FirstRow.MAYBE_HEADER else verdict
        for outline, verdict in zip(outlines, verdicts, strict=True)
    ]


def _by_sharing(outline: Outline, seen: Counter[str], alike: bool) -> FirstRow:
    """Files of different widths can make one table only by their columns' names."""
    cells = [fold(cell) for cell in outline.first.cells if cell]
    shared = sum(seen[cell] > 1 for cell in cells)
    if shared == len(cells):
        return FirstRow.HEADER
    return FirstRow.MAYBE_HEADER if 2 * shared > len(cells) or not alike else FirstRow.DATA


def _could_be_names(cells: list[str]) -> bool:
    """pandas numbers its columns, but other numbers are more likely data that happens to agree."""
    named = [cell for cell in cells if cell]
    return named == list(map(str, range(len(named)))) or not all(map(NUMBER.fullmatch, named))


def _is_surely_header(outline: Outline) -> bool:
    columns = zip(outline.first.cells, *(row.cells for row in outline.body), strict=False)
    return _first_row(outline) is FirstRow.HEADER and all(
        name not in below for name, *below in columns if name
    )


def _first_row(outline: Outline) -> FirstRow:
    cells = [cell.strip() for cell in outline.first.cells]
    body = [row.cells for row in outline.body if row.cells != outline.first.cells]
    columns = [
        (name, [cell for cell in below if cell.lower() not in MISSING])
        for name, *below in zip(cells, *body, strict=False)
    ]
    named = [(name, below) for name, below in columns if name.lower() not in MISSING]
    above_values = any(not _is_like_values(name, below) and _mostly_values(below) for name, below in named)
    if values := [name for name, below in named if _is_like_values(name, below)]:
        if len(values) > 1 and all(re.fullmatch(r"(19|20)\d\d", name) for name in values):
            return FirstRow.HEADER if above_values or len(values) < len(named) else FirstRow.MAYBE_HEADER
        words = [
            below for name, below in named if name.isidentifier() and below and all(map(_is_value, below))
        ]
        return FirstRow.MAYBE_HEADER if words else FirstRow.DATA
    like_names = all(_NAME.fullmatch(name) for name, _ in named)
    comes_again = any(name in below for name, below in named)
    if above_values:
        return (
            FirstRow.HEADER
            if like_names
            else FirstRow.DATA
            if comes_again and len(body) < 20
            else FirstRow.MAYBE_HEADER
        )
    usual = sum(bool(_USUAL_NAMES.fullmatch(fold(name))) for name, _ in named)
    if like_names and usual and (2 * usual > len(named) or not comes_again):
        return FirstRow.HEADER
    if comes_again or any(not _NAME.fullmatch(name) and _mostly_prose(below) for name, below in named):
        return FirstRow.DATA
    if len(cells) == 1 and len(cells[0].split()) > 3:
        return FirstRow.DATA
    return FirstRow.MAYBE_HEADER


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _VALUE.fullmatch(cell))


def _is_like_values(cell: str, below: list[str]) -> bool:
    """A date may well be the name of a column of numbers."""
    return bool(NUMBER.fullmatch(cell)) or all(map(_VALUE.fullmatch, [cell, *below[:3]]))


def _mostly_values(cells: list[str]) -> bool:
    """A row of units or a total does not make a column of numbers any less one."""
    values = sum(map(_is_value, cells))
    return values > 0 and (values == len(cells) or values >= max(0.9 * (len(cells) - 2), 2))


def _mostly_prose(cells: list[str]) -> bool:
    return 2 * sum(not _NAME.fullmatch(cell) for cell in cells) > len(cells)
