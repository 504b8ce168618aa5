"""The columns and settings of a CSV file that comes with no declaration."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import dropwhile, islice, pairwise

from shardwell.datasets.declared import guess_types
from shardwell.datasets.declared.guess_types import NUMBER
from shardwell.errors import UsageError
from shardwell.formats.csv import dates, numbers
from shardwell.formats.csv.columns import MISSING, Notation
from shardwell.formats.csv.dialect import Dialect
from shardwell.formats.csv.layout import HEADER_WITHIN, Row, is_blank, readings, rows_of
from shardwell.formats.csv.numbers import Mark
from shardwell.formats.csv.syntax import Syntax
from shardwell.formats.csv.text import other_encoding_at

_MOST_CELLS = 100_000


@dataclass(frozen=True)
class Table:
    delimiter: str
    dialect: Dialect
    """Only what the reader could not work out for itself, or might get wrong in another file."""
    columns: dict[str, list[str]]
    notation: Notation
    doubts: list[str]


def guess_table(head: bytes, name: str, usual: str) -> Table:
    """`head` is whole lines, free of a byte-order mark."""
    dialect, doubts = Dialect(), []
    if other_encoding_at(head) is not None:
        dialect = replace(dialect, encoding=_guess_encoding(head))
        head = head.decode(dialect.encoding or "", "replace").encode()
        doubts.append(
            f"{name} is not UTF-8. csv.encoding is a guess: look at accented letters after the sync."
        )
    options = list(readings(head, dialect, usual))
    syntax, rows = max(options, key=lambda option: _score(*option))
    if not all(rows for _, rows in options):
        raise UsageError(f"{name} has no rows to draft from.")
    dialect = replace(dialect, delimiter=syntax.delimiter)
    rows = _rows(head, dialect)
    if any(not row.record.well_formed for row in rows):
        quotings = (replace(dialect, quote='"'), replace(dialect, escape="\\"), replace(dialect, quote=""))
        dialect = min(quotings, key=lambda candidate: _odd_rows(_rows(head, candidate)))
        rows = _rows(head, dialect)
    width = _usual_width(rows)
    first = _first_of_table(rows, width)
    above, line = rows.index(first), first.record.line
    body = [row.cells for row in rows[above + 1 :] if len(row.cells) == width]
    names = [cell.strip() for cell in first.cells]
    repeated = {cell for cell, count in Counter(names).items() if cell and count > 1}
    if not _is_header(names, body):
        body.insert(0, first.cells + [""] * (width - len(names)))
        used = max(at for row in body for at, cell in enumerate(row) if cell) + 1
        names = [f"column_{at + 1}" for at in range(used)]
        dialect = replace(dialect, header=False, skip_lines=line - 1 if above else 0)
        doubts.append(f"{name} seems to have no header. Rename the columns, but keep their order.")
    elif repeated:
        names = [
            f"{cell}_{at + 1}" if cell in repeated or not cell else cell for at, cell in enumerate(names)
        ]
        dialect = replace(dialect, header=False, skip_lines=line)
        doubts.append(f"{name} repeats a column's name, so the columns go by position. Keep their order.")
    elif above > 2:
        dialect = replace(dialect, skip_lines=line - 1)
    if syntax.delimiter in ",\t":
        dialect = replace(dialect, delimiter=None)  # The format says it.
    columns = {column: [row[at] for row in body] for at, column in enumerate(names) if column}
    return _with_notation(Table(syntax.delimiter, dialect, columns, Notation(Mark.POINT), doubts))


def _rows(head: bytes, dialect: Dialect) -> list[Row]:
    syntax, rows = next(readings(head, dialect, ","))
    if not rows:
        return rows
    more = rows_of(head, syntax, rows[-1].record.end, syntax.count_lines(head[: rows[-1].record.end]) + 1)
    return rows + list(islice(more, _MOST_CELLS // _usual_width(rows)))


def _odd_rows(rows: list[Row]) -> int:
    width = _usual_width(rows)
    return sum(len(row.cells) != width for row in rows)


def _guess_encoding(head: bytes) -> str:
    """Lone accented letters among ASCII ones are most often Western, and too few for a detector."""
    from charset_normalizer import from_bytes

    runs = re.findall(rb"[\x80-\xff]+", head)
    if sum(map(len, runs)) < 1.5 * len(runs):
        return "cp1252"
    lines = b"\n".join(line for line in head.splitlines() if not line.isascii())
    best = from_bytes(
        lines,
        cp_isolation=["cp1251", "cp932", "gb18030", "cp949", "cp950", "cp1253", "cp1255", "cp1256", "cp1252"],
    ).best()
    return best.encoding if best else "cp1252"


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


def _has_number(cells: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, cells))


def _is_header(names: list[str], body: list[list[str]]) -> bool:
    """A row with numbers is data, unless they are years, or it has a word where the others have numbers."""
    amounts = [name for name in names if NUMBER.fullmatch(name)]
    if not amounts:
        return not _is_text_row(names, body)
    if len(amounts) > 1 and all(re.fullmatch(r"(19|20)\d\d", name) for name in amounts):
        return True
    words = [at for at, name in enumerate(names) if name.isidentifier() and name.lower() not in MISSING]
    return bool(body) and any(all(NUMBER.fullmatch(row[at]) for row in body) for at in words)


def _is_text_row(cells: list[str], body: list[list[str]]) -> bool:
    """In a table of only words, a label that comes again below is data, and so is a lone sentence."""
    others = [row for row in body if row != cells]
    if any(map(_has_number, others[:HEADER_WITHIN])) and len(cells) > 1:
        return False
    if len(cells) == 1:
        return len(cells[0].split()) > 3
    return any(cell and cell == below for row in others for cell, below in zip(cells, row, strict=False))


def _with_notation(table: Table) -> Table:
    """Write down what the sample shows of numbers and dates, since a later file may not show it."""
    numeric = [
        cells for cells in table.columns.values() if all(not cell or NUMBER.fullmatch(cell) for cell in cells)
    ]
    amounts = [cell for cells in numeric for cell in cells]
    mark = numbers.find_mark(amounts, table.delimiter)
    day_first = dates.find_day_first(cell for cells in table.columns.values() for cell in cells)
    dialect, doubts = table.dialect, list(table.doubts)
    if mark is Mark.COMMA or (mark is Mark.POINT and table.delimiter == ";"):
        dialect = replace(dialect, decimal=mark.value)
    notation = Notation(mark, day_first)
    for name, cells in table.columns.items():
        if guess_types.of_cells(cells, notation).startswith("string"):
            if guess_types.of_cells(cells, replace(notation, mark=Mark.POINT)).startswith(("int", "float")):
                doubts.append(
                    f'{name} is left as a string. If it holds numbers, set csv.decimal to "." or ",".'
                )
            elif guess_types.of_cells(cells, replace(notation, day_first=True)).startswith(("date", "time")):
                doubts.append(f"{name} is left as a string. If it holds dates, set csv.date_format.")
            else:
                doubts += guess_types.mixed_doubt(name, cells)
    return replace(table, dialect=dialect, notation=notation, doubts=doubts)
