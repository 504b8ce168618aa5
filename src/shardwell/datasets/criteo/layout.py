"""Telling from a file's first lines how its rows are written: the separator, the header, the columns."""

from __future__ import annotations

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from shardwell.datasets.criteo.fields import CATEGORIES, FIELDS, INTEGERS, NUMBERS
from shardwell.errors import DataError
from shardwell.model.text import one_line

HEAD_BYTES = 1 << 18
IGNORED = -1
NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")

_SEPARATORS = "\t,;| "
_SAMPLE_LINES = 200
_TITLE_CELLS = 3
_LABEL = re.compile(r"labels?|click|clicked|target|y")
_INTEGER = re.compile(r"(?:i|int|integer|val|dense|num)(?:feature)?([0-9]{1,2})")
_CATEGORY = re.compile(r"(?:c|cat|category|categorical|sparse)(?:feature)?([0-9]{1,2})")
_ROW_NUMBER = re.compile(r"|id|index|unnamed0")
_EXPECTED = "a label, 13 integers and 26 categories"


class NotCriteo(DataError):
    """The first lines of a file are not Criteo rows."""


@dataclass(frozen=True)
class LineLayout:
    separator: str
    roles: tuple[int, ...]
    """For each field of a line: 0 the label, 1-13 an integer, 14-39 a category, or `IGNORED`."""
    header: tuple[str, ...] = ()
    skip_lines: int = 0
    """A header, titles and whatever is between them."""
    skip_bytes: int = 0

    @cached_property
    def places(self) -> tuple[int | None, ...]:
        """Where each role is in a line. Only the label can be absent."""
        return tuple(self.roles.index(role) if role in self.roles else None for role in range(1 + FIELDS))


def split_fields(line: str, separator: str) -> list[str]:
    """Without quotes and without spaces around them."""
    fields = line.split(separator)
    if '"' in line:
        with suppress(csv.Error):  # A stray quote is text.
            fields = next(
                csv.reader([line], delimiter=separator, skipinitialspace=separator != " ", strict=True)
            )
    return [field.strip() for field in fields]


def detect_layout(head: bytes, name: str, *, labelled: bool) -> LineLayout:
    raw = head.splitlines(keepends=True)
    if len(head) >= HEAD_BYTES:
        raw = raw[:-1] or raw
    numbered = [
        (at, text)
        for at, line in enumerate(raw)
        if (text := line.decode(errors="replace").rstrip("\r\n")).strip()
    ]
    numbered = numbered[:_SAMPLE_LINES]
    separator = max(_SEPARATORS, key=lambda mark: sum(text.count(mark) >= FIELDS - 1 for _, text in numbered))
    lines = [(at, fields) for at, text in numbered if any(fields := split_fields(text, separator))]
    if not lines:
        raise NotCriteo(f"{name} has no rows.")
    full = [(at, fields) for at, fields in lines if len(fields) >= FIELDS]
    if not full:
        raise NotCriteo(
            f"{name} is not Criteo data: its lines do not have {_EXPECTED} between tabs, commas or "
            f"semicolons. It begins: {one_line(numbered[0][1], 80)}"
        )
    for place, (at, fields) in enumerate(full):
        if _is_header(fields):
            rows = [row for _, row in full[place + 1 :]]
            roles = _named_roles(fields, rows, name, labelled)
            return LineLayout(separator, roles, tuple(fields), at + 1, sum(map(len, raw[: at + 1])))
        if sum(map(bool, fields)) > _TITLE_CELLS:
            break
    above = next((at for at, fields in lines if not _is_title(fields)), 0)
    roles = _plain_roles([fields for at, fields in full if at >= above] or [full[0][1]], name, labelled)
    return LineLayout(separator, roles, (), above, sum(map(len, raw[:above])))


def _is_title(fields: list[str]) -> bool:
    """A spreadsheet pads a title to the width of the table. A row that was cut short starts with a number."""
    filled = [field for field in fields if field]
    return len(filled) <= _TITLE_CELLS and not NUMBER.fullmatch(filled[0])


def _is_header(fields: list[str]) -> bool:
    if fields[-FIELDS:] in ([str(n + first) for n in range(FIELDS)] for first in (0, 1)):
        return True  # As pandas names columns that have no names.
    return all(field and not NUMBER.fullmatch(field) for field in fields[1:INTEGERS]) and (
        len(set(fields[1:INTEGERS])) == INTEGERS - 1
    )


