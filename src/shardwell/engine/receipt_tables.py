"""What the store already holds for a job: the newest revision, and the receipts newer than it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from shardwell.model.commit import Commit
from shardwell.model.receipt import Receipt
from shardwell.store import manifest
from shardwell.store.receipts import ReceiptFolder
from shardwell.store.shelf import Shelf

Keys = str | Mapping[str, str]
"""What receipts must carry to stand: all the same, or each its own, by name."""


@dataclass(frozen=True)
class StoredReceipts:
    latest: Commit | None
    published: pa.Table
    """The newest revision's manifest."""
    pending: pa.Table
    """The receipts with the right key that no manifest holds."""
    known: pa.Table
    """Each name's receipt with the right key: the pending one, or else the published one."""


def load_receipts(shelf: Shelf, folder: ReceiptFolder, keys: Keys) -> StoredReceipts:
    # In this order, a receipt that another run publishes meanwhile is in at least one of the two.
    pending = with_keys(manifest.to_table(folder.load()), keys)
    latest, published = newest_manifest(shelf)
    return StoredReceipts(latest, published, pending, overlay(with_keys(published, keys), pending))


def with_keys(table: pa.Table, keys: Keys) -> pa.Table:
    wanted = (
        keys if isinstance(keys, str) else ids([keys.get(name, "") for name in table["shard"].to_pylist()])
    )
    right = pc.equal(table["fingerprint"], wanted)
    return table if pc.all(right, min_count=0).as_py() else table.filter(right)


def naming(table: pa.Table, paths: Collection[str]) -> set[str]:
    """The receipts that have one of these files."""
    if not paths:
        return set()
    outputs = manifest.files(table)
    return set(outputs["shard"].filter(pc.is_in(outputs["path"], ids(paths))).to_pylist())


def in_order(table: pa.Table, names: Collection[str]) -> pa.Table:
    """Those of the names that the table has."""
    return manifest.take(table, pc.index_in(ids(names), table["shard"]).drop_null())


def newest_manifest(shelf: Shelf) -> tuple[Commit | None, pa.Table]:
    """With both copies lost it is empty, so that every shard is built again."""
    latest = shelf.latest()
    try:
        return latest, manifest.load(shelf, latest)
    except manifest.Damaged:
        return latest, manifest.load(shelf, None)


def overlay(table: pa.Table, newer: pa.Table) -> pa.Table:
    return pa.concat_tables([without(table, newer["shard"]), newer]) if newer.num_rows else table


def without(table: pa.Table, shards: pa.Array | pa.ChunkedArray) -> pa.Table:
    return table.filter(pc.invert(pc.is_in(table["shard"], shards))) if len(shards) else table


def ids(shards: Collection[str]) -> pa.Array:
    return pa.array(list(shards), pa.string())


def receipts_by_shard(table: pa.Table, shards: Sequence[str]) -> dict[str, Receipt]:
    """Those of the shards that the table has."""
    if not shards or not table.num_rows:
        return {}
    found = table.filter(pc.is_in(table["shard"], ids(shards)))
    return {receipt.shard: receipt for receipt in manifest.to_receipts(found)}
