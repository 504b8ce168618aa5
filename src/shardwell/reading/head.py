"""A revision's first rows, for people to look at."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from shardwell.reading.json_rows import ROWS_AT_ONCE, json_lines
from shardwell.reading.revision import Revision


def first_rows(
    revision: Revision, count: int, split: str | None, columns: Sequence[str] | None
) -> list[dict[str, Any]]:
    """Up to `count` rows in listing order, with the values that a JSON Lines export has.

    Raises `UsageError` for a MindRecord revision, as every reader of Parquet does.
    """
    rows: list[dict[str, Any]] = []
    for batch in revision.batches(split, min(count, ROWS_AT_ONCE), columns=columns):
        rows += msgspec.json.Decoder().decode_lines(json_lines(batch.slice(0, count - len(rows))))
        if len(rows) == count:
            break
    return rows
