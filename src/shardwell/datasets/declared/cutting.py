"""Which of a declaration's files can be read in parts, and how."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa

from shardwell.datasets.declared import files, folders
from shardwell.datasets.declared.declaration import Declaration
from shardwell.datasets.declared.members import cut_members
from shardwell.datasets.declared.reading import read_file
from shardwell.formats import parts
from shardwell.formats.encoding import encoding_of
from shardwell.model.dataset import Cutting, Input, ReadPart, Shard, Span
from shardwell.model.ledger import Ledger


def cutting_of(declaration: Declaration) -> Cutting | None:
    if (
        declaration.format not in ("parquet", "jsonl", "json", "text")
        or declaration.records
        or declaration.unit == "file"
        or encoding_of(b"", declaration.encoding) != "utf-8"
    ):
        return None
    return Cutting(partial(_spans, declaration), partial(_reader, declaration))


def _spans(declaration: Declaration, shard: Shard, file: Input, size: int) -> list[Span]:
    if (
        not parts.is_large(size)
        or cut_members(shard.locator)[1]
        # Whether a folder fills a column depends on the rows before.
        or folders.cells_for(declaration.schema, files.path_of(shard))
    ):
        return []
    if declaration.format == "parquet":
        from shardwell.formats.parquet_parts import row_spans

        return row_spans(file.path())
    head = parts.plain_head(file)
    if declaration.format == "json":
        from shardwell.formats.json_records import is_spread_object

        if not head.lstrip().startswith(b"{") or is_spread_object(head):
            return []
    return parts.byte_spans(size) if head else []


def _reader(declaration: Declaration, file: Input) -> ReadPart:
    if declaration.format != "parquet":
        return partial(_read_lines, declaration, file)
    from shardwell.formats.parquet_parts import Cursor, RowsOf

    rows = partial(RowsOf, file.name, file.open, file.path, cursor=Cursor())
    return lambda span, ledger: read_file(declaration, rows(span), declaration.schema, ledger)


def _read_lines(
    declaration: Declaration, file: Input, span: Span, ledger: Ledger
) -> Iterator[pa.RecordBatch]:
    lines = parts.LinesOf(file, span, by_paragraph=declaration.unit == "paragraph")
    # A part of JSON Lines may start with a line that looks like the start of an array.
    declaration = replace(declaration, format="jsonl") if declaration.format == "json" else declaration
    spare = [column.name for column in declaration.schema if column.nullable]
    yield from read_file(declaration, lines, declaration.schema, ledger, spare)
    ledger.metadata[Cutting.LINES] = lines.lines
