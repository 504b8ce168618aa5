"""The files inside a tar or zip archive, as streams. No name in an archive ever becomes a path on disk."""

from __future__ import annotations

import io
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, BinaryIO, cast

from shardwell.errors import CorruptFile, DataError
from shardwell.formats.compression import decompressed, with_head
from shardwell.model.text import one_line

if TYPE_CHECKING:
    from pathlib import Path

    from shardwell.model.dataset import Input

_ZIP = b"PK\x03\x04"
_UNSAFE = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.($|[/\\])")


@dataclass(frozen=True)
class Member:
    name: str
    stream: BinaryIO
    """Decompressed, and valid until the next member is asked for."""
    is_whole_file: bool = False
    """The file was no archive, and this is all of it."""


def members(file: Input) -> Iterator[Member]:
    """In the archive's order. A tar streams, so the first member comes while the rest still downloads.

    Raises `DataError` at a link, a device or a name that leads outside, and `CorruptFile` at damage.
    """
    with decompressed(file) as stream:
        head = stream.read(tarfile.BLOCKSIZE)
        whole = with_head(head, stream)
        if head.startswith(_ZIP):
            entries = _zip_entries(file)
        elif head[257:262] == b"ustar":
            entries = _tar_entries(whole, file.name)
        else:
            yield Member(file.name, whole, is_whole_file=True)
            return
        with _damage(file.name):
            for name, entry in entries:
                yield Member(name, decompressed(_Entry(name, entry, file.name)))


def _tar_entries(stream: BinaryIO, archive: str) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(fileobj=cast(BinaryIO, _Forward(stream)), mode="r:", tarinfo=_StrictHeader) as tar:
        while entry := tar.next():
            _check(entry.name, entry.isfile() or entry.isdir(), archive)
            if entry.isfile():
                yield entry.name, cast(IO[bytes], tar.extractfile(entry))
    # A compressed stream's checksum is at its very end.
    while stream.read(1 << 20):
        pass


def _zip_entries(file: Input) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(file.path()) as archive:
        for entry in archive.infolist():
            _check(entry.filename, not stat.S_ISLNK(entry.external_attr >> 16), file.name)
            if entry.is_dir():
                continue
            try:
                stream = archive.open(entry)
            except RuntimeError as error:  # A password, or a method that Python lacks.
                raise DataError(
                    f"{file.name} cannot be unpacked: {one_line(str(error))}. Unpack it first."
                ) from None
            with stream:
                yield entry.filename, stream


def _check(name: str, is_plain: bool, archive: str) -> None:
    if _UNSAFE.search(name) or not is_plain:
        why = "leads outside the archive" if is_plain else "is a link or a device"
        raise DataError(f"{archive} is refused: its member {one_line(name, 200)!r} {why}.")


@contextmanager
def _damage(archive: str) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise CorruptFile(f"{archive} is a truncated or damaged archive: {one_line(str(error))}.") from None


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a cut or damaged header for the archive's end, which would lose members in silence."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from None


class _Forward:
    """A stream that seeks by skipping. tarfile's own stream mode copies every byte several times."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._at = stream, 0

    def tell(self) -> int:
        return self._at

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._at += len(data)
        return data

    def seek(self, position: int) -> None:
        if position < self._at:
            raise tarfile.ReadError("a header points backwards")
        while self._at < position and self.read(min(position - self._at, 1 << 20)):
            pass

    def seekable(self) -> bool:
        return False


class _Entry(io.RawIOBase):
    """A member as an `Input`, since it may be compressed in turn."""

    def __init__(self, name: str, stream: IO[bytes], archive: str) -> None:
        self.name, self._stream, self._archive = name, stream, archive

    def exists(self) -> bool:
        return True

    def open(self) -> BinaryIO:
        return io.BufferedReader(self)

    def path(self) -> Path:
        raise DataError(f"{self.name} is inside {self._archive}, so it can only be read front to back.")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _damage(self._archive):
            data = self._stream.read(min(len(buffer), 1 << 20))
        buffer[: len(data)] = data
        return len(data)
