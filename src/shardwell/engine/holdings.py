"""What the store already holds for a job: the newest revision, and the receipts newer than it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from shardwell.model.commit import Commit
from shardwell.model.receipt import Receipt
from shardwell.store import manifest, receipts
from shardwell.store.shelf import Shelf


@dataclass(frozen=True)
class StoredReceipts:
    latest: Commit | None
    published: pa.Table
    """The newest revision's manifest."""
    pending: tuple[str, ...]
    """The shards that have a receipt outside any manifest."""
    known: pa.Table
    """Each shard's newest receipt with the right fingerprint, published or not."""


def load_receipts(shelf: Shelf, fingerprint: str) -> StoredReceipts:
    # In this order, a receipt that another run publishes meanwhile is in at least one of the two.
    pending = receipts.load_all(shelf)
    latest, published = newest_manifest(shelf)
    current = published
    if not pc.all(pc.equal(published["fingerprint"], fingerprint), min_count=0).as_py():
        current = published.filter(pc.equal(published["fingerprint"], fingerprint))
    fresh = manifest.to_table([receipt for receipt in pending if receipt.fingerprint == fingerprint])
    before = current["created"].take(pc.index_in(fresh["shard"], current["shard"]))
    fresh = fresh.filter(pc.fill_null(pc.greater(fresh["created"], before), True))
    return StoredReceipts(
        latest, published, tuple(receipt.shard for receipt in pending), overlay(current, fresh)
    )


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


def receipts_of(table: pa.Table, shards: Sequence[str]) -> dict[str, Receipt]:
    """Those of the shards that the table has."""
    if not shards or not table.num_rows:
        return {}
    found = table.filter(pc.is_in(table["shard"], ids(shards)))
    return {receipt.shard: receipt for receipt in manifest.to_receipts(found)}
