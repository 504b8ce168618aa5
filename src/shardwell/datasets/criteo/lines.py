"""Cutting text into blocks of whole lines, and the careful reading of one line."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from shardwell.datasets.criteo.chunks import pooled
from shardwell.datasets.criteo.fields import NUMBERS
from shardwell.datasets.criteo.layout import NUMBER, LineLayout, split_fields
from shardwell.model.text import one_line, plural

LONGEST_LINE = 1 << 16
PADDING = 16
"""Line ends after a block, so that the scanner may look ahead without a check."""

LARGEST = float(np.finfo(np.float32).max)
# With three digits after it, a comma may as well separate thousands.
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,(?![0-9]{3}$)[0-9]+")


class ParsedLine(NamedTuple):
    numbers: list[float]
    """The label and the integers, with NaN for an empty one."""
    categories: list[str]
    repaired: bool


def blocks(stream: BinaryIO, size: int) -> Iterator[NDArray[np.uint8]]:
    """About `size` bytes each, then the padding. A line that is too long is cut, but stays too long."""
    rest = b""
    while True:
        block = pooled((len(rest) + size + PADDING,), np.uint8)
        block.data[: len(rest)] = rest
        end = len(rest) + cast(io.BufferedReader, stream).readinto(block.data[len(rest) : -PADDING])
        last = end < len(rest) + size
        cut = end if last else _after_last_line(block, end)
        rest = block[cut:end].tobytes()
        if len(rest) > LONGEST_LINE + 2:
            rest = rest[: LONGEST_LINE + 1] + rest[-1:]
        if cut:
            block[cut : cut + PADDING] = ord("\n")
            yield block[: cut + PADDING]
        if last:
            return


def _after_last_line(block: NDArray[np.uint8], end: int) -> int:
    for start in (max(end - 4096, 0), 0):
        tail = block[start:end].tobytes()
        # A carriage return at the very end may be half of a line end.
        if (found := max(tail.rfind(b"\n"), tail.rfind(b"\r", 0, -1))) >= 0:
            return start + found + 1
    return 0


def parse_line(line: bytes, layout: LineLayout) -> ParsedLine | str | None:
    """A row, the reason to reject the line, or None for a line that is no row: blank, or the header again."""
    if len(line) > LONGEST_LINE:
        return f"the line is longer than {LONGEST_LINE:,} bytes"
    text = line.decode(errors="replace")
    # Files that were joined keep their byte order marks, and DOS ends a file with Ctrl-Z.
    fields = split_fields(text.lstrip("\ufeff").rstrip("\x1a"), layout.separator)
    if not any(fields) or tuple(fields) == layout.header:
        return None
    if text.count('"') % 2 and any(field.startswith('"') for field in fields):
        return "a quote is not closed"
    if len(fields) != len(layout.roles):
        return f"{plural(len(fields), 'field')} instead of {len(layout.roles)}"
    numbers = []
    for role, place in enumerate(layout.places[:NUMBERS]):
        field = "" if place is None else fields[place]
        if not field and (role or place is None):
            numbers.append(np.nan)
        elif isinstance(number := _number(field), str):
            return f"{f'I{role}' if role else 'the label'} {number}: {one_line(field, 40)!r}"
        else:
            numbers.append(number)
    categories = [fields[cast(int, place)] for place in layout.places[NUMBERS:]]
    return ParsedLine(numbers, categories, "\ufffd" in text and text.encode() != line)


def _number(field: str) -> float | str:
    if _DECIMAL_COMMA.fullmatch(field):
        field = field.replace(",", ".")
    if not NUMBER.fullmatch(field):
        return "is not a plain number"
    value = float(field)
    return value if abs(value) <= LARGEST else "is too large for float32"
