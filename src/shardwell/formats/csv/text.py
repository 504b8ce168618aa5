"""A CSV file's bytes as UTF-8. Unlike JSON, CSV is often saved in a regional encoding."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from shardwell.errors import DataError
from shardwell.formats.compression import decompressed, with_head
from shardwell.formats.csv.blocks import MAX_RECORD_BYTES
from shardwell.formats.encoding import as_utf8
from shardwell.model.dataset import Input

HEAD_BYTES = 1 << 20
_HEAD_LINES = 3
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"PAR1\x15": 'a Parquet file. Set format = "parquet"',
}
_UNICODE_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# An encoded surrogate, or a 0xFF or 0xFE by itself, is a sign of damage and not of another encoding.
_DAMAGE = re.compile("\udced[\udca0-\udcbf][\udc80-\udcbf]|[\udcfe\udcff]")
_STRAY = re.compile("[\udc80-\udcff]")
_UNDECODABLE = "shardwell.undecodable"
codecs.register_error(_UNDECODABLE, lambda error: ("\ud800", error.end))


class Text:
    def __init__(
        self, stream: BinaryIO, name: str, decoder: codecs.IncrementalDecoder | None, settled: bool
    ) -> None:
        self._stream, self._name, self._decoder = stream, name, decoder
        self._settled = settled
        """Whether the encoding is certain, so that bytes outside it can only be damage."""

    def read(self, size: int) -> bytes:
        """About `size` bytes, and none only at the end."""
        if self._decoder is None:
            return self._stream.read(size)
        while True:
            data = self._stream.read(size)
            # What cannot be decoded goes on as invalid UTF-8, to be repaired and counted with its row.
            text = self._decoder.decode(data, final=not data)
            if text or not data:
                return text.encode(errors="surrogatepass")

    def head(self, skip_lines: int) -> tuple[bytes, bytes]:
        """The first bytes, and the whole lines among them."""
        data = b""
        while more := self.read(max(HEAD_BYTES, len(data))):
            data += more
            enough = max(data.count(b"\n"), data.count(b"\r")) >= skip_lines + _HEAD_LINES
            if len(data) >= HEAD_BYTES and (enough or len(data) >= MAX_RECORD_BYTES):
                end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
                if not end:
                    raise DataError(
                        f"{self._name} has no line end in its first {MAX_RECORD_BYTES >> 20} MiB."
                    )
                return data, data[:end]
        data += b"" if data.endswith(b"\n") else b"\r" if b"\r" in data and b"\n" not in data else b"\n"
        return data, data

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
                f"{self._name} is not UTF-8: line {line} has the byte 0x{data[at]:02X}. Set "
                'csv.encoding, such as "cp1252" for Excel in western languages, "cp1251", "shift_jis" or '
                '"gb18030". With "utf-8", such bytes become U+FFFD and their rows count as repaired.'
            )


@contextmanager
def opened(file: Input, encoding: str | None) -> Iterator[Text]:
    """A byte-order mark wins over `encoding`, since one setting covers files from many hands."""
    with decompressed(file) as stream:
        start = stream.read(5)
        refuse_binary(start, file.name)
        whole = with_head(start, stream)
        marked = start.startswith(_UNICODE_MARKS)
        codec = codecs.lookup(encoding or "utf-8").name
        if marked or codec in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
            yield Text(as_utf8(whole, file.name), file.name, None, marked or encoding is not None)
        else:
            yield Text(whole, file.name, codecs.getincrementaldecoder(codec)(_UNDECODABLE), True)


def refuse_binary(start: bytes, name: str) -> None:
    for magic, what in _NOT_TEXT.items():
        if start.startswith(magic):
            raise DataError(f"{name} is not CSV but {what}.")


def other_encoding_at(data: bytes) -> int | None:
    """The first byte outside UTF-8, if such bytes outnumber the non-ASCII characters that are in it."""
    text = _DAMAGE.sub(lambda found: "?" * len(found[0]), data.decode(errors="surrogateescape"))
    stray = len(text) - len(text.encode(errors="ignore").decode())
    valid = len(text) - len(text.encode("ascii", "ignore")) - stray
    first = _STRAY.search(text)
    return len(text[: first.start()].encode()) if first and stray > valid else None


def repaired(data: bytes) -> tuple[str, bool]:
    """The text with U+FFFD for what is not UTF-8, and whether there was any."""
    try:
        return data.decode(), False
    except UnicodeDecodeError:
        return re.sub(rb"\xed[\xa0-\xbf][\x80-\xbf]", b"\xff", data).decode(errors="replace"), True
