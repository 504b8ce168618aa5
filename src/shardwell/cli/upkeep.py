"""`pin`, `unpin`, `rollback`, `remove` and `gc`."""

from __future__ import annotations

import argparse
from dataclasses import asdict

from shardwell.cli.output import Output
from shardwell.datasets.registry import default_config
from shardwell.engine import upkeep
from shardwell.errors import UsageError
from shardwell.model.settings import store_location
from shardwell.model.text import plural, size
from shardwell.reading.refs import find_commit, find_shelf, split_name
from shardwell.store.shelf import Shelf


def pin(args: argparse.Namespace) -> Output:
    shelf, commit = find_commit(args.ref, args.store)
    upkeep.pin(shelf, commit)
    ref = shelf.ref(commit.number)
    return Output({"ref": ref, "pinned": True}, f"Pinned {ref}: gc keeps it.")


def unpin(args: argparse.Namespace) -> Output:
    shelf, commit = find_commit(args.ref, args.store)
    ref, pinned = shelf.ref(commit.number), shelf.pinned()
    shelf.unpin(commit.number)
    others = f" Pinned: {', '.join(f'@{number}' for number in pinned)}." if pinned else ""
    return Output(
        {"ref": ref, "pinned": False},
        f"Unpinned {ref}." if commit.number in pinned else f"{ref} was not pinned.{others}",
    )


def rollback(args: argparse.Namespace) -> Output:
    shelf, old = find_commit(args.ref, args.store)
    if "@" not in args.ref:
        raise UsageError(
            f"Say which revision to go back to, as in {shelf}@1. `shardwell log {shelf}` lists them."
        )
    ref, source = shelf.ref(upkeep.roll_back(shelf, old).number), shelf.ref(old.number)
    text = f"Published {ref} with the content of {source}. Refreshes skip it until you sync it again."
    return Output({"ref": ref, "rollback_of": source}, text)


def remove(args: argparse.Namespace) -> Output:
    if "@" in args.dataset:
        raise UsageError(
            "`remove` deletes a config with all its revisions, so it takes no @. To free old revisions, "
            "run `shardwell gc`; to undo the newest, `shardwell rollback`."
        )
    name, config = split_name(args.dataset)
    # What a failed first sync left can be removed too, though it has no revision.
    shelf = Shelf(store_location(args.store), name, config or default_config(name))
    if not shelf.is_ours():
        shelf = find_shelf(args.dataset, args.store)
    freed = upkeep.remove(shelf)
    return Output({"dataset": str(shelf), "bytes": freed}, f"Removed {shelf}, which freed {size(freed)}.")


def gc(args: argparse.Namespace) -> Output:
    freed = upkeep.collect(store_location(args.store), args.keep, dry_run=args.dry_run)
    verb = "Would free" if args.dry_run else "Freed"
    counts = f"{plural(len(freed.revisions), 'revision')}, {plural(freed.files, 'file')}"
    lines = [
        f"{verb} {size(freed.bytes)}: {counts}."
        if freed.files or freed.bytes
        else f"{verb} {'no file' if freed.uploads else 'nothing'}.",
        *(f"  {ref}" for ref in freed.revisions),
        *([f"{verb} the parts of {plural(freed.uploads, 'unfinished upload')}."] if freed.uploads else []),
        *(f"Left {name} alone: {reason}" for name, reason in freed.skipped.items()),
    ]
    error = "\n".join(f"Could not collect {name}. {cause}" for name, cause in freed.failed.items())
    value = asdict(freed) | {"dry_run": args.dry_run}
    return Output(value, "\n".join(lines), code=1 if error else 0, error=error)
