"""A listing: one entry a line."""

from __future__ import annotations

from shardwell.errors import DataError
from shardwell.formats.encoding import decode

_PADDING = " \t\x0b\x0c\x1a\xa0\u200b\u3000\ufeff"


def parse_listing(data: bytes, name: str) -> list[str]:
    """The distinct entries in order, trimmed and unquoted. Blank lines and `#` comments are left out."""
    if b"\0" in data and "\0" in decode(data, name, "replace"):
        raise DataError(f"The listing {name} is not text. It should hold one entry a line, uncompressed.")
    text = decode(data, f"the listing {name}")
    entries = dict.fromkeys([line.strip(_PADDING) for line in text.split("\n")])
    if '"' in text:
        entries = dict.fromkeys(map(_unquoted, entries))
    return [entry for entry in entries if entry and entry[0] != "#"]


def _unquoted(entry: str) -> str:
    """Spreadsheets and "Copy as path" put double quotes around a whole entry."""
    inner = entry[1:-1]
    return inner.strip(_PADDING) if entry == f'"{inner}"' and '"' not in inner else entry
