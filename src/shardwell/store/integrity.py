"""Whether the stored files are still the ones that the receipts name."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa

from shardwell.model.commit import Commit
from shardwell.store import manifest
from shardwell.store.files import Files
from shardwell.store.shelf import Shelf

PUBLISHED = ("data", "asset", "rejects", "statistics")
_LIST_FROM = 50


class Expected(NamedTuple):
    path: str
    size: int | None
    sha256: str


class Verdict(NamedTuple):
    files: int
    size: int
    damaged: dict[str, str]
    """What is wrong, by path."""


def expected(outputs: pa.Table) -> list[Expected]:
    return list(map(Expected, *(outputs[name].to_pylist() for name in Expected._fields)))


def documents_of(commit: Commit) -> list[Expected]:
    return [Expected(f"{commit.directory}/{name}", None, sha256) for name, sha256 in commit.documents.items()]


def wrong_sizes(files: Files, wanted: Sequence[Expected]) -> dict[str, str]:
    """A bucket is listed, a thousand files a request, rather than asked about each file."""
    listed: dict[str, int] = {}
    if not files.is_local and len(wanted) >= _LIST_FROM:
        for folder in {file.path.partition("/")[0] for file in wanted} - {".."}:
            listed |= files.sizes(folder)
    damaged = {}
    for file in wanted:
        size = listed[file.path] if file.path in listed else files.size(file.path)
        if size is None:
            damaged[file.path] = "is missing"
        elif file.size not in (None, size):
            damaged[file.path] = f"has {size:,} bytes, not {file.size:,}"
    return damaged


def wrong_hashes(
    files: Files, wanted: Iterable[Expected], check: Callable[[], None] = lambda: None
) -> dict[str, str]:
    def fault(file: Expected) -> tuple[str, str | None]:
        digest = hashlib.sha256()
        try:
            for chunk in files.chunks(file.path):
                check()
                digest.update(chunk)
        except FileNotFoundError:
            return file.path, "is missing"
        found = digest.hexdigest()
        return file.path, None if found == file.sha256 else f"has the sha256 {found}, not {file.sha256}"

    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1) if files.is_local else 8)
    try:
        return {path: problem for path, problem in pool.map(fault, wanted) if problem}
    finally:
        pool.shutdown(cancel_futures=True, wait=False)


def verify(shelf: Shelf, commit: Commit) -> Verdict:
    """Hash every file of a revision."""
    documents = documents_of(commit)
    damaged = wrong_hashes(shelf.files, documents)
    try:
        outputs = expected(manifest.outputs(manifest.load(shelf, commit), *PUBLISHED))
    except manifest.Damaged:
        outputs = []
    damaged |= wrong_sizes(shelf.files, outputs)
    damaged |= wrong_hashes(shelf.files, (file for file in outputs if file.path not in damaged))
    return Verdict(len(documents) + len(outputs), sum(file.size or 0 for file in outputs), damaged)
