import errno
import hashlib
import os
import random
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwell.formats import parquet_writer
from shardwell.formats.parquet_writer import ParquetFiles
from shardwell.model.columns import text_column

SCHEMA = pa.schema(
    [
        text_column("text"),
        ("long", pa.large_string()),
        ("source", pa.string()),
        ("number", pa.int64()),
        ("flag", pa.bool_()),
        ("turns", pa.list_(pa.struct([("role", pa.string()), ("ids", pa.list_(pa.int32()))]))),
        ("point", pa.list_(pa.float32(), 2)),
        ("tags", pa.map_(pa.string(), pa.int8())),
        ("none", pa.null()),
    ]
)
RNG = random.Random(0)
ROWS = [
    {
        "text": RNG.randbytes(RNG.randrange(400)).hex() if n % 9 else None,
        "long": f"{n} " * 100,
        "source": RNG.choice("ab"),
        "number": n,
        "flag": n % 3 == 0,
        "turns": [{"role": "user", "ids": list(range(n % 5))}] * (n % 3) if n % 7 else None,
        "point": [n, 0.5],
        "tags": [("k", 1)] * (n % 2),
        "none": None,
    }
    for n in range(600)
]


def write(folder, cuts=()):
    writer = ParquetFiles(folder, SCHEMA)
    for start, end in pairwise([0, *sorted(cuts), len(ROWS)]):
        writer.write(pa.RecordBatch.from_pylist(ROWS[start:end], SCHEMA))
    return writer


@pytest.fixture
def small_groups(monkeypatch):
    for name, size in {"GROUP_BYTES": 60_000, "_PAGE_BYTES": 8000, "_CHUNK_BYTES": 3000}.items():
        monkeypatch.setattr(parquet_writer, name, size)


@pytest.fixture
def small_files(small_groups, monkeypatch):
    monkeypatch.setattr(parquet_writer, "FILE_BYTES", 70_000)


def test_parts_hold_every_row_in_order_and_describe_their_files(tmp_path, small_files):
    parts = write(tmp_path, [100, 101]).close()
    assert len(parts) > 1
    assert [row for part in parts for row in pq.read_table(part.path).to_pylist()] == ROWS
    for part in parts:
        data = part.path.read_bytes()
        assert (part.size, part.sha256) == (len(data), hashlib.sha256(data).hexdigest())
        assert part.rows == pq.read_metadata(part.path).num_rows > 0
        assert part.size < 80_000


@settings(max_examples=15)
@given(cuts=st.lists(st.integers(0, len(ROWS)), min_size=1, max_size=6))
def test_the_same_rows_give_the_same_bytes_in_any_batches(tmp_path, small_groups, cuts):
    (whole,), (pieces,) = write(tmp_path / "a").close(), write(tmp_path / "b", cuts).close()
    assert pq.read_metadata(whole.path).num_row_groups > 3
    assert pieces.sha256 == whole.sha256


def test_no_rows_give_one_readable_file(tmp_path):
    (part,) = ParquetFiles(tmp_path, SCHEMA).close()
    table = pq.read_table(part.path)
    assert (part.rows, table.num_rows, table.schema.names) == (0, 0, SCHEMA.names)
    assert table.schema.field("text").metadata == SCHEMA.field("text").metadata


def test_only_short_columns_get_statistics_and_only_repeating_ones_a_dictionary(tmp_path):
    (part,) = write(tmp_path).close()
    group = pq.read_metadata(part.path).row_group(0)
    columns = {SCHEMA.names[index]: group.column(index) for index in range(4)}
    assert [name for name, column in columns.items() if column.is_stats_set] == ["source", "number"]
    assert [name for name, column in columns.items() if column.has_dictionary_page] == ["source"]
    assert {column.compression for column in columns.values()} == {"ZSTD"}


def test_a_flipped_bit_fails_the_page_checksum(tmp_path):
    (part,) = write(tmp_path).close()
    data = bytearray(part.path.read_bytes())
    data[5000] ^= 1
    part.path.write_bytes(data)
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(part.path, page_checksum_verification=True)


def test_abort_leaves_nothing(tmp_path, small_files):
    writer = write(tmp_path / "out")
    assert len(list((tmp_path / "out").iterdir())) > 1
    writer.abort()
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_the_systems_own_error(tmp_path):
    (tmp_path / "part-00000.parquet").symlink_to("/dev/full")
    with pytest.raises(OSError) as raised:
        write(tmp_path).close()
    assert raised.value.errno == errno.ENOSPC
