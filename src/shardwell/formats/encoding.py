"""From bytes to text. Parsers work on UTF-8, so every other encoding is turned into that.

An encoded surrogate becomes one U+FFFD here, and three in JSON Lines and Parquet. Stores hold rows of both
kinds, which a repair must give again.
"""

from __future__ import annotations

import codecs
import io
import json
import re
from typing import Any, BinaryIO

from shardwell.errors import CorruptFile, DataError
from shardwell.formats.compression import with_head

_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_REGIONAL = ["cp1252", "cp1251", "cp932", "gb18030", "cp949", "cp950", "cp1253", "cp1255", "cp1256"]
# An encoded surrogate, or a 0xFF or 0xFE by itself, is a sign of damage and not of another encoding.
_DAMAGE = re.compile("\udced[\udca0-\udcbf][\udc80-\udcbf]|[\udcfe\udcff]")
_STRAY = re.compile("[\udc80-\udcff]")
_AS_DAMAGE = "shardwell.damage"


def _as_damage(error: UnicodeError) -> tuple[str, int]:
    """What cannot be decoded goes on as the byte 0xFF, to be repaired and counted with its row."""
    if not isinstance(error, UnicodeDecodeError) or error.reason == "truncated data":
        raise error
    return "\udcff", error.end


codecs.register_error(_AS_DAMAGE, _as_damage)


def encoding_of(start: bytes, declared: str | None = None) -> str:
    """A byte-order mark wins over `declared`, since one setting covers files from many hands."""
    found = json.detect_encoding(start[:4])
    named = codecs.lookup(declared or "utf-8").name
    return found if found in _MARKED or named in ("utf-8", *_MARKED) else named


def as_utf8(stream: BinaryIO, name: str, declared: str | None = None) -> BinaryIO:
    """The stream as UTF-8 without a byte-order mark. UTF-8 passes unchecked. Closing it closes `stream`."""
    start = stream.read(4)
    encoding = encoding_of(start, declared)
    if encoding.startswith("utf-8"):
        return with_head(start.removeprefix(codecs.BOM_UTF8), stream)
    text = io.TextIOWrapper(with_head(start, stream), encoding, _AS_DAMAGE, newline="")
    return io.BufferedReader(_Transcoded(text, name))


def decode(data: bytes, name: str, errors: str = "strict") -> str:
    """A small file whole, with line feeds for its line ends."""
    utf8 = as_utf8(io.BytesIO(data), name).read()
    try:
        return re.sub(r"\r*\n|\r", "\n", utf8.decode(errors=errors))
    except UnicodeDecodeError as error:
        line = len(utf8[: error.start + 1].splitlines())
        raise DataError(f"Line {line} of {name} is not UTF-8. Save it as UTF-8.") from None


def repaired(data: bytes) -> tuple[str, bool]:
    """The text with U+FFFD for what is not UTF-8, and whether there was any."""
    try:
        return data.decode(), False
    except UnicodeDecodeError:
        return re.sub(rb"\xed[\xa0-\xbf][\x80-\xbf]", b"\xff", data).decode(errors="replace"), True


def other_encoding_at(data: bytes) -> int | None:
    """The first byte outside UTF-8, if such bytes outnumber the non-ASCII characters that are in it."""
    text = _DAMAGE.sub(lambda found: "?" * len(found[0]), data.decode(errors="surrogateescape"))
    stray = len(text) - len(text.encode(errors="ignore").decode())
    valid = len(text) - len(text.encode("ascii", "ignore")) - stray
    first = _STRAY.search(text)
    return len(text[: first.start()].encode()) if first and stray > valid else None


def suggest_encoding(data: bytes) -> str:
    """For a draft to name. A few accents fit many code pages equally well, and are then Western."""
    from charset_normalizer import from_bytes

    lines = b"\n".join(line for line in data.splitlines() if not line.isascii())
    matches = from_bytes(lines, cp_isolation=_REGIONAL)
    western = any("cp1252" in match.could_be_from_charset and match.chaos < 0.1 for match in matches)
    return matches[0].encoding if matches and not western else "cp1252"


def is_encoding(name: str | None) -> bool:
    try:
        # Unlike a look-up alone, encoding a string refuses codecs such as "hex" and "zlib".
        "a".encode(codecs.lookup("utf-8" if name is None else name).name)
    except (LookupError, ValueError):
        return False
    return True


class _Transcoded(io.RawIOBase):
    def __init__(self, text: io.TextIOWrapper, name: str) -> None:
        self._text, self._name = text, name
        self._ready = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._ready.readinto(buffer):
            return count
        try:
            self._ready = io.BytesIO(self._text.read(1 << 18).encode(errors="surrogateescape"))
        except UnicodeError:
            raise CorruptFile(
                f"{self._name} starts as {self._text.encoding.upper()} text but is not: it is cut, or mixed."
            ) from None
        return self._ready.readinto(buffer)

    def close(self) -> None:
        self._text.close()
        super().close()
