"""Checksum files, in the form of TFDS's `checksums.tsv` or of `sha256sum`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

from shardwell.errors import UsageError
from shardwell.model.dataset import Pin, Source
from shardwell.model.secrets import redact

_HASH = r"(?P<sha256>[0-9a-fA-F]{64})"
_GAP = r'[\s,;|"]++'
_FORMS = (
    re.compile(rf"\\?{_HASH}\s+\*?(?P<name>.+)"),
    re.compile(rf'"?(?P<name>.+?){_GAP}(?P<size>\d{{1,19}}){_GAP}{_HASH}({_GAP}.*)?'),
    re.compile(rf"SHA2?-?256 ?\((?P<name>.+)\) ?= ?{_HASH}"),
)
_EXPECTED = (
    "Each line must be `<sha256>  <path>`, as sha256sum writes it, "
    "or `<url> <bytes> <sha256>`, as in TFDS's checksums.tsv."
)
_LONGEST_LINE = 5_000
_LIKE_A_HASH = re.compile(r"[0-9a-fA-F]{20}")


@dataclass(frozen=True)
class Pins:
    entries: Mapping[str, Pin] = field(default_factory=dict)
    """By path: of a URL, without its host."""

    def find(self, source: Source, mirror: str | None) -> Pin | None:
        """The user's pin for a file, or else the built-in one, which says nothing about a mirror."""
        if self.entries:
            path = source.path or _path_of(mirror or "").rpartition("/")[2]
            for key in (path, *map(_path_of, source.urls)):
                if key in self.entries:
                    return self.entries[key]
            if found := self._by_ending.get(path):
                return found
        return source.pin if mirror is None else None

    def as_text(self) -> str:
        """The same pins, without hosts or secrets, in a form that `parse_pins` reads."""
        return "".join(
            f"{pin.sha256}  ./{path}\n" if pin.size is None else f"./{path}\t{pin.size}\t{pin.sha256}\n"
            for path, pin in self.entries.items()
        )

    @cached_property
    def _by_ending(self) -> dict[str, Pin | None]:
        """For entries that were made in a folder above the mirror. An ending that two share is no match."""
        found: dict[str, Pin | None] = {}
        for path, pin in self.entries.items():
            while path := path.partition("/")[2]:
                found[path] = pin if found.get(path, pin) == pin else None
        return found


def parse_pins(lines: list[str], name: str) -> Pins:
    entries: dict[str, Pin] = {}
    for line in lines:
        forms = _FORMS if len(line) <= _LONGEST_LINE else ()
        found = next((match for form in forms if (match := form.fullmatch(line))), None)
        if found is None:
            # A title or a header may stand above the entries, and spreadsheets leave empty rows.
            if not line.strip('\t ,;|"') or (forms and not entries and not _LIKE_A_HASH.search(line)):
                continue
            raise UsageError(f"--checksums {name} has the line {redact(line)[:200]!r}. {_EXPECTED}")
        size = found.groupdict().get("size")
        pin, path = Pin(found["sha256"].lower(), int(size) if size else None), _path_of(found["name"])
        if entries.setdefault(path, pin).sha256 != pin.sha256:
            raise UsageError(f"--checksums {name} gives two different hashes for {path}. Remove one.")
    if not entries:
        raise UsageError(f"--checksums {name} holds no checksums. {_EXPECTED}")
    return Pins(entries)


def _path_of(name: str) -> str:
    url = re.match(r".*?://[^/]*([^?#]*)", name)
    path = unquote(url[1]) if url else re.sub(r"\\+", "/", name)
    return path.removeprefix("./").lstrip("/")
