"""Bytes that are not a file of their own, in the shapes that readers take."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from shardwell.errors import DataError


@dataclass(frozen=True)
class Piece:
    """An `Input` that no download is behind: a local file, its start, or a member of an archive."""

    name: str
    open: Callable[[], BinaryIO]
    path: Callable[[], Path]

    def exists(self) -> bool:
        return True


def on_disk(name: str, path: Path) -> Piece:
    return Piece(name, lambda: path.open("rb"), lambda: path)


def streamed(name: str, stream: BinaryIO) -> Piece:
    def no_path() -> Path:
        raise DataError(f"{name} is inside an archive, so it can only be read front to back.")

    return Piece(name, lambda: stream, no_path)


def joined(chunks: Iterator[bytes]) -> BinaryIO:
    return io.BufferedReader(_Chunks(chunks))


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._ready = filter(None, chunks), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._ready.readinto(buffer):
            return count
        self._ready = io.BytesIO(next(self._chunks, b""))
        return self._ready.readinto(buffer)
