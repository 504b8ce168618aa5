"""A stream as runs of whole lines, read into one buffer that is used again and again."""

from __future__ import annotations

import contextlib
import io
import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, cast

from shardwell.model.ledger import MAX_ROW_BYTES, REJECT_TEXT_BYTES

BLOCK_BYTES = 4 << 20
PADDING = 128
"""Readable bytes after a block's end, since the kernels load a whole vector at a time."""


@dataclass(frozen=True)
class LineBlock:
    """`buffer[:size]` holds whole lines, each with its line feed, until the next block is asked for."""

    buffer: mmap.mmap
    size: int


@dataclass(frozen=True)
class LongLine:
    """A line over the limit, of which only the start was kept."""

    start: bytes


def blocks(stream: BinaryIO) -> Iterator[LineBlock | LongLine]:
    buffer = _new_buffer()
    source = _LineFeeds(stream, buffer)
    held = 0
    while count := source.read_at(held):
        filled = held + count
        first_end = buffer.find(b"\n", held, filled)
        if (filled if first_end < 0 else first_end) > MAX_ROW_BYTES:
            yield LongLine(buffer[: min(REJECT_TEXT_BYTES, MAX_ROW_BYTES)])
            while first_end < 0 and (filled := source.read_at(0)):
                first_end = buffer.find(b"\n", 0, filled)
            filled -= first_end + 1
            buffer.move(0, first_end + 1, filled)
            held = 0
        size = buffer.rfind(b"\n", held, filled) + 1
        if size:
            yield LineBlock(buffer, size)
            buffer.move(0, size, filled - size)
        held = filled - size
    if held:
        buffer[held] = ord("\n")
        yield LineBlock(buffer, held + 1)


def _new_buffer() -> mmap.mmap:
    # Only the pages that get written to take memory, so there is room for the longest line at no cost.
    buffer = mmap.mmap(-1, MAX_ROW_BYTES + BLOCK_BYTES + PADDING, access=mmap.ACCESS_COPY)
    # Huge pages, where the system has them, but not at the start: a tiny file would pay for clearing one.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        buffer.madvise(mmap.MADV_HUGEPAGE, 1 << 18)
    return buffer


class _LineFeeds:
    """Fills the buffer. In a file whose lines end in a bare carriage return, those become line feeds."""

    def __init__(self, stream: BinaryIO, buffer: mmap.mmap) -> None:
        self._stream, self._buffer = cast(io.BufferedIOBase, stream), buffer
        self._returns: bool | None = None

    def read_at(self, start: int) -> int:
        buffer = self._buffer
        end = start + self._stream.readinto(memoryview(buffer)[start : start + BLOCK_BYTES])
        if self._returns is None:
            if buffer.find(b"\n", start, end) >= 0:
                self._returns = False
            elif buffer.find(b"\r", 0, max(0, end - 1)) >= 0:  # The last byte may be half of a CRLF.
                self._returns = True
                buffer[:start] = buffer[:start].replace(b"\r", b"\n")
        if self._returns:
            buffer[start:end] = buffer[start:end].replace(b"\r", b"\n")
        return end - start
