"""Whether a file that comes with no declaration is a table, and where its cells and its first row are."""

from __future__ import annotations

import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import dropwhile, islice, pairwise

from shardwell.datasets.declared.guess_types import NUMBER
from shardwell.datasets.declared.samples import Head
from shardwell.errors import UsageError
from shardwell.formats.csv.dialect import Dialect
from shardwell.formats.csv.layout import HEADER_WITHIN, Row, is_blank, readings, rows_of
from shardwell.formats.csv.syntax import Syntax
from shardwell.formats.encoding import as_utf8, other_encoding_at, suggest_encoding

_MOST_CELLS = 100_000
_RARE_DELIMITER = re.compile(
    r" \+\+\+\$\+\+\+ |<[A-Z]{3,5}>|([:|;~^#@$%&*!=+])\1{1,3}|[|~^][|~^*#@]{1,2}|[~^¦§þ\x01\x1f]"
)


@dataclass(frozen=True)
class Outline:
    """A file as a table, whether or not it is one."""

    name: str
    data: bytes
    """Whole lines, as UTF-8."""
    dialect: Dialect
    syntax: Syntax
    width: int
    above: int
    """The rows above `first`, such as a title."""
    first: Row
    body: list[Row]
    """The rows of the usual width below `first`."""
    last: Row | None
    """The file's last row, if the sample reaches it."""
    may_be_table: bool
    is_table: bool
    guessed_encoding: bool


def outline_of(head: Head, given: Dialect, usual: str) -> Outline:
    data, dialect = head.lines(), given
    if other_encoding_at(data) is not None:
        dialect = replace(dialect, encoding=given.encoding or suggest_encoding(data))
        data = as_utf8(io.BytesIO(data), head.name, dialect.encoding).read()
    options = list(readings(data, dialect, usual))
    if not all(rows for _, rows in options):
        raise UsageError(f"{head.name} has no rows to draft from.")
    syntax, rows = max(options, key=lambda option: _score(*option))
    if not given.delimiter:
        syntax, rows = _or_rare_delimiter(data, dialect, syntax, rows)
    dialect = replace(dialect, delimiter=syntax.delimiter)
    syntax, rows = _rows(data, dialect)
    if given.quote is None and not given.escape and any(not row.record.well_formed for row in rows):
        quotings = (replace(dialect, quote='"'), replace(dialect, escape="\\"), replace(dialect, quote=""))
        dialect = min(quotings, key=lambda candidate: _odd_rows(_rows(data, candidate)[1]))
        syntax, rows = _rows(data, dialect)
    width = _usual_width(rows)
    first = _first_of_table(rows, width)
    above = rows.index(first)
    body = [row for row in rows[above + 1 :] if len(row.cells) == width]
    last = (
        max(rows_of(data, syntax, *_after(rows[-1], data, syntax)), default=rows[-1])
        if head.is_whole
        else None
    )
    even = (1 + len(body)) / (len(rows) - above) if width > 1 and above <= max(len(body), 3) else 0
    may_be_table = even > 0.6 and _score(syntax, rows[: HEADER_WITHIN + 1])[0]
    return Outline(
        name=head.name,
        data=data,
        dialect=dialect,
        syntax=syntax,
        width=width,
        above=above,
        first=first,
        body=body,
        last=last,
        may_be_table=may_be_table,
        is_table=may_be_table and _shows_table([first, *body[:HEADER_WITHIN]], syntax, even, above),
        guessed_encoding=dialect.encoding != given.encoding,
    )


def _has_number(cells: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, cells))


def _shows_table(rows: list[Row], syntax: Syntax, even: float, above: int) -> bool:
    """Lines of prose or of code may well hold one comma or one tab each."""
    columns = [cells for cells in zip(*(row.cells for row in rows), strict=False) if any(cells)]
    if len(columns) < 2 or len(rows) < 2:
        return False
    if any(all(NUMBER.fullmatch(cell) for cell in cells[1:] if cell) and any(cells[1:]) for cells in columns):
        # But for "It cost 1,000", a column of numbers is proof.
        return syntax.delimiter != "," or not all(
            re.search(rb" \d+,\d{3}\b", row.record.text) for row in rows
        )
    as_prose = f"{syntax.delimiter} ".encode()
    spaced = syntax.delimiter in ",;" and 2 * sum(
        as_prose in row.record.text.split(b'"')[0] for row in rows
    ) > len(rows)
    return even >= 0.9 and not spaced and (not above or len(rows) > 3)


