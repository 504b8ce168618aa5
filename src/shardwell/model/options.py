"""The options of a sync: one object from the command line, Python or a flow's parameters to the task."""

from __future__ import annotations

import dataclasses
import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from os import PathLike, fspath
from typing import Any, TypeVar

from shardwell.errors import UsageError
from shardwell.model.secrets import redact

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class SyncOptions:
    store: str | None = None
    mirror: str | None = None
    limit: int | None = None
    match: tuple[str, ...] = ()
    checksums: str | None = None
    max_failed_shards: str | None = None
    max_rejected_rows: str = "0.1%"
    max_connections: int = 8
    filter: tuple[str, ...] = ()
    where: str | None = None
    dedup: bool = False
    columns: tuple[str, ...] = ()
    set: Mapping[str, str] = field(default_factory=dict)
    as_: str | None = None
    audit: int = 10_000
    prune: bool = False
    accept_drift: bool = False
    no_refresh: bool = False
    keep_downloads: bool = False
    workers: int | None = None
    inline: bool = False


_MINIMUM = {"limit": 1, "max_connections": 1, "workers": 1, "audit": 0}


def parse_options(given: Mapping[str, Any]) -> SyncOptions:
    """Check options as people give them: None for the default, one string for a list, a path for text."""
    names = [option.name for option in dataclasses.fields(SyncOptions)]
    values: dict[str, Any] = {}
    for key, value in given.items():
        name = "as_" if key == "as" else key
        if name not in names:
            near = difflib.get_close_matches(name, names, 1)
            hint = f"Did you mean {near[0]}?" if near else f"The options are {', '.join(names)}."
            raise UsageError(f"There is no option {key!r}. {hint}")
        if value is not None:
            values[name] = _parse(name, value)
    return SyncOptions(**values)


def allowance(budget: str, total: int) -> int:
    """How many of `total` a budget such as "3" or "0.1%" allows."""
    return math.floor(Fraction(budget[:-1]) * total / 100) if budget.endswith("%") else int(budget)


def _parse(name: str, value: Any) -> Any:
    flag = "--" + name.rstrip("_").replace("_", "-")
    if name in _MINIMUM:
        if isinstance(value, bool) or not isinstance(value, int) or value < _MINIMUM[name]:
            raise UsageError(f"{flag} takes a whole number of at least {_MINIMUM[name]}, not {value!r}.")
        return value
    if name in ("max_failed_shards", "max_rejected_rows"):
        return _budget(flag, str(value).replace(" ", ""))
    if name == "match":
        return _many(flag, value)
    if name in ("filter", "columns"):
        return tuple(part.strip() for item in _many(flag, value) for part in item.split(",") if part.strip())
    if name == "set":
        return _settings(value)
    if name in ("store", "mirror", "checksums"):
        location = _typed(
            flag, fspath(value) if isinstance(value, PathLike) else value, str, "a path or a URL"
        )
        if not location:
            raise UsageError(f"{flag} is empty. Give a path or a URL, or leave it out.")
        return location
    if name in ("where", "as_"):
        return _typed(flag, value, str, "text")
    return _typed(flag, value, bool, "True or False")


def _typed(flag: str, value: object, kind: type[T], expected: str) -> T:
    if not isinstance(value, kind):
        raise UsageError(redact(f"{flag} takes {expected}, not {value!r}."))
    return value


def _many(flag: str, value: object) -> tuple[str, ...]:
    items = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else (value,)
    return tuple(_typed(flag, item, str, "text or a list of texts") for item in items)


def _budget(flag: str, text: str) -> str:
    try:
        valid = 0 <= Fraction(text[:-1]) <= 100 if text.endswith("%") else int(text) >= 0
    except (ValueError, ZeroDivisionError):
        valid = False
    if not valid:
        raise UsageError(f"{flag} takes a count such as 3 or a percentage such as 0.5%, not {text!r}.")
    return text


def _settings(value: str | Iterable[str] | Mapping[str, Any]) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {str(key): str(item) for key, item in value.items()}
    settings = {}
    for pair in _many("--set", value):
        key, equals, item = pair.partition("=")
        if not equals or not key.strip():
            raise UsageError(f"--set takes KEY=VALUE, not {pair!r}.")
        settings[key.strip()] = item.strip()
    return settings
