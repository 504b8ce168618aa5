"""MindRecord files of one linked set, each written on its own by MindSpore's `FileWriter`.

A reader opens one file and finds the others through its header. `FileWriter` links only files that
it writes at once, on one core, and spends most of that time packing integers. So each file gets a
writer of its own and integers that are already packed, and its header is then completed. The tests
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
from numba import njit
from numpy.typing import NDArray

from shardwell.errors import StoreError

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
    """Each is a flat array of "float32" or "int32"."""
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
    packed = {name for name, kind in file_set.fields.items() if kind == "int32"}
    schema = {
        name: {"type": "bytes"} if name in packed else _array(kind) for name, kind in file_set.fields.items()
    }
    written = saved = 0
    remaining = iter(records)
    try:
        writer = FileWriter(str(path))
        writer.set_header_size(file_set.header_size)
        writer.set_page_size(file_set.page_size)
        writer.add_schema(schema, file_set.description)
        while batch := list(itertools.islice(remaining, _BATCH_BYTES // file_set.record_bytes + 1)):
            rows = [{**record, **{name: _packed(record[name]) for name in packed}} for record in batch]
            saved += sum(
                old[name].nbytes - len(new[name])
                for old, new in zip(batch, rows, strict=True)
                for name in packed
            )
            written += len(rows)
            writer.write_raw_data(rows)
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
    """Name the other files in the header, and declare the packed fields as the integers that they are."""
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
        header["schema"][0]["schema"] = {name: _array(kind) for name, kind in sorted(file_set.fields.items())}
        header |= {"shard_addresses": file_set.names, "shard_id": index, "compression_size": saved}
        text = json.dumps(header, separators=(",", ":")).encode()
        if len(text) + 8 > file_set.header_size:
            raise StoreError(f"{path} has more records than its set declares, so its header does not fit.")
        file.seek(0)
        file.write(len(text).to_bytes(8, "little") + text)


def _array(kind: str) -> dict[str, Any]:
    return {"shape": [-1], "type": kind}


def _round_up(size: int) -> int:
    return -(-size // _UNIT) * _UNIT


def _usual_mode(folder: Path) -> int:
    """Found by making a file, because asking for the umask changes it for all threads."""
    probe = folder / ".mode"
    probe.touch()
    mode = probe.stat().st_mode
    probe.unlink()
    return mode & 0o777


def _packed(values: NDArray[np.int32]) -> bytes:
    """A big-endian count, two bits of width for each value, then each in 1, 2 or 4 little-endian bytes."""
    out = np.zeros(values.size * 5 + 8, np.uint8)
    end = _pack(values.reshape(-1), out)
    return values.size.to_bytes(4, "big") + out[:end].data


@njit(nogil=True, cache=True)
def _pack(values: NDArray[np.int32], out: NDArray[np.uint8]) -> int:
    at = np.uint64((values.size + 3) // 4)
    for i in range(values.size):
        value = np.int64(values[i])
        magnitude = value ^ (value >> 63)
        width = np.int64(magnitude > 0x7F) + np.int64(magnitude > 0x7FFF)
        out[i >> 2] |= width << (6 - 2 * (i & 3))
        # All four bytes, without a branch: the next value overwrites those that are not needed.
        for byte in range(4):
            out[at + np.uint64(byte)] = value >> (8 * byte)
        at += np.uint64(1 << width)
    return int(at)
