"""Looking after a store: pin, roll back, remove and collect."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from shardwell.engine.scratch import FOLDER as SCRATCH
from shardwell.engine.scratch import free_scratch
from shardwell.errors import StoreError, UsageError
from shardwell.model.commit import Commit
from shardwell.model.result import Changes
from shardwell.store import integrity, lease, manifest, receipts
from shardwell.store.files import Files
from shardwell.store.gc import find_garbage
from shardwell.store.revisions import commit_revision, new_directory, now
from shardwell.store.shelf import SPARES, WORK, DamagedCommit, Shelf, configs_of, dataset_names


@dataclass
class Freed:
    files: int = 0
    bytes: int = 0
    revisions: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why, by dataset."""
    failed: dict[str, str] = field(default_factory=dict)
    """The error, by dataset."""


def pin(shelf: Shelf, commit: Commit) -> None:
    with _still_held(shelf, commit):
        shelf.pin(commit.number)


def roll_back(shelf: Shelf, old: Commit) -> Commit:
    """Publish an old revision's content again. Refreshes then leave the config alone until it is synced."""
    with _still_held(shelf, old):
        table = manifest.load(shelf, old, ["shard", "content", "outputs"])
        documents = {name: shelf.document(old, name) for name in old.documents}
        needed = manifest.outputs(table, "data", "asset")
        for path, problem in integrity.wrong_sizes(shelf.files, needed).items():
            raise StoreError(f"{shelf}@{old.number} is damaged: {path} {problem}. Choose another revision.")
        while True:
            latest = shelf.commit(shelf.numbers()[-1])
            try:
                changes = Changes(
                    *map(len, manifest.difference(manifest.load(shelf, latest, ["shard", "content"]), table))
                )
            except manifest.Damaged:
                changes = Changes()
            # The next sync goes on from today's options, not from those of the old revision.
            shelf.save_tracking(shelf.tracking(latest))
            number = latest.number + 1
            draft = replace(
                old,
                number=number,
                directory=new_directory(number),
                created=now(),
                changes=changes,
                rollback_of=old.number,
            )
            if commit := commit_revision(shelf, draft, documents):
                shelf.save_state(
                    replace(shelf.state(), failures=old.failures, unlisted=0, last_error=None, damaged=())
                )
                return commit


def remove(shelf: Shelf) -> int:
    """Delete a config, and the dataset's shared intermediates with its last one. Gives the bytes freed."""
    with suppress(DamagedCommit):  # A damaged config can be removed, but not one of a newer format.
        shelf.latest()
    with lease.leased(shelf.work) as held_lease:
        if any(map(lease.is_leased, configs_of(shelf.store, shelf.name))):
            raise StoreError(f"A sync of {shelf.name} is running. Wait for it, or stop it.")
        if pinned := shelf.pinned():
            raise UsageError(
                f"{shelf}@{pinned[0]} is pinned. Run `shardwell unpin {shelf}@{pinned[0]}` first."
            )
        shelf.mark()  # So that a second try takes the folder for ours when the commits are gone.
        lease.forget_dead(shelf)
        sizes = {path: size for path, size in shelf.files.sizes().items() if not path.startswith("runs/")}
        # Receipts and commits go first, the newest commit last, so that a kill leaves nothing half there.
        shelf.files.delete(path for path in sizes if path.startswith((receipts.FOLDER, f"{SPARES}/")))
        for path in sorted(path for path in sizes if path.startswith("commits/")):
            shelf.files.delete([path])
        shelf.files.delete(path for path in sizes if "/" in path)
        shelf.files.delete(path for path in sizes if "/" not in path)
        shelf.files.remove_empty_folders()
        freed = sum(sizes.values())
        if last := not _our_configs(shelf.work):
            garbage = find_garbage(shelf.work, [], keep=1)
            garbage.delete(held_lease)
            freed += sum(garbage.files[shelf.work].values()) + free_scratch(shelf)
    if last:
        Files(f"{shelf.store}/{shelf.name}").remove_empty_folders()
    return freed


def collect(store: str, keep: int, *, dry_run: bool) -> Freed:
    if keep < 1:
        raise UsageError(f"--keep takes a whole number of at least 1, not {keep}.")
    freed = Freed()
    for name in dataset_names(store):
        try:
            _collect(Shelf(store, name, WORK), keep, freed, dry_run=dry_run)
        except StoreError as error:
            freed.failed[name] = str(error)
    return freed


def _collect(work: Shelf, keep: int, freed: Freed, *, dry_run: bool) -> None:
    if not _our_configs(work):
        if work.files.names(SCRATCH):  # `plan --sample` keeps its downloads.
            freed.bytes += free_scratch(work, dry_run=dry_run)
        return
    with nullcontext() if dry_run else lease.leased(work) as held_lease:
        if any(map(lease.is_leased, configs_of(work.store, work.name))):
            freed.skipped[work.name] = "a sync is running."
            return
        garbage = find_garbage(work, _our_configs(work), keep)
        if held_lease:
            garbage.delete(held_lease)
            for shelf in garbage.files:
                lease.forget_dead(shelf)
                for folder in ("data", "receipts", "rejects", "revisions"):
                    Files(shelf.files.url(folder)).remove_empty_folders()
        freed.revisions += garbage.revisions
        freed.files += sum(map(len, garbage.files.values()))
        freed.bytes += sum(sum(sizes.values()) for sizes in garbage.files.values())
        freed.bytes += free_scratch(work, dry_run=dry_run)


def _our_configs(work: Shelf) -> list[Shelf]:
    """A wrong --store must not cost anybody a folder that happens to be called data/."""
    return [shelf for shelf in configs_of(work.store, work.name) if shelf.is_ours()]


@contextmanager
def _still_held(shelf: Shelf, commit: Commit) -> Iterator[None]:
    with lease.writing(shelf):
        if not shelf.holds(commit):
            raise UsageError(f"`shardwell gc` has freed {shelf}@{commit.number}.")
        yield
