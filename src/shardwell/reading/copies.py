"""One stored file, as a file of an export."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from shardwell.model.commit import DataFile
from shardwell.reading.json_rows import ROWS_AT_ONCE, json_lines
from shardwell.reading.row_groups import damaged, listed_rows, missing
from shardwell.reading.target import whole_file
from shardwell.store.shelf import Shelf


def link_or_copy(shelf: Shelf, file: DataFile, path: Path) -> None:
    size = shelf.files.size(file.path)
    if size is None:
        raise missing(shelf, file)
    if size != file.size:
        raise damaged(shelf, file, f"it has {size:,} bytes, not {file.size:,}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if shelf.files.is_local:
        source = shelf.files.url(file.path)
        # A link shares its mode with the store's file, so one that is more private than its folder is copied.
        readers = path.parent.stat().st_mode & 0o444
        if os.stat(source).st_mode & readers == readers:
            with suppress(OSError):  # Another file system, or one without links.
                return os.link(source, path)
    with whole_file(path) as temporary:
        shelf.files.get(file.path, temporary)
    return None


def write_jsonl(shelf: Shelf, schema: pa.Schema, file: DataFile, path: Path) -> None:
    with whole_file(path) as temporary, temporary.open("wb") as out:
        out.writelines(map(json_lines, listed_rows(shelf, [file], schema, ROWS_AT_ONCE)))
