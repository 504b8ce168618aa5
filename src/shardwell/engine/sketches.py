"""Merging the shards' statistics in cached groups, so that a refresh pays only for what changed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa

from shardwell.errors import ShardwellError
from shardwell.info.statistics import merge
from shardwell.model.work import Call, Runner, Site
from shardwell.store.files import Files
from shardwell.store.integrity import Expected
from shardwell.store.sketch_groups import FOLDER, groups_of, sketches_of


class SketchLost(ShardwellError):
    """A damaged file of statistics was removed. Planning again builds its shard again."""


def merged_statistics(files: Files, table: pa.Table, runner: Runner) -> bytes | None:
    groups = groups_of(table)
    cached = {f"{FOLDER}/{name}" for name in files.names(FOLDER)} if groups else set()
    calls = (
        Call(
            "statistics",
            f"statistics {number + 1} of {len(groups)}",
            partial(_cache_group, files, path, members),
        )
        for number, (path, members) in enumerate(groups.items())
        if path not in cached
    )
    for _, result in runner.spread(calls):
        if isinstance(result, ShardwellError):
            raise result

    def merge_all(site: Site) -> bytes | None:
        if groups:
            return merge(_group(files, path, members, site) for path, members in groups.items())
        members = sketches_of(table)
        return merge(_read(files, members, site)) if members else None

    return runner.here(Call("statistics", "statistics", merge_all))


def _cache_group(files: Files, path: str, members: Sequence[Expected], site: Site) -> None:
    _group(files, path, members, site)


def _group(files: Files, path: str, members: Sequence[Expected], site: Site) -> bytes:
    site.check()
    with suppress(FileNotFoundError):
        cached = files.read(path)
        if hashlib.sha256(cached[32:]).digest() == cached[:32]:
            return cached[32:]
    merged = merge(_read(files, members, site))
    files.write(path, hashlib.sha256(merged).digest() + merged, durable=False)
    return merged


def _read(files: Files, members: Sequence[Expected], site: Site) -> Iterator[bytes]:
    lost = []
    for member in members:
        site.check()
        try:
            data = files.read(member.path)
        except FileNotFoundError:
            data = b""
        if hashlib.sha256(data).hexdigest() == member.sha256:
            yield data
        else:
            lost.append(member.path)
    if lost:
        files.delete(lost)
        raise SketchLost(f"{files.url(lost[0])} was damaged. Run the command again to rebuild it.")
