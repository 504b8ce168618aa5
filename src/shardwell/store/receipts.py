"""Receipts that no manifest holds yet: the progress that survives a kill."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from functools import partial

import msgspec

from shardwell.model.receipt import Receipt
from shardwell.store.shelf import Shelf
from shardwell.store.threads import in_threads

FOLDER = "receipts/new"

_UNSAFE = re.compile(r"[^A-Za-z0-9_.-]+")


def stem(shard: str) -> str:
    """A safe file name that shows the shard's id, and differs whenever the ids differ."""
    digest = hashlib.sha256(shard.encode()).hexdigest()
    # Spark and Hadoop pass over a file whose name begins with a dot or an underscore.
    return f"{digest[:2]}/{_UNSAFE.sub('_', shard)[-80:].lstrip('._')}-{digest[2:14]}"


def path_of(shard: str) -> str:
    return f"{FOLDER}/{stem(shard).replace('/', '-')}.json"


def save(shelf: Shelf, receipt: Receipt) -> None:
    # Not flushed: a receipt that a power cut tears is ignored, and its shard is built again.
    shelf.files.write(path_of(receipt.shard), msgspec.json.encode(receipt), durable=False)


def load(shelf: Shelf, shard: str) -> Receipt | None:
    return _read(shelf, path_of(shard))


def load_all(shelf: Shelf) -> list[Receipt]:
    paths = [f"{FOLDER}/{name}" for name in shelf.files.names(FOLDER)]
    read = partial(_read, shelf)
    found = map(read, paths) if shelf.files.is_local else in_threads(read, paths, 32)
    return [receipt for receipt in found if receipt]


def discard(shelf: Shelf, shards: Iterable[str]) -> None:
    shelf.files.delete(path_of(shard) for shard in shards)


def _read(shelf: Shelf, path: str) -> Receipt | None:
    try:
        return msgspec.json.decode(shelf.files.read(path), type=Receipt)
    except (FileNotFoundError, ValueError):
        return None
