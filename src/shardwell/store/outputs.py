"""Files that are named by their shard and their content, so that revisions can share them."""

from __future__ import annotations

import hashlib
from pathlib import Path

from shardwell.model.receipt import OutputFile, OutputKind
from shardwell.store.files import Files
from shardwell.store.receipts import stem

_PLACES = {
    "data": "data/{}.parquet",
    "rejects": "rejects/{}.jsonl",
    "statistics": "receipts/statistics/{}.bin",
}


def place(kind: OutputKind, shard: str, sha256: str, part: int = 0) -> str:
    """`part` keeps two files of one shard apart even when they hold the same rows."""
    return _PLACES[kind].format(f"{stem(shard)}-{f'{part}-' if part else ''}{sha256[:16]}")


def keep_file(files: Files, kind: OutputKind, shard: str, source: Path) -> OutputFile:
    with source.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    output = OutputFile(place(kind, shard, sha256), source.stat().st_size, sha256, kind)
    files.put(source, output.path)
    return output


def keep_sketches(files: Files, shard: str, data: bytes) -> OutputFile:
    sha256 = hashlib.sha256(data).hexdigest()
    output = OutputFile(place("statistics", shard, sha256), len(data), sha256, "statistics")
    # Not flushed: its hash is checked when it is merged, and a damaged one is built again.
    files.write(output.path, data, durable=False)
    return output
