"""A revision's first rows, for people to look at."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import pyarrow as pa

from shardwell.curate.columns import projection
from shardwell.formats.mindrecord_rows import record_batches
from shardwell.reading.json_rows import ROWS_AT_ONCE, json_lines
from shardwell.reading.revision import Revision
from shardwell.reading.row_groups import missing


def first_rows(
    revision: Revision, count: int, split: str | None, columns: Sequence[str] | None
) -> list[dict[str, Any]]:
    """Up to `count` rows in listing order, with the values that a JSON Lines export has."""
    if revision._commit.file_format == "mindrecord":
        batches = _records(revision, split, columns)
    else:
        batches = revision.batches(split, min(count, ROWS_AT_ONCE), columns=columns)
    rows: list[dict[str, Any]] = []
    for batch in batches:
        rows += msgspec.json.Decoder().decode_lines(json_lines(batch.slice(0, count - len(rows))))
        if len(rows) == count:
            break
    return rows


def _records(
    revision: Revision, split: str | None, columns: Sequence[str] | None
) -> Iterator[pa.RecordBatch]:
    shelf, schema = revision._shelf, revision.schema
    chosen = schema if columns is None else projection(schema, columns, "columns")
    for file in revision._data_files(split):
        try:
            source = shelf.files.open(file.path)
        except FileNotFoundError:
            raise missing(shelf, file) from None
        with source:
            for batch in record_batches(source, shelf.files.url(file.path), schema):
                yield batch.select(chosen.names)
