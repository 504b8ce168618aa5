"""MindRecord files of one linked set, each written on its own by MindSpore's `FileWriter`.

A reader opens one file and finds the others through its header. `FileWriter` links only files that
it writes at once, on one core, and spends most of that time packing integers. So each file gets a
writer of its own and records that are already packed, and its header is then completed. The tests
hold the result to the bytes that one `FileWriter` gives for the whole set.
"""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwell.errors import StoreError
from shardwell.formats.compiled import kernel

Record = Mapping[str, NDArray[Any]]

_VERSION = "3.0"
_UNIT = 1 << 15
_LARGEST_PAGE = 1 << 28
_BATCH_BYTES = 1 << 21


@dataclass(frozen=True)
class FileSet:
    """What all files of a set must agree on."""

    name: str
    files: int
    description: str
    fields: Mapping[str, str]
    """Two or more. Each is a flat array of "float32" or "int32"."""
    records: int
    record_values: int
    """How many numbers a record holds, in all fields together."""

    @property
    def names(self) -> list[str]:
        digits = len(str(self.files - 1))
        return [f"{self.name}{index:0{digits}}" for index in range(self.files)]

    @property
    def record_bytes(self) -> int:
        """At most: an integer takes two bits more than its four bytes, and a field has its lengths."""
        return math.ceil(self.record_values * 4.25) + 32 * len(self.fields)

    @property
    def page_size(self) -> int:
        """A file wastes one whole page, and the end of every other. This size keeps the sum low.

        MindSpore's default leaves a hole of 48 MB in each file, which a bucket would store in full.
        """
        records = max(math.isqrt(self.records // self.files // 2), 2)
        return min(_round_up(records * self.record_bytes), _LARGEST_PAGE)

    @property
    def header_size(self) -> int:
        records = self.records // self.files + 1
        pages = records // (self.page_size // self.record_bytes) + 2
        return _round_up(4096 + 512 * pages + sum(len(name) + 3 for name in self.names))


def write_file(folder: Path, file_set: FileSet, index: int, records: Iterable[Record]) -> tuple[Path, Path]:
    """Write one file of the set, and return it with its index."""
    from mindspore.mindrecord import FileWriter

    path = folder / file_set.names[index]
    written = saved = 0
    remaining = iter(records)
    try:
        writer = FileWriter(str(path))
        writer.set_header_size(file_set.header_size)
        writer.set_page_size(file_set.page_size)
        writer.add_schema({"blob": {"type": "bytes"}}, file_set.description)
        while batch := list(itertools.islice(remaining, _BATCH_BYTES // file_set.record_bytes + 1)):
            blobs = [_blob(record) for record in batch]
            saved += sum(array.nbytes + 8 for record in batch for array in record.values())
            saved -= sum(map(len, blobs))
            written += len(blobs)
            writer.write_raw_data([{"blob": blob} for blob in blobs])
        writer.commit()
    except RuntimeError as error:
        cause = " ".join(str(error).split("C++ Call Stack")[0].replace("---", "").split())
        raise StoreError(f"MindSpore cannot write {path}: {cause} Check the free space there.") from error
    _link(path, file_set, index, written, saved)
    files = path, path.with_name(path.name + ".db")
    for file in files:
        # MindSpore lets only the owner read them. Follow the umask, as every other stored file does.
        file.chmod(_usual_mode(folder))
    return files


def _link(path: Path, file_set: FileSet, index: int, records: int, saved: int) -> None:
    """Name the other files in the header, and declare the fields that each record's bytes hold."""
    with path.open("r+b") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        if header["version"] != _VERSION:
            raise StoreError(
                f"This MindSpore writes MindRecord {header['version']}, and Shardwell can link only "
                f"{_VERSION}. Install MindSpore 2.10, or pass --set format=parquet."
            )
        pages = header["page"] or []
        # The writer's threads do not report a failed write.
        if (
            sum(p["end_row_id"] - p["start_row_id"] for p in pages if p["page_type"] == "BLOB_DATA")
            != records
        ):
            raise StoreError(f"MindSpore left records out of {path}. Check the free space there.")
        for page in pages:
            page["shard_id"] = index
        fields = {name: {"shape": [-1], "type": kind} for name, kind in sorted(file_set.fields.items())}
        header["schema"][0] |= {"schema": fields, "blob_fields": list(fields)}
        header |= {"shard_addresses": file_set.names, "shard_id": index, "compression_size": saved}
        text = json.dumps(header, separators=(",", ":")).encode()
        if len(text) + 8 > file_set.header_size:
            raise StoreError(f"{path} has more records than its set declares, so its header does not fit.")
        file.seek(0)
        file.write(len(text).to_bytes(8, "little") + text)


def _round_up(size: int) -> int:
    return -(-size // _UNIT) * _UNIT


def _usual_mode(folder: Path) -> int:
    """Found by making a file, because asking for the umask changes it for all threads."""
    probe = folder / ".mode"
    probe.touch()
    mode = probe.stat().st_mode
    probe.unlink()
    return mode & 0o777


def _blob(record: Record) -> bytes:
    """The fields in the order of their names, each after its big-endian length."""
    parts: list[bytes | memoryview] = []
    for _, array in sorted(record.items()):
        data = _packed(array.reshape(-1)) if array.dtype == np.int32 else array
        parts += [data.nbytes.to_bytes(8, "big"), data.data]
    return b"".join(parts)


def _packed(values: NDArray[np.int32]) -> NDArray[np.uint8]:
    """A big-endian count, two bits of width for each value, then each in 1, 2 or 4 little-endian bytes."""
    out = np.empty(values.size * 5 + 8, np.uint8)
    out.data[:4] = values.size.to_bytes(4, "big")
    widths = np.zeros(-(-values.size // 4) * 4, np.uint8)
    return out[: _pack(values, widths, out, np.ndarray((len(out) - 3,), "<i4", out, strides=(1,)))]


@kernel
def _pack(
    values: NDArray[np.int32], widths: NDArray[np.uint8], out: NDArray[np.uint8], quads: NDArray[np.int32]
) -> int:
    """`quads` is the four bytes of `out` from each position on. Apart, the first two loops are vectorised."""
    for i in range(values.size):
        magnitude = np.int32(values[i] ^ (values[i] >> 31))
        widths[i] = np.uint8(magnitude > 0x7F) + np.uint8(magnitude > 0x7FFF)
    for i in range(widths.size // 4):
        out[4 + i] = widths[4 * i] << 6 | widths[4 * i + 1] << 4 | widths[4 * i + 2] << 2 | widths[4 * i + 3]
    at = np.uint64(4 + widths.size // 4)
    for i in range(values.size):
        # All four bytes, without a branch: the next value overwrites those that are not needed.
        quads[at] = values[i]
        at += np.uint64(1) << widths[i]
    return int(at)
