"""Documents that cost a careless filter more than their size: long runs, and repeats of what it looks for."""

from __future__ import annotations

import random
from collections.abc import Iterator

_REPEATED = {
    "equal words": "word ",
    "@ signs": "@",
    "one word": "a",
    "dots": ".",
    "brackets": "[",
    "open citations": "[123456789",
    "curly brackets": "a b {{{{{{{{",
    "newlines": "\n",
    "spaces": " ",
    "equal lines": "One more line.\n",
    "halves of addresses": "a.b@",
    "dotted digits": "1.",
    "spaced digits": "1 ",
    "phone numbers": "555-123-4567, ",
    "hyphenated letters": "a-",
    "starts of phrases": "use coo ",
    "Chinese without spaces": "中文，",
}


def awkward(prose: str) -> Iterator[tuple[str, str]]:
    """Each with its name, and about as long as `prose`."""
    yield "one document", prose
    for name, piece in _REPEATED.items():
        yield name, piece * (len(prose) // len(piece.encode()))
    rng = random.Random(0)
    yield "two words at random", " ".join(rng.choices("ab", k=len(prose) // 2))
    yield "distinct words", " ".join(f"{number:x}" for number in range(len(prose) // 7))
