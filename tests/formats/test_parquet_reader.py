import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwell.datasets import read_parquet
from shardwell.errors import CorruptFile, DataError
from tests.support.tables import read_file, schema_of


def read(folder, columns, **types):
    pq.write_table(pa.table(columns), folder / "a.parquet", row_group_size=50)
    return read_file(folder / "a.parquet", schema_of(**types), read_parquet)


def test_columns_by_name_in_any_order_or_case(tmp_path):
    result = read(tmp_path, {"extra": [0], "N": [1], "text": ["a"]}, text="text", n="int8", absent="json?")
    assert result.rows == [("a", 1, None)]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pa.array(["a", "a"]).dictionary_encode(), "string", ["a", "a"]),
        (pa.array(["a"], pa.large_string()), "string", ["a"]),
        ([12], "string", ["12"]),
        ([2.0, None], "int32?", [2, None]),
        (["12"], "int64", [12]),
        ([Decimal("1.50")], "float64", [1.5]),
        ([float("inf")], "float32", [float("inf")]),
        ([0, 1], "bool", [False, True]),
        ([b"\xff"], "binary", [b"\xff"]),
        ([None], "list<int8>?", [None]),
        ([datetime(2024, 1, 2)], "date", [date(2024, 1, 2)]),
        ([datetime(2024, 1, 2)], "timestamp", [datetime(2024, 1, 2, tzinfo=UTC)]),
        (["2024-01-02 00:00", "2024-01-02T01:00+01:00"], "timestamp", [datetime(2024, 1, 2, tzinfo=UTC)] * 2),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), "list<float32>", [[1.0, 2.0]]),
        (
            [{"a": float("nan"), "b": b"x", "c": date(2024, 1, 2)}],
            "json",
            ['{"a":null,"b":"eA==","c":"2024-01-02"}'],
        ),
        (['{"a": NaN}'], "json", ['{"a":null}']),
    ],
)
def test_types(tmp_path, values, kind, expected):
    result = read(tmp_path, {"v": values}, v=kind)
    assert ([value for (value,) in result.rows], result.rejects) == (expected, [])


@pytest.mark.parametrize(
    ("good", "bad", "kind"),
    [
        (1, 300, "int8"),
        (1.0, 1.5, "int64"),
        ("1", "x", "int64"),
        ("1", "0xFF", "int8"),
        (1, None, "int64"),
        (1, 7, "bool"),
        (1.0, 1e300, "float32"),
        ("-inf", "1e300", "float32"),
        ("Infinity", "1e999", "float64"),
        ([1], [1, 300], "list<int8>"),
        (datetime(2024, 1, 2), datetime(2024, 1, 2, 3), "date"),
        ("[1]", "[1", "json"),
    ],
)
def test_a_value_that_would_change_is_rejected_with_its_row(tmp_path, good, bad, kind):
    values = [bad if row in (3, 120) else good for row in range(1, 201)]
    result = read(tmp_path, {"n": range(1, 201), "v": values}, n="int64", v=kind)
    assert result.lines == [3, 120]
    assert [n for n, _ in result.rows] == [row for row in range(1, 201) if row not in (3, 120)]
    assert json.loads(result.rejects[1]["text"])["n"] == 120


def test_invalid_utf8_is_repaired(tmp_path):
    texts = pa.array([b"ok", b"a\xffb"]).view(pa.string())
    lists = pa.ListArray.from_arrays([0, 1, 2], texts)
    result = read(tmp_path, {"v": texts, "w": lists}, v="string", w="list<string>")
    assert (result.rows, result.repaired) == ([("ok", ["ok"]), ("a\ufffdb", ["a\ufffdb"])], 1)


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ({"n": "int64", "text": "string"}, "lacks text. It has n"),
        ({"text": "string?"}, "lacks text"),
        ({"n": "timestamp"}, "n is int64, which cannot become"),
    ],
)
def test_a_file_that_is_not_as_declared(tmp_path, types, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, {"n": [1]}, **types)


def test_batches_follow_the_size_of_the_rows(tmp_path):
    pq.write_table(pa.table({"v": pa.array(["x" * 100_000] * 600)}), tmp_path / "a.parquet")
    result = read_file(tmp_path / "a.parquet", schema_of(v="string"), read_parquet)
    assert len(result.rows) == 600
    assert max(batch.nbytes for batch in result.batches) < 9 << 20


def test_gzipped_cut_empty_and_foreign_files(tmp_path):
    assert read(tmp_path, {"n": pa.array([], pa.int64())}, n="int64").rows == []
    read(tmp_path, {"n": [1]}, n="int64")
    path, schema = tmp_path / "a.parquet", schema_of(n="int64")
    whole = path.read_bytes()
    path.write_bytes(gzip.compress(whole))
    assert read_file(path, schema, read_parquet).rows == [(1,)]
    for end in range(4, len(whole), 17):
        path.write_bytes(whole[:end])
        with pytest.raises(CorruptFile, match="truncated"):
            read_file(path, schema, read_parquet)
    path.write_text("n\n1\n")
    with pytest.raises(DataError, match="not a Parquet file"):
        read_file(path, schema, read_parquet)


def test_times_that_spark_wrote_keep_their_century(tmp_path):
    times = [datetime(9999, 12, 31, tzinfo=UTC), datetime(1500, 1, 1, 0, 0, 0, 1, tzinfo=UTC)]
    table = pa.table({"t": times, "s": [{"t": time} for time in times]})
    pq.write_table(table, tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    result = read_file(tmp_path / "a", schema_of(t="timestamp", s="struct<t: timestamp>"), read_parquet)
    assert result.rows == [(time, {"t": time}) for time in times]
