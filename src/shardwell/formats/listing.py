"""A listing: one entry a line."""

from __future__ import annotations

import io

from shardwell.errors import DataError
from shardwell.formats.encoding import as_utf8

_PADDING = " \t\x0b\x0c\x1a\xa0\u200b\u3000\ufeff"


def parse_listing(data: bytes, name: str) -> list[str]:
    """The distinct entries in order, trimmed and unquoted. Blank lines and `#` comments are left out."""
    body = as_utf8(io.BytesIO(data), name).read().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in body:
        raise DataError(f"The listing {name} is not text. It should hold one entry a line, uncompressed.")
    try:
        text = body.decode()
    except UnicodeDecodeError as error:
        line = body.count(b"\n", 0, error.start) + 1
        raise DataError(f"Line {line} of the listing {name} is not UTF-8. Save it as UTF-8.") from None
    entries = dict.fromkeys([line.strip(_PADDING) for line in text.split("\n")])
    if '"' in text:
        entries = dict.fromkeys(map(_unquoted, entries))
    return [entry for entry in entries if entry and entry[0] != "#"]


def _unquoted(entry: str) -> str:
    """Spreadsheets and "Copy as path" put double quotes around a whole entry."""
    inner = entry[1:-1]
    return inner.strip(_PADDING) if entry == f'"{inner}"' and '"' not in inner else entry
