"""TOML as editors save it, and TOML written back."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from typing import Any

from shardwell.errors import DataError, UsageError
from shardwell.formats import encoding
from shardwell.model.text import one_line

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_ESCAPES = {"\\": "\\\\", "\t": "\\t"}


def decode(data: bytes) -> str:
    """A file's bytes as the text that `parse` takes."""
    try:
        return encoding.decode(data, "the file").lstrip("\ufeff").removesuffix("\x1a")
    except DataError as error:
        raise UsageError(str(error)) from None


def parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UsageError("it is nested too deeply.") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        raise UsageError(f"it is not valid TOML: {error}: {one_line(line, 80)}{_advice(line)}") from None


def _advice(line: str) -> str:
    if re.search("[“”‘’„]", line):
        return '\nReplace the curly quotes with straight ones (").'
    if re.search("[\xa0\u200b\u202f\u3000]", line):
        return "\nThe line holds a no-break or invisible space. Replace it with a plain one."
    if "\\" in line:
        return "\nWrite paths with / or between single quotes, where a backslash is plain text."
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return "\nWrite true and false in lower case."
    if re.search(r"=\s*\[?\s*[^\s\"'\[{]", line):
        return '\nText needs quotes, as in format = "jsonl".'
    return ""


def dump(document: Mapping[str, Any]) -> str:
    """Plain values first, then one level of tables."""
    tables = {key: value for key, value in document.items() if isinstance(value, Mapping)}
    lines = [_pair(key, value) for key, value in document.items() if key not in tables]
    for name, table in tables.items():
        lines += ["", f"[{name}]", *(_pair(key, value) for key, value in table.items())]
    return "\n".join(lines) + "\n"


def _pair(key: str, value: object) -> str:
    name = key if _BARE_KEY.fullmatch(key) else _string(key)
    line = f"{name} = {_value(value)}"
    if isinstance(value, list | tuple) and len(line) > 100:
        return f"{name} = [\n" + "".join(f"    {_value(item)},\n" for item in value) + "]"
    return line


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_value, value)) + "]"
    if not isinstance(value, str):
        return str(value).lower()
    if value == '"':
        return "'\"'"
    if "\n" in value:
        # Real line ends, and below no \", so that hiding a URL's secrets stops where the URL does.
        return '"""\n' + "\n".join(_string(line)[1:-1] for line in value.split("\n")) + '"""'
    return _string(value)


def _string(text: str) -> str:
    def spell(char: str) -> str:
        if char in _ESCAPES or (char.isprintable() and char != '"'):
            return _ESCAPES.get(char, char)
        return f"\\u{ord(char):04x}" if ord(char) < 0x10000 else f"\\U{ord(char):08x}"

    return '"' + "".join(map(spell, text)) + '"'
