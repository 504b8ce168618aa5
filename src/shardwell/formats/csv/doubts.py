"""What a well-formed file may still get wrong: rows inside a quoted cell, a total, leading zeros."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from shardwell.formats.csv.syntax import Syntax
from shardwell.formats.findings import LEADING_ZERO

_TOTAL = re.compile(
    r"\W*((grand|sub|overall)[ -]?)?(totals?|sum|summe|gesamt|totale|totaal|somme|итого|всего|合计|总计|合計)"
    r"(\W*|:.*| \(.*| (of|for|all|général|general)\b.*)",
    re.IGNORECASE,
)
_LINES_OF_ONE_COLUMN = 1000
"""Any line looks like a row of one column, so there only a very long cell is in doubt."""


def swallowed_rows(
    data: bytes, line: int, syntax: Syntax, width: int, numeric: Collection[int]
) -> list[tuple[int, int]]:
    """For each quoted cell whose further lines mostly look like rows: where it opens, and how many do.

    `data` is whole records, and `numeric` are the cells that hold numbers.
    """
    if not syntax.quote or syntax.delimiter == " " or syntax.quote.encode() not in data:
        return []
    quote, delimiter = re.escape(syntax.quote), re.escape(syntax.delimiter)
    rest = f"(?:(?!{delimiter})[^\r\n])*+"
    # In prose a space follows each comma. In a row none does.
    word = rest if syntax.trim or syntax.delimiter not in ",;" else f"(?! ){rest}"
    number = rf"(?:[ +-]*+\.?\d{rest}|[\\A-Z/]{{0,4}}{quote}?)"
    row = delimiter.join(number if at in numeric else word for at in range(width)) + r"(?![^\r\n])"
    end = "[\r\n]" if syntax.cr_ends_lines else "\n"
    opening = rf"{quote}(?<![^{delimiter}\r\n ]{quote})(?:[^{quote}\r\n]++|{quote}{quote}|(?!))*+[\r\n]++"
    # Most blocks end here, at the speed of one search.
    if not re.search(f"{opening}(?:[^{quote}\r\n]*+[\r\n]++)??{row}".encode(), data):
        return []
    looks_like_row, found = re.compile(row.encode()).match, []
    for record in syntax.records(data, line):
        further = [text for text in re.split(end.encode(), record.text)[1:] if text.strip()]
        count = sum(map(bool, map(looks_like_row, further)))
        if 2 * count > len(further) and (width > 1 or count >= _LINES_OF_ONE_COLUMN):
            found.append((record.line, count))
    return found


def swallowed_warning(name: str, line: int, lines: str) -> str:
    return (
        f"{name}: a quote on line {line} opens a cell that swallows what look like rows ({lines}). "
        'Set csv.quote = "" if quotes are plain text, or csv.quote = \'"\' if the cell is meant.'
    )


def is_total(cells: Sequence[str]) -> bool:
    """Whether the row's only words call it a total, beside a number."""
    words = [cell for cell in cells if any(map(str.isalpha, cell))]
    amounts = [cell for cell in cells if cell not in words and any(map(str.isdigit, cell))]
    return bool(amounts and words) and all(len(word) < 60 and _TOTAL.fullmatch(word) for word in words)


def total_warning(name: str, row: str) -> str:
    return (
        f"{name}: {row}, the last row, looks like a total. "
        "Set csv.skip_last_rows = 1 to leave it out, or 0 if it is data."
    )


def leading_zeros(cells: pa.Array, values: pa.Array) -> int:
    """How many cells such as 007 became a number."""
    starts = pc.ascii_ltrim(cells, " +-")
    maybe = pc.and_(pc.starts_with(starts, "0"), pc.greater(pc.binary_length(starts), 1))
    suspects = starts.filter(pc.and_(maybe, values.is_valid()))
    return int(pc.match_substring_regex(suspects, LEADING_ZERO.pattern).true_count)
