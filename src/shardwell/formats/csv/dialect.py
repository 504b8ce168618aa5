"""The settings of a CSV file."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import combinations

from shardwell.errors import UsageError
from shardwell.formats.encoding import is_encoding
from shardwell.model.text import one_line

MOST_SKIPPED = 100


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a CSV or TSV file is written. A setting left as None is worked out from each file."""

    delimiter: str | None = None
    """One character or several. A lone space stands for any run of spaces and tabs."""
    encoding: str | None = None
    header: bool = True
    """Without a header, the file has exactly the schema's columns, in order."""
    skip_lines: int = 0
    quote: str | None = None
    """The character around cells that hold a delimiter or a line end. "" makes quotes plain text."""
    escape: str = ""
    """A character that makes the next one plain text, usually a backslash."""
    trim: bool | None = None
    """Whether spaces around cells are padding. By default they are when the header has them."""
    null_values: tuple[str, ...] | None = None
    """The cells that mean "missing", in any column."""
    decimal: str | None = None
    date_format: str | None = None
    """A `strptime` format, for the dates and timestamps that are not ISO 8601."""
    skip_first_rows: int = 0
    """Rows below the header that are not data, such as one of units."""
    skip_last_rows: int | None = None
    """Rows at the end that are not data. Unless it is set, one that looks like a total gets a warning."""

    def __post_init__(self) -> None:
        marks = [
            mark for mark in (self.delimiter, '"' if self.quote is None else self.quote, self.escape) if mark
        ]
        allowed = {
            "delimiter": (
                self.delimiter is None or _is_delimiter(self.delimiter),
                'up to 16 characters that are not a word, such as ";", "\\t" or "::"',
            ),
            "quote": (not self.quote or _is_mark(self.quote), 'one character, or "" for no quoting'),
            "escape": (not self.escape or _is_mark(self.escape), 'one character, or "" for none'),
            "encoding": (is_encoding(self.encoding), 'an encoding, such as "utf-8" or "cp1252"'),
            "skip_lines": (self.skip_lines >= 0, "0 or more"),
            "skip_first_rows": (0 <= self.skip_first_rows <= MOST_SKIPPED, f"0 to {MOST_SKIPPED}"),
            "skip_last_rows": (0 <= (self.skip_last_rows or 0) <= MOST_SKIPPED, f"0 to {MOST_SKIPPED}"),
            "decimal": (self.decimal in (None, ".", ","), '"." or ","'),
            "date_format": (_is_date_format(self.date_format), 'a strptime format, such as "%d/%m/%Y"'),
        }
        for key, (holds, what) in allowed.items():
            if not holds:
                raise UsageError(
                    f"csv.{key} is {one_line(repr(getattr(self, key)), 60)}, but must be {what}."
                )
        if any(later in mark for mark, later in combinations(marks, 2)):
            raise UsageError("csv.delimiter, csv.quote and csv.escape must be different characters.")


def _is_mark(text: str) -> bool:
    return len(text) == 1 and text.isascii() and not text.isalnum() and text not in "\r\n\0"


def _is_delimiter(text: str) -> bool:
    return 0 < len(text) <= 16 and not text.isalnum() and not set(text) & set("\r\n\0")


def _is_date_format(pattern: str | None) -> bool:
    if pattern is None:
        return True
    day = datetime(2024, 12, 31, tzinfo=UTC)
    try:
        return datetime.strptime(day.strftime(pattern), pattern).year == day.year
    except Exception:  # A repeated directive raises re.error; the others raise ValueError.
        return False
