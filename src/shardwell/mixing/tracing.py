"""From the pieces of a sample to their documents, and from those to upstream's files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwell.errors import ShardwellError
from shardwell.mixing.shuffle import Pieces
from shardwell.reading.origins import dataset_of, row_number, shard_id
from shardwell.reading.refs import find_history
from shardwell.reading.token_parts import TokenParts
from shardwell.store import manifest
from shardwell.store.threads import in_threads

_Document = tuple[int, int]
"""A part's number, and a row in it."""

_THREADS = 8


class Tracer:
    """It needs only the tokenised revision, so it works when all that this was made from is gone."""

    def __init__(self, parts: TokenParts) -> None:
        self._parts = parts
        self._shelf, self._commit = parts.revision._shelf, parts.revision._commit

    def documents(self, samples: Sequence[Pieces], text: bool) -> list[list[dict[str, Any]]]:
        pieces = [list(zip(*(column.tolist() for column in sample), strict=True)) for sample in samples]
        wanted = sorted({(part, row) for sample in pieces for part, row, _, _ in sample})
        parts, rows = np.array(wanted).T
        begins, ends = self._parts.starts(parts, rows, np.full(len(wanted), 2)).reshape(-1, 2).T
        origins = self._origins(wanted)
        upstream = self._upstream(origins)
        ids = np.split(self._parts.ids(parts, begins, ends), np.cumsum(ends - begins)[:-1]) if text else []
        texts = [self._parts.text(one[:-1]) for one in ids]
        numbers = {document: number for number, document in enumerate(wanted)}

        def traced(sample: Iterable[tuple[int, int, int, int]]) -> list[dict[str, Any]]:
            found, at = [], 0
            for part, row, start, stop in sample:
                number, count = numbers[part, row], stop - start
                offset = start - int(begins[number])
                entry = {"ref": self._parts.revision.ref, "origin": origins[number], "start": at}
                entry |= {"stop": at + count, "offset": offset, "tokens": int(ends[number] - begins[number])}
                entry |= upstream[number]
                if text:
                    excerpt = self._parts.text(ids[number][offset : offset + count])
                    entry |= {"excerpt": excerpt, "text": texts[number]}
                found.append(entry)
                at += count
            return found

        return list(map(traced, pieces))

    def _origins(self, wanted: Sequence[_Document]) -> list[str]:
        by_part = [(part, [row for _, row in own]) for part, own in groupby(wanted, lambda one: one[0])]
        found = in_threads(lambda asked: self._parts.origins_at(*asked), by_part, _THREADS)
        return [origin for own in found for origin in own]

    def _upstream(self, origins: Sequence[str]) -> list[dict[str, Any]]:
        shards = list(map(shard_id, origins))
        receipts = self._receipts.filter(
            pc.is_in(self._receipts["shard"], pa.array(shards, pa.string()))
        ).to_pylist()
        # A shard's first file has its documents. Any others add columns to them.
        files = {one["shard"]: one["inputs"][0] for one in receipts if one["inputs"]}
        return [
            {
                "dataset": self._revisions.get(dataset := dataset_of(origin), dataset),
                "file": files.get(shard, {}).get("url"),
                "sha256": files.get(shard, {}).get("sha256"),
                "row": row if (row := row_number(origin)) >= 0 else None,
            }
            for origin, shard in zip(origins, shards, strict=True)
        ]

    @cached_property
    def _receipts(self) -> pa.Table:
        return manifest.load(self._shelf, self._commit, ["shard", "inputs"])

    @cached_property
    def _revisions(self) -> dict[str, str]:
        """By name, the revisions that the rows came through. A commit outlives `gc`, but not `remove`."""
        found: dict[str, str] = {}
        commit = self._commit
        with suppress(ShardwellError):
            while commit.made_from and (name := commit.made_from[0].partition("@")[0]) not in found:
                found[name] = commit.made_from[0]
                shelf, numbers, _ = find_history(found[name], self._shelf.store)
                commit = shelf.commit(numbers[-1])
        return found
