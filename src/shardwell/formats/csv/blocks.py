"""Cutting a stream into blocks of whole records."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from shardwell.errors import DataError
from shardwell.formats.csv.layout import rows_of
from shardwell.formats.csv.syntax import Syntax
from shardwell.model.ledger import MAX_ROW_BYTES, REJECT_TEXT_BYTES

HEAD_BYTES = 1 << 20
_HEAD_LINES = 3


class Block(NamedTuple):
    data: bytes
    """Ends with a line end."""
    line: int
    """The number of its first line."""
    regular: bool = False
    """Whether it is free of padding, escapes and odd quotes."""
    too_long: bool = False
    """Whether `data` is only the start of one line that is over the limit."""


def read_head(read: Callable[[int], bytes], name: str, skip_lines: int) -> tuple[bytes, bytes]:
    """The first bytes, and the whole lines among them."""
    data = b""
    while more := read(max(HEAD_BYTES, len(data))):
        data += more
        enough = max(data.count(b"\n"), data.count(b"\r")) >= skip_lines + _HEAD_LINES
        if len(data) >= HEAD_BYTES and (enough or len(data) >= MAX_ROW_BYTES):
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
            if not end:
                raise DataError(f"{name} has no line end in its first {MAX_ROW_BYTES >> 20} MiB.")
            return data, data[:end]
    data += b"" if data.endswith(b"\n") else b"\r" if b"\r" in data and b"\n" not in data else b"\n"
    return data, data


def blocks(
    data: bytes, read: Callable[[int], bytes], syntax: Syntax, line: int, size: int
) -> Iterator[Block]:
    """Blocks of about `size` bytes from `data` and then `read`."""
    ended = False
    wanted = size
    while data or not ended:
        while not ended and len(data) < wanted:
            more = read(wanted - len(data))
            ended = not more
            data += b"\n" if ended and data and not data.endswith(b"\n") else more
        end, regular = syntax.cut(data)
        if not end and not ended and len(data) <= MAX_ROW_BYTES + 1:
            wanted = min(2 * len(data), MAX_ROW_BYTES + 2)
            continue
        if not end:
            # A quote that never closes costs its own line, not the rest of the file.
            end, regular = syntax.end_of_line(data), False
        if end:
            block, data = Block(data[:end], line, regular), data[end:]
            line += syntax.count_lines(block.data)
            yield block
        elif data:
            data = data[:REJECT_TEXT_BYTES]
            yield Block(data, line, too_long=True)
            data, line = _after_this_line(read, syntax, size), line + 1
        wanted = size


def without_first_rows(whole: Iterator[Block], count: int, syntax: Syntax) -> Iterator[Block]:
    for block in whole:
        rows = [] if block.too_long else list(islice(rows_of(block.data, syntax, 0, block.line), count))
        count -= len(rows)
        if not rows:
            yield block
        elif rest := block.data[rows[-1].record.end :]:
            yield Block(rest, block.line + syntax.count_lines(block.data[: -len(rest)]), block.regular)


def without_last_rows(whole: Iterator[Block], count: int, syntax: Syntax) -> Iterator[Block]:
    """Each block waits until enough rows have come after it."""
    held: deque[tuple[Block, int]] = deque()
    for block in whole:
        held.append((block, sum(1 for _ in islice(rows_of(block.data, syntax, 0, block.line), count))))
        while sum(rows for _, rows in islice(held, 1, None)) >= count:
            yield held.popleft()[0]
    if held:
        (block, _), *later = held
        ends = [row.record.end for row in rows_of(block.data, syntax, 0, block.line)]
        if kept := ends[: sum(rows for _, rows in later) - count]:
            yield block._replace(data=block.data[: kept[-1]])


def _after_this_line(read: Callable[[int], bytes], syntax: Syntax, size: int) -> bytes:
    while data := read(size):
        if data.endswith(b"\r"):
            data += read(1)
        if end := syntax.end_of_line(data):
            return data[end:]
    return b""
