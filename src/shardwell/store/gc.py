"""Freeing what no kept or pinned revision and no running sync needs. Commits are never removed."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from shardwell.errors import StoreError
from shardwell.model.commit import Commit
from shardwell.model.receipt import Receipt
from shardwell.store import manifest, receipts
from shardwell.store.files import TEMPORARY
from shardwell.store.lease import HeldLease
from shardwell.store.shelf import WORK, Shelf
from shardwell.store.sketch_groups import cached_paths

_COLLECTED = ("data/", "receipts/", "rejects/", "revisions/", "checksums/")
_LEFT_IN_WORK = ("runs/", "scratch/")
_AT_ONCE = 5_000


@dataclass
class Garbage:
    """Of one dataset."""

    files: dict[Shelf, dict[str, int]] = field(default_factory=dict)
    """Sizes, by path."""
    revisions: list[str] = field(default_factory=list)

    def delete(self, held_lease: HeldLease) -> None:
        for shelf, sizes in self.files.items():
            # First what says that a revision or a shard is there, so that a kill leaves no false promise.
            claims = {
                path for path in sizes if path.endswith("/files.json") or path.startswith(receipts.FOLDER)
            }
            for paths in (sorted(claims), sorted(sizes.keys() - claims)):
                for start in range(0, len(paths), _AT_ONCE):
                    if held_lease.lapsed():
                        raise StoreError(
                            "This run was held up so long that a sync may have begun. Run it again."
                        )
                    shelf.files.delete(paths[start : start + _AT_ONCE])


def find_garbage(work: Shelf, shelves: Sequence[Shelf], keep: int) -> Garbage:
    """Raises `manifest.Damaged` when it cannot tell what a kept revision needs."""
    garbage = Garbage()
    needed_in_work: set[str] = set()
    inputs: set[str] = set()
    shared, last_commit = receipts.load_all(work), 0.0
    for shelf in shelves:
        stored = shelf.files.sizes()
        present = {path.split("/")[1][:8] for path in stored if path.startswith("revisions/")}
        numbers, pinned = shelf.numbers(), shelf.pinned()
        commits = [shelf.commit(n) for n in numbers if f"{n:08}" in present or n == numbers[-1]]
        # One that an earlier `gc` was killed in the middle of stays freed, whatever `keep` is now.
        recent = [
            c.number for c in commits if c.number in numbers[-keep:] and f"{c.directory}/files.json" in stored
        ]
        kept = [commit for commit in commits if commit.number in (*recent, *pinned, numbers[-1])]
        garbage.revisions += [f"{shelf}@{commit.number}" for commit in commits if commit not in kept]
        committed = _time_of(kept[-1]) if kept else 0.0
        last_commit = max(last_commit, committed)

        needed = _paths_of([receipt for receipt in receipts.load_all(shelf) if receipt.created >= committed])
        for commit in kept:
            table = manifest.load(shelf, commit, ["shard", "outputs", *(["inputs"] if shared else [])])
            needed.update(f"{commit.directory}/{name}" for name in commit.documents)
            needed.update(manifest.files(table)["path"].to_pylist(), cached_paths(table))
            needed.update(filter(None, (commit.tracking.checksums, shelf.tracking(commit).checksums)))
            if shared:
                inputs.update(manifest.files(table, "inputs")["sha256"].to_pylist())
        needed_in_work.update(path for path in needed if path.startswith("../"))
        collected = (path for path in stored if path.startswith(_COLLECTED) or f"/{TEMPORARY}" in f"/{path}")
        garbage.files[shelf] = {path: stored[path] for path in collected if path not in needed}

    def is_wanted(receipt: Receipt) -> bool:
        return bool(shelves) and (
            receipt.created >= last_commit or all(f.sha256 in inputs for f in receipt.inputs)
        )

    needed_in_work |= _paths_of(list(filter(is_wanted, shared)))
    needed = {posixpath.normpath(path).removeprefix(f"../{WORK}/") for path in needed_in_work}
    stored = work.files.sizes()
    garbage.files[work] = {
        p: size for p, size in stored.items() if p not in needed and not p.startswith(_LEFT_IN_WORK)
    }
    return garbage


def _paths_of(pending: Sequence[Receipt]) -> set[str]:
    outputs = {file.path for receipt in pending for file in receipt.outputs}
    return outputs | {receipts.path_of(receipt.shard) for receipt in pending}


def _time_of(commit: Commit) -> float:
    return datetime.fromisoformat(commit.created).timestamp()
