"""`files`, `head` and `verify`."""

from __future__ import annotations

import argparse
import shutil
from typing import Any

from shardwell import api
from shardwell.cli.output import Output, table
from shardwell.errors import UsageError
from shardwell.model.commit import Commit
from shardwell.model.text import one_line, plural, size
from shardwell.reading.refs import find_commit
from shardwell.store.shelf import Shelf

_NARROWEST = 22


def files(args: argparse.Namespace) -> Output:
    found = api.open(args.ref, args.store).files(args.split)
    return Output(found, "\n".join(found))


def head(args: argparse.Namespace) -> Output:
    from shardwell.reading.head import first_rows

    if args.rows < 1:
        raise UsageError(f"-n takes a whole number of at least 1, not {args.rows}.")
    revision = api.open(args.ref, args.store)
    columns = [name.strip() for name in args.columns.split(",")] if args.columns else None
    rows = first_rows(revision, args.rows, args.split, columns)
    return Output(
        rows, _rows_text(rows, every_column=bool(columns)) if rows else f"{revision.ref} has no rows."
    )


def verify(args: argparse.Namespace) -> Output:
    from shardwell.cli.progress import showing
    from shardwell.store import integrity

    shelf, commit = find_commit(args.ref, args.store)
    ref = f"{shelf}@{commit.number}"
    with showing(ref, "verify") as progress:
        verdict = integrity.verify(shelf, commit, progress)
    damaged = [
        {"file": shelf.files.url(path), "problem": problem} for path, problem in verdict.damaged.items()
    ]
    value = {"ref": ref, "ok": not damaged, "files": verdict.files, "bytes": verdict.size, "damaged": damaged}
    if not damaged:
        files_checked = f"{plural(verdict.files, 'file')}, {size(verdict.size)}"
        return Output(value, f"{ref} is sound: {files_checked}, every hash as recorded.")
    text = "\n".join(f"{one['file']} {one['problem']}" for one in damaged)
    error = f"{ref} has {plural(len(damaged), 'damaged file')}. {_how_to_mend(shelf, commit)}"
    return Output(value, text, code=1, error=error)


def _how_to_mend(shelf: Shelf, commit: Commit) -> str:
    if commit.number != shelf.numbers()[-1]:
        return (
            f"`shardwell refresh {shelf}` restores the files that it shares with the newest revision. "
            "Any others must come from a copy of the store."
        )
    if shelf.on_hold(commit):
        return "It was rolled back, so a refresh skips it. Sync it again, or roll back to another revision."
    return f"Run `shardwell refresh {shelf}` to repair it."


def _rows_text(rows: list[dict[str, Any]], *, every_column: bool) -> str:
    """A row a line, with as many columns as the terminal fits. Long values share what width is left."""
    width = shutil.get_terminal_size((160, 24)).columns
    names = list(rows[0])
    cells = {name: [one_line(_cell(row[name]), width) for row in rows] for name in names}
    natural = {name: max(len(name), *map(len, cells[name])) for name in names}
    shown: list[str] = []
    for name in names:
        if (
            shown
            and not every_column
            and sum(min(natural[one], 36) + 2 for one in (*shown, name)) > width + 2
        ):
            break
        shown.append(name)
    limit = width
    while limit > _NARROWEST and sum(min(natural[name], limit) + 2 for name in shown) > width + 2:
        limit -= 1
    text = table(
        zip(*([one_line(cell, limit) for cell in cells[name]] for name in shown), strict=True), shown
    )
    hidden = len(names) - len(shown)
    return text + (
        f"\n({plural(hidden, 'more column')}: choose with --columns, or see all with --json)"
        if hidden
        else ""
    )


def _cell(value: object) -> str:
    return "null" if value is None else str(value)
