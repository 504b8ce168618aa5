"""A CSV or plain text file as checked UTF-8. Unlike JSON, these are often saved in a regional encoding."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from shardwell.errors import DataError
from shardwell.formats.archive import START_BYTES, is_archive
from shardwell.formats.compression import decompressed, with_head
from shardwell.formats.encoding import as_utf8, encoding_of, other_encoding_at
from shardwell.model.dataset import Input

_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"PAR1\x15": 'a Parquet file. Set format = "parquet"',
}


class TextFile:
    def __init__(self, stream: BinaryIO, name: str, key: str, settled: bool) -> None:
        self.stream, self.name, self._key = stream, name, key
        self._settled = settled
        """Whether the encoding is certain, so that bytes outside it can only be damage."""

    def check(self, data: bytes, line: int) -> bool:
        """Whether this is valid UTF-8. It is an error if it looks like another encoding instead."""
        if data.isascii():
            return True
        try:
            data.decode()
        except UnicodeDecodeError:
            if not self._settled:
                self._refuse_other_encoding(data, line)
            return False
        self._settled = True
        return True

    def _refuse_other_encoding(self, data: bytes, line: int) -> None:
        if (at := other_encoding_at(data)) is not None:
            line += data.count(b"\n", 0, at)
            raise DataError(
                f"{self.name} is not UTF-8: line {line} has the byte 0x{data[at]:02X}. Set "
                f'{self._key}, such as "cp1252" for Windows in western languages, "cp1251", "shift_jis" or '
                '"gb18030". With "utf-8", such bytes become U+FFFD and their rows count as repaired.'
            )


@contextmanager
def open_text(file: Input, encoding: str | None, key: str) -> Iterator[TextFile]:
    """`key` is where a declaration gives the encoding."""
    with decompressed(file) as stream:
        start = stream.read(START_BYTES)
        refuse_binary(start, file.name)
        settled = encoding is not None or encoding_of(start) != "utf-8"
        yield TextFile(as_utf8(with_head(start, stream), file.name, encoding), file.name, key, settled)


def refuse_binary(start: bytes, name: str) -> None:
    if is_archive(start):
        raise DataError(
            f"{name} is not text but an archive or an Excel workbook. Name an archive's members, "
            'as in "data.zip::*.csv", or save the sheet as CSV.'
        )
    for magic, what in _NOT_TEXT.items():
        if start.startswith(magic):
            raise DataError(f"{name} is not text but {what}.")
