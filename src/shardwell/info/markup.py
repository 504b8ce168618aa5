"""Markdown in which other people's text stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from shardwell.model.text import markdown, one_line, printable

_PLAIN = re.compile(r"[\w./@+=, -]+")
_HARMLESS = re.compile(r"&#4[01];|&#58;(?= |\d)|&#64;(?=\d+$)|(?<=[^\W_])&#(95|43);(?=[^\W_])")
"""Parentheses; a colon before a space or a digit; the @ of a revision; _ and + inside a word."""
_SHAPE = re.compile(r"&#91;([\d, ]+)&#93;$")
_WEB = re.compile(r"https?://[^\s\x00-\x1f]+")


def inline(text: str) -> str:
    """As `markdown`, but marks that mean nothing where they stand stay readable in the source too."""
    readable = _SHAPE.sub(r"[\1]", markdown(text))
    return _HARMLESS.sub(lambda found: chr(int(found[0][2:-1])), readable)


def code(text: str) -> str:
    return f"`{text}`" if _PLAIN.fullmatch(text) else inline(text)


def paragraphs(text: str) -> list[str]:
    # A leading dash, rule or number would start a list or a heading.
    lines = (inline(part) for part in re.split(r"\n\s*\n", text) if part.strip())
    return [re.sub(r"^(\d*)([-=.)])", lambda found: f"{found[1]}&#{ord(found[2])};", line) for line in lines]


def block(text: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text.strip())}\n{fence}"


def link(url: str) -> str:
    return f"<{web_address(url)}>" if web_address(url) else inline(url)


def web_address(url: str) -> str:
    """What may be linked to: "" unless it is HTTP."""
    return quote(url, safe=":/?#=&%+@,;~", errors="replace") if _WEB.fullmatch(url) else ""


def table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> str:
    """Cells are escaped here. A column of integers, or one named in `right`, is set to the right."""
    body = list(rows)
    aligned = [at in right or any(type(row[at]) is int for row in body) for at in range(len(header))]
    lines = [header, ["---:" if it else "---" for it in aligned], *(map(_cell, row) for row in body)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: object) -> str:
    return f"{value:,}" if type(value) is int else inline(one_line(str(value), 300))
