"""Text as UTF-8, whichever Unicode encoding it was saved in."""

from __future__ import annotations

import codecs
import io
from typing import Any, BinaryIO

from shardwell.errors import DataError
from shardwell.formats.compression import with_head

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# Without a mark, the zero bytes of the first two ASCII characters tell.
_ZEROS = {
    (False, True, True, True): "utf-32-le",
    (True, True, True, False): "utf-32-be",
    (False, True, False, True): "utf-16-le",
    (True, False, True, False): "utf-16-be",
}


def as_utf8(stream: BinaryIO, name: str) -> BinaryIO:
    """The stream without its byte order mark, and with UTF-16 or UTF-32 turned into UTF-8.

    Other bytes pass unchecked. Closing the result closes `stream`.
    """
    head = stream.read(4)
    mark = next((mark for mark in _MARKS if head.startswith(mark)), b"")
    encoding = _MARKS.get(mark) or _ZEROS.get(tuple(byte == 0 for byte in head), "utf-8")  # type: ignore[arg-type]
    body = with_head(head[len(mark) :], stream)
    return body if encoding == "utf-8" else io.BufferedReader(_Transcoded(body, encoding, name))


class _Transcoded(io.RawIOBase):
    def __init__(self, source: BinaryIO, encoding: str, name: str) -> None:
        self._source, self._encoding, self._name = source, encoding, name
        # A lone surrogate goes through as invalid UTF-8, which the parser repairs and counts.
        self._decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
        self._ready = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._ready.readinto(buffer)):
            data = self._source.read(1 << 18)
            try:
                text = self._decoder.decode(data, final=not data)
            except UnicodeDecodeError as error:
                raise DataError(
                    f"{self._name} starts as {self._encoding.upper()} text but is not: {error.reason}."
                ) from None
            if not data and not text:
                break
            self._ready = io.BytesIO(text.encode(errors="surrogatepass"))
        return count

    def close(self) -> None:
        self._source.close()
        super().close()
