"""The rows that a recipe dropped: a fixed sample for each rule, and the rule for any one of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardwell.errors import StoreError
from shardwell.model.batch import KEPT
from shardwell.model.columns import text_column
from shardwell.model.commit import Commit
from shardwell.model.digests import sha256_of
from shardwell.model.step import ORIGIN
from shardwell.store import manifest
from shardwell.store.shelf import Shelf

RULE = "_rule"
SAMPLE_ROWS = 20
INDEX = pa.schema([pa.field(RULE, pa.string()), text_column(ORIGIN), text_column(KEPT)])
"""Of the files of the kind "dropped", which have a row for each row dropped."""
SAMPLES = pa.schema([pa.field(RULE, pa.string()), text_column("row")])
"""Of the files of the kind "samples". The row is JSON, since each step sees other columns."""


def sampled_rows(
    shelf: Shelf, commit: Commit, rules: Sequence[str], most: int = SAMPLE_ROWS
) -> Iterator[dict[str, Any]]:
    """Rule by rule, from shards that are spread evenly over those in which the rule dropped any."""
    table = manifest.load(shelf, commit, ["shard", "outputs", "dropped"])
    files = _files(table, "samples")
    counts = dict(zip(table["shard"].to_pylist(), table["dropped"].to_pylist(), strict=True))
    shards: dict[str, list[str]] = {rule: [] for rule in rules}
    for shard in files:
        for rule in shards.keys() & msgspec.json.decode(counts[shard]).keys():
            shards[rule].append(shard)

    @lru_cache(2 * SAMPLE_ROWS)
    def samples_of(shard: str) -> pa.Table:
        return pa.concat_tables(_read(shelf, *file) for file in files[shard])

    for rule, having in shards.items():
        count = min(len(having), SAMPLE_ROWS)
        parts = [samples_of(having[at * len(having) // count]) for at in range(count)]
        lines = [part["row"].filter(pc.equal(part[RULE], rule)) for part in parts]
        turns = [
            (place, line)
            for turn in zip_longest(*lines)
            for place, line in enumerate(turn)
            if line is not None
        ]
        for _, line in sorted(turns[:most], key=lambda turn: turn[0]):
            row = msgspec.json.decode(line.as_py())
            yield {RULE: rule, ORIGIN: row.pop(ORIGIN)} | ({KEPT: row.pop(KEPT)} if KEPT in row else {}) | row


def dropped_index(shelf: Shelf, commit: Commit, shards: set[str] | None = None) -> Iterator[pa.RecordBatch]:
    """`_rule`, `_origin` and `_kept` of every dropped row that may be shown."""
    for shard, files in _files(manifest.load(shelf, commit, ["shard", "outputs"]), "dropped").items():
        for file in files if shards is None or shard in shards else ():
            yield from _read(shelf, *file).to_batches()


def _files(table: pa.Table, kind: str) -> dict[str, list[tuple[str, str]]]:
    outputs, found = manifest.outputs(table, kind), dict[str, list[tuple[str, str]]]()
    for shard, path, sha256 in zip(
        *(outputs[n].to_pylist() for n in ("shard", "path", "sha256")), strict=True
    ):
        found.setdefault(shard, []).append((path, sha256))
    return found


def _read(shelf: Shelf, path: str, sha256: str) -> pa.Table:
    data = shelf.files.read_if_there(path)
    if data is None or sha256_of(data) != sha256:
        raise StoreError(
            f"{shelf.files.url(path)} is missing or damaged. `shardwell refresh {shelf}` builds it again."
        )
    return pq.ParquetFile(pa.BufferReader(data)).read()
