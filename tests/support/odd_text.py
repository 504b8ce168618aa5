"""Seeded documents made of whatever the text steps treat specially."""

import random

from shardwell.text.characters import MARKS, QUOTES
from shardwell.text.word_lists import ABBREVIATIONS, UNITS

PROSE = "the of and to with have that be cat river Window quickly Extraordinarily US a I".split()  # noqa: SIM905
OTHER_SCRIPTS = "слово Москва كتاب كَتَبَ café e\u0301te\u0301 किताब 中文 ΟΔΟΣ ǅ 𠀀 𝐀 ª ١٢ ² Ⅳ Ⓐ".split()  # noqa: SIM905
SPACES = [*"\t\r\v\f\x1c\x1f\x85\xa0\u2028\u2029\u3000", "\r\n", "\n\n", "\n\n\n", " \n", "\n ", "  "]
SIGNS = [
    *MARKS,
    *QUOTES,
    *"...---+*^/~=%$€§@|\\•–—©😀\0\x7f\u200b\ufeff\U0010ffff",
    "...",
    "--",
    "://",
    ".org",
]
SIGNS += ["http://", "a.org", "a.org:80", ".рф", "@a.de"]
ENDINGS = ["'s", "’s", "n't", "'ll", "’ve", "'t", "7", "10", *UNITS[::4], *ABBREVIATIONS[::5], "b."]
PHRASES = [
    *("[1]", "[]", "[١]", "[12", "[edit]", "[Edit]", "[citation needed]", "lorem ipsum", "Lorem IP[2]SUM"),
    *("JavaScript", "terms of use", "Privacy Policy", "coo\u212aie policy", "uses cookies", "use of cookies"),
    *("use cookies", "use\0cookies", "a" * 70, "é" * 25),
]


def odd_documents(seed, count):
    rng = random.Random(seed)
    return [None, "", " ", "\n", *(_document(rng) for _ in range(count))]


def _document(rng):
    if rng.random() < 0.03:
        return rng.choice([None, ""])
    groups = [PROSE, OTHER_SCRIPTS, SPACES, SIGNS, ENDINGS, PHRASES, [" "], [". ", ", ", ".\n", "\n", "\n- "]]
    weights = [1, *(rng.random() ** 4 * scale for scale in (1, 0.3, 1, 0.5, 0.1, 1, 0.6))]
    spaced, parts = rng.random() ** 0.5, []
    for _ in range(int(rng.expovariate(1 / 60))):
        if parts and rng.random() < 0.03:
            start = rng.randrange(len(parts))
            parts += parts[start : start + rng.randint(1, 20)]
        group = rng.choices(groups, weights)[0]
        parts.append(" " * (group is PROSE and rng.random() < spaced) + rng.choice(group))
    return "".join(parts)
