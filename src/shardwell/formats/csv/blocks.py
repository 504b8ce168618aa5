"""Cutting a stream into blocks of whole records."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from shardwell.formats.csv.syntax import Syntax
from shardwell.model.ledger import REJECT_TEXT_BYTES

MAX_RECORD_BYTES = 128 << 20


class Block(NamedTuple):
    data: bytes
    """Ends with a line end."""
    line: int
    """The number of its first line."""
    regular: bool = False
    """Whether it is free of padding, escapes and odd quotes."""
    too_long: bool = False
    """Whether `data` is only the start of one line that is over the limit."""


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
        if not end and not ended and len(data) <= MAX_RECORD_BYTES + 1:
            wanted = min(2 * len(data), MAX_RECORD_BYTES + 2)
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


def _after_this_line(read: Callable[[int], bytes], syntax: Syntax, size: int) -> bytes:
    while data := read(size):
        if data.endswith(b"\r"):
            data += read(1)
        if end := syntax.end_of_line(data):
            return data[end:]
    return b""
