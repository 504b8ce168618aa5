"""Which shards' statistics are merged together, and where each group is cached."""

from __future__ import annotations

import hashlib

import pyarrow as pa

from shardwell.store import integrity, manifest
from shardwell.store.integrity import Expected

FOLDER = "receipts/statistics/groups"
_GROUP_FROM = 64
_LARGEST_GROUP = 1024


def sketches_of(table: pa.Table) -> list[Expected]:
    return integrity.expected(manifest.outputs(table, "statistics"))


def groups_of(table: pa.Table) -> dict[str, list[Expected]]:
    """None for a few shards. A group ends at a hash that begins with 00, so one change moves no other group."""
    members = sketches_of(table)
    groups: list[list[Expected]] = [[]]
    for member in members if len(members) > _GROUP_FROM else ():
        groups[-1].append(member)
        if member.sha256.startswith("00") or len(groups[-1]) == _LARGEST_GROUP:
            groups.append([])
    return {_path_of(group): group for group in groups if group}


def _path_of(group: list[Expected]) -> str:
    return (
        f"{FOLDER}/{hashlib.sha256(''.join(member.sha256 for member in group).encode()).hexdigest()[:32]}.bin"
    )