def _or_rare_delimiter(
    data: bytes, dialect: Dialect, syntax: Syntax, rows: list[Row]
) -> tuple[Syntax, list[Row]]:
    """A delimiter such as ::, where nearly every line has it equally often and the usual do worse."""
    lines = [
        line for line in data[:200_000].decode(errors="replace").splitlines()[:HEADER_WITHIN] if line.strip()
    ]
    seen = Counter(mark for line in lines for mark in {found[0] for found in _RARE_DELIMITER.finditer(line)})
    for mark, count in sorted(seen.items(), key=lambda item: (-item[1], -len(item[0])))[:3]:
        if 2 * count <= len(lines):
            break
        other, cut = next(readings(data, replace(dialect, delimiter=mark), ","))
        is_table, even, _ = _score(other, cut) if cut else (False, 0, False)
        was_table, was_even, _ = _score(syntax, rows)
        # Cut at |, a row with || has the same cells and an empty one between each two.
        wider = _usual_width(cut) > _usual_width(rows) or syntax.delimiter in mark
        worse = not was_table or was_even < 0.9 or _odd_rows(rows) > _odd_rows(cut) + len(cut) / 4
        if is_table and even >= 0.9 and (worse or (wider and even >= min(was_even, 1))):
            return other, cut
    return syntax, rows


def _rows(data: bytes, dialect: Dialect) -> tuple[Syntax, list[Row]]:
    syntax, rows = next(readings(data, dialect, ","))
    if not rows:
        return syntax, rows
    more = rows_of(data, syntax, *_after(rows[-1], data, syntax))
    return syntax, rows + list(islice(more, _MOST_CELLS // _usual_width(rows)))


def _after(row: Row, data: bytes, syntax: Syntax) -> tuple[int, int]:
    return row.record.end, syntax.count_lines(data[: row.record.end]) + 1


def _odd_rows(rows: list[Row]) -> int:
    width = _usual_width(rows)
    return sum(len(row.cells) != width for row in rows)


def _score(syntax: Syntax, rows: list[Row]) -> tuple[bool, float, bool]:
    """A delimiter is likely when most rows, the header among them, have the same number of cells."""
    width = _usual_width(rows)
    # A title says nothing about the table, and may well hold a comma.
    rows = list(dropwhile(lambda row: row.record.well_formed and len(row.cells) < width, rows))
    even = sum(len(row.cells) == width or not row.record.well_formed for row in rows) / max(len(rows), 1)
    if syntax.delimiter == " ":
        # Any prose splits at spaces, so only a table of numbers counts.
        cells = [cell for row in rows[1:] for cell in row.cells]
        even *= 0.5 * (2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells))
    # A decimal comma splits each row evenly too, but not the header.
    heads = any(len(row.cells) == width and not _has_number(row.cells) for row in rows[:1])
    if width == 1 or even <= 0.4:
        # No table: one column of text, best read with a delimiter that it never holds.
        return False, even * (width == 1), False
    return True, even + heads / 4, syntax.delimiter != ","


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if row.cells)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _first_of_table(rows: list[Row], width: int) -> Row:
    """A spreadsheet pads its title, or a row of group names, with empty cells."""
    wide = [row for row in rows[:HEADER_WITHIN] if len(row.cells) == width or len(row.cells) + 1 == width > 2]
    for at, (row, following) in enumerate(pairwise(wide[:6])):
        if len(row.cells) < width and not is_blank(following.cells[-1:]):
            continue
        gaps = not all(row.cells[1:]) and all(following.cells) and not _has_number(following.cells)
        numbers_below = any(_has_number(later.cells) for later in wide[at + 2 : at + 3])
        if row.cells[0].startswith("#") and numbers_below and not _has_number(following.cells):
            continue  # A comment that happens to hold the delimiter.
        if not (gaps and (numbers_below or 2 * sum(map(bool, row.cells)) <= width)):
            return row
    return wide[0] if wide else rows[0]
