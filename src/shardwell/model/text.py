"""Numbers and other people's text, made fit to show."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that they cannot drive a terminal. Tabs and newlines stay."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, width: int = 10_000) -> str:
    line = printable(" ".join(text[: width * 2].split()))
    return line if len(line) <= width and len(text) <= width * 2 else line[: width - 1] + "…"


def size(count: float) -> str:
    """Bytes in decimal units."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.95:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} PB"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, names: Sequence[str], otherwise: str) -> str:
    """The nearest of the names, or else all of them after these words."""
    near = difflib.get_close_matches(name.lower()[:200], names, 1)
    return f"Did you mean {near[0]}?" if near else f"{otherwise} {', '.join(names)}."