def named_columns(columns: list[str], name: str) -> list[str]:
    """Of a table's columns: the label, the integers and the categories."""
    names = _plain_names(columns)
    labels = [at for at, text in enumerate(names) if _LABEL.fullmatch(text)]
    found = labels, _numbered(names, _INTEGER), _numbered(names, _CATEGORY)
    if tuple(map(len, found)) != (1, INTEGERS, CATEGORIES):
        raise NotCriteo(
            f"{name} does not have the columns label, integer_feature_1 to 13 and categorical_feature_1 to "
            f"26, or label, I1 to I13 and C1 to C26. It has {one_line(', '.join(columns), 300)}."
        )
    return [columns[at] for places in found for at in places]


def _plain_names(header: list[str]) -> list[str]:
    return [re.sub(r"[\W_]+", "", field.lower()) for field in header]


def _named_roles(header: list[str], rows: list[list[str]], name: str, labelled: bool) -> tuple[int, ...]:
    names = _plain_names(header)
    integers, categories = _numbered(names, _INTEGER), _numbered(names, _CATEGORY)
    labels = [at for at, text in enumerate(names) if _LABEL.fullmatch(text)]
    if not integers and len(categories) != CATEGORIES:
        # Names that say nothing: go by position.
        skipped = int(bool(_ROW_NUMBER.fullmatch(names[0])))
        return (IGNORED,) * skipped + _plain_roles(
            [row[skipped:] for row in rows or [header]], name, labelled
        )
    if len(integers) != INTEGERS or len(categories) != CATEGORIES:
        raise NotCriteo(
            f"The header of {name} names {len(integers)} integers and {len(categories)} categories, "
            "and Criteo has I1 to I13 and C1 to C26. Correct the header."
        )
    if labelled and not labels:
        others = set(range(len(names))) - {*integers, *categories}
        labels = [at for at in others if not _ROW_NUMBER.fullmatch(names[at])]
    if labelled and len(labels) != 1:
        raise NotCriteo(
            f"The header of {name} has {'several columns that could be the' if labels else 'no'} label. "
            "Give --mirror the training file, with one column named label."
        )
    places = {at: role for role, at in enumerate([*integers, *categories], 1)} | dict.fromkeys(labels[:1], 0)
    width = len(header)
    if rows and (usual := _usual_width(rows)) > max(places) and not any(header[usual:]):
        # The header, or every row, may end in one separator too many.
        width = (
            usual
            if usual < width or not any(any(row[width:]) for row in rows if len(row) == usual)
            else width
        )
    roles = tuple(places.get(at, IGNORED) for at in range(width))
    return roles if labelled else tuple(role or IGNORED for role in roles)


def _numbered(names: list[str], pattern: re.Pattern[str]) -> list[int]:
    """Where such names are, in the order of their numbers. A repeated number counts once."""
    found = {int(match[1]): at for at, text in enumerate(names) if (match := pattern.fullmatch(text))}
    return [found[number] for number in sorted(found)]


def _plain_roles(rows: list[list[str]], name: str, labelled: bool) -> tuple[int, ...]:
    width = _usual_width(rows)
    rows = [row for row in rows if len(row) == width]
    roles = tuple(range(0 if labelled else 1, 1 + FIELDS))
    firsts = [row[0] for row in rows]
    numbered = all(first.isdecimal() for first in firsts) and len(set(firsts)) == len(rows) > 9
    if labelled and width - numbered == FIELDS:
        raise NotCriteo(
            f"{name} has no label, like test.txt: a line has only {FIELDS} features. Give --mirror the "
            "training file or its folder."
        )
    if width == len(roles):
        return roles
    if width == len(roles) + 1:
        # One field too many: a row's number before the rest, or a separator after it.
        if numbered or (not labelled and set(firsts) <= {"0", "1"} and _are_numbers(rows, NUMBERS - 1)):
            return (IGNORED, *roles)
        if not any(row[-1] for row in rows):
            return (*roles, IGNORED)
    raise NotCriteo(
        f"{name} has {width} fields a line, and a row is {_EXPECTED}. Add a header that names them: "
        "label, I1 to I13, C1 to C26."
    )


def _are_numbers(rows: list[list[str]], place: int) -> bool:
    return all(not row[place] or NUMBER.fullmatch(row[place]) for row in rows)


def _usual_width(rows: list[list[str]]) -> int:
    """On a tie the width of a clean row wins, so that one bad line does not decide."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width == 1 + FIELDS))
