"""Common Crawl's WET files: a row for each record of extracted text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
from warcio.archiveiterator import WARCIterator
from warcio.exceptions import ArchiveLoadFailed

from shardwell.errors import CorruptFile, DataError
from shardwell.formats.compression import decompressed
from shardwell.formats.encoding import repaired
from shardwell.formats.jsonl import read_stream
from shardwell.formats.streams import joined
from shardwell.model.dataset import Input
from shardwell.model.ledger import MAX_ROW_BYTES, REJECT_TEXT_BYTES, Ledger
from shardwell.model.text import one_line

HEADERS = {"url": "WARC-Target-URI", "date": "WARC-Date", "id": "WARC-Record-ID"}
_ABOUT_THE_FILE = ("warcinfo", "metadata")


def read_wet(file: Input, schema: pa.Schema, ledger: Ledger) -> Iterator[pa.RecordBatch]:
    """Records go by way of JSON Lines, for its types. A rejected one's line is its number, from 1."""
    with decompressed(file) as stream:
        yield from read_stream(joined(_lines(stream, file.name, schema, ledger)), file.name, schema, ledger)


def _lines(stream: BinaryIO, name: str, schema: pa.Schema, ledger: Ledger) -> Iterator[bytes]:
    headers = {column: header for column, header in HEADERS.items() if column in schema.names}
    kinds: Counter[str] = Counter()
    for record in _records(stream, name):
        kinds[record.rec_type] += 1
        is_text = record.rec_type == "conversion"
        kept = is_text and record.length <= MAX_ROW_BYTES
        content = record.raw_stream.read(record.length if kept else REJECT_TEXT_BYTES)
        while record.raw_stream.read(1 << 20):
            pass
        if record.raw_stream.tell() < record.length:
            raise CorruptFile(f"{name} is truncated: its last record is shorter than its Content-Length.")
        if kept:
            text, changed = repaired(content)
            row = {column: record.rec_headers.get_header(header) for column, header in headers.items()}
            line = msgspec.json.encode(row | {"text": text} if "text" in schema.names else row) + b"\n"
            # One damaged byte goes along, so that the row counts as repaired if it is accepted.
            yield line.replace("\ufffd".encode(), b"\xff", 1) if changed else line
        elif is_text:
            ledger.read += 1
            ledger.reject(kinds["conversion"], f"it is over {MAX_ROW_BYTES >> 20} MiB", content, file=name)
            yield b"\n"
    others = {kind: count for kind, count in kinds.items() if kind not in ("conversion", *_ABOUT_THE_FILE)}
    if others and not kinds["conversion"]:
        raise DataError(f"{name} is a WARC file without extracted text. Give the crawl's .warc.wet.gz files.")
    for kind, count in others.items():
        ledger.warn(
            f"WARC records of the type {one_line(str(kind), 40)} are left out ({{count}} in all).", count
        )


def _records(stream: BinaryIO, name: str) -> Iterator[Any]:
    records = WARCIterator(stream, no_record_parse=True)
    try:
        for record in records:
            if records.err_count:
                break
            if not (record.rec_headers.get_header("Content-Length") or "").isdecimal():
                raise CorruptFile(f"{name} is truncated or damaged: a record has no Content-Length.")
            yield record
    except ArchiveLoadFailed as error:
        if not records.err_count:
            kind = CorruptFile if records.record else DataError
            raise kind(f"{name} is damaged, or not a WET file: {one_line(str(error), 120)}") from None
    if records.err_count:
        raise DataError(
            f"{name} has a record that does not end where its Content-Length says. "
            "Its line ends or its encoding may have been changed: fetch it again, as binary."
        )
