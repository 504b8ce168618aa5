"""`shardwell export`."""

from __future__ import annotations

import argparse

from shardwell.cli.output import Output
from shardwell.model.text import plural
from shardwell.reading.export import export_revision
from shardwell.reading.refs import find_commit


def export(args: argparse.Namespace) -> Output:
    shelf, commit = find_commit(args.ref, args.store)
    done = export_revision(shelf, commit, args.directory, args.format)
    ref = shelf.ref(commit.number)
    what = f"{ref} ({plural(commit.rows.kept, 'row')}, {done.file_format})"
    return Output(
        value={
            "ref": ref,
            "directory": str(done.directory),
            "format": done.file_format,
            "rows": commit.rows.kept,
            "changed": done.changed,
        },
        text=f"Exported {what} to {done.directory}"
        if done.changed
        else f"{done.directory} already holds {what}",
    )
