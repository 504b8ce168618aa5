"""The rows of a MindRecord file that `mindrecord.write_file` made, for a look at them without MindSpore."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwell.errors import StoreError
from shardwell.model.columns import from_numpy

_LARGEST_HEADER = 1 << 27


def record_batches(file: BinaryIO, name: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """A batch for each record. A column of `schema` is a number or a list of fixed size, in 32 bits."""
    try:
        header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), _LARGEST_HEADER)))
        for page in header["page"] or ():
            if page["page_type"] == "BLOB_DATA":
                file.seek(header["header_size"] + header["page_size"] * page["page_id"])
                for _ in range(page["start_row_id"], page["end_row_id"]):
                    size = min(int.from_bytes(file.read(8), "little"), header["page_size"])
                    yield _batch(io.BytesIO(file.read(size)), schema)
    except (ValueError, LookupError, TypeError, OverflowError):
        raise StoreError(f"{name} is damaged. `shardwell refresh` rebuilds it.") from None


def _batch(blob: BinaryIO, schema: pa.Schema) -> pa.RecordBatch:
    fields = {name: blob.read(int.from_bytes(blob.read(8), "big")) for name in sorted(schema.names)}
    return pa.record_batch([_column(fields[field.name], field.type) for field in schema], schema)


def _column(data: bytes, kind: pa.DataType) -> pa.Array:
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(_column(data, kind.value_type), type=kind)
    return from_numpy(_unpacked(data) if kind == pa.int32() else np.frombuffer(data, "<f4"))


def _unpacked(data: bytes) -> NDArray[np.int32]:
    count = int.from_bytes(data[:4], "big")
    bits = np.frombuffer(data, np.uint8, (count + 3) // 4, 4)
    sizes = 1 << (bits[:, None] >> np.array([6, 4, 2, 0]) & 3).ravel()[:count]
    # The four bytes that end with a value have it on top, where a shift keeps its sign.
    quads = np.ndarray((len(data) - 3,), "<i4", data, strides=(1,))
    values: NDArray[np.int32] = (quads[len(bits) + np.cumsum(sizes)] >> (32 - 8 * sizes)).astype(np.int32)
    return values
