"""Which of the files in a folder or an archive are the data, and few patterns that name just those."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence

from shardwell.datasets.declared.members import ARCHIVE, matcher

_PACKED = r"(\.(gz|zst|zstd|bz2|xz))?$"
_KINDS = (
    re.compile(rf"\.(jsonl?|ndjson|csv|tsv|parquet|(warc\.)?wet){_PACKED}", re.IGNORECASE),
    re.compile(rf"\.(txt|text|dat|data|tab|psv){_PACKED}", re.IGNORECASE),
    ARCHIVE,
)
_ABOUT_THE_DATA = re.compile(
    r"(^|/)((read_?me|licen[cs]e|copying|notice|citation|changelog|requirements|(md5|sha\d*)sums?)([._-][^/]*)?"
    r"|(dataset_infos?|dataset_dict|dataset-metadata|datapackage|config|state)\.json)$",
    re.IGNORECASE,
)


def data_files(names: Sequence[str], where: str) -> tuple[list[str], list[str]]:
    """The files of the first kind that there is, and a doubt where that leaves out others."""
    names = [name for name in names if not _ABOUT_THE_DATA.search(name)]
    kinds = [found for kind in _KINDS if (found := list(filter(kind.search, names)))]
    kinds = kinds or _by_ending(names)
    if len(kinds) < 2:
        return kinds[0] if kinds else [], []
    others = [name for found in kinds[1:] for name in found]
    more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
    return kinds[0], [f"In {where}, the draft leaves out {others[0]}{more}, as a dataset has one format."]


def _by_ending(names: Sequence[str]) -> list[list[str]]:
    """Corpora come as .md, .tokens, .en and much else. The commonest ending is first."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(_ending(name), []).append(name)
    return sorted(groups.values(), key=len, reverse=True)


def patterns_of(splits: Mapping[str, str], everything: Sequence[str], *, deep: bool) -> dict[str, str]:
    """For each name that has a split, the widest pattern that takes in no file of another split, or of none.

    `everything` has all that a pattern could match. With `deep`, a pattern may cover any subfolders.
    """
    widenings: list[Callable[[str], str]] = [_any_partition, _any_name, _any_number, lambda name: name]
    if deep:
        widenings[:0] = [
            lambda name: f"**/*{_ending(name)}",
            lambda name: f"{name.partition('/')[0]}/**/*{_ending(name)}" if name.count("/") > 1 else "",
        ]
    by_folder: dict[str, list[str]] = {}
    for name in everything:
        by_folder.setdefault(posixpath.dirname(name), []).append(name)
    chosen: dict[str, str] = {}
    for widen in widenings:
        groups: dict[str, list[str]] = {}
        for name in splits:
            if name not in chosen and (pattern := widen(name)):
                groups.setdefault(pattern, []).append(name)
        for pattern, names in groups.items():
            near = by_folder.get(posixpath.dirname(pattern), everything)
            taken = names if pattern == names[0] else list(filter(matcher([pattern]), near))
            if (
                len({splits.get(name) for name in taken}) == 1
                and set(taken) >= set(names)
                and not chosen.keys() & taken
            ):
                chosen |= dict.fromkeys(taken, pattern)
    return {name: chosen[name] for name in splits}


def _ending(name: str) -> str:
    found = next(filter(None, (kind.search(name) for kind in _KINDS)), None)
    return found[0] if found else posixpath.splitext(name)[1]


def _any_partition(name: str) -> str:
    """A new key=value folder is then picked up too. One that names a split stays."""
    folders = re.sub(r"(?<=[^/])=(?!(train|test|val|dev|eval)[a-z]*/)[^/]*(?=/)", "=*", _any_name(name))
    return folders if "=*" in folders else ""


def _any_name(name: str) -> str:
    return posixpath.join(posixpath.dirname(name), f"*{_ending(name)}")


def _any_number(name: str) -> str:
    folder, file = posixpath.split(name)
    stem = file.removesuffix(_ending(name))
    return posixpath.join(folder, re.sub(r"\d{2,}", "*", stem) + _ending(name))
