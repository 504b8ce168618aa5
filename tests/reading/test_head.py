import json
from decimal import Decimal
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest

import shardwell
from shardwell.errors import UsageError
from shardwell.reading.head import rows_in_order
from shardwell.reading.json_rows import json_lines
from tests.support.criteo import write_criteo_mirror
from tests.support.declarations import sync
from tests.support.revisions import numbered_revision


def first_rows(revision, count, split, columns):
    return list(islice(rows_in_order(revision, split, columns), count))


@pytest.mark.parametrize("count", [1, 9, 1025, 2000, 10**12])
def test_the_first_rows_run_on_through_files(store, count):
    rows = first_rows(numbered_revision(store, [0, 3, 0, 1500], group_rows=400), count, None, None)
    assert rows == [{"id": id, "text": f"row {id}"} for id in range(min(count, 1503))]


def test_no_file_past_the_last_row_is_opened(store):
    revision = numbered_revision(store, [5, 5])
    (store / "numbers/default/data/1-1.parquet").unlink()
    assert first_rows(revision, 5, "train", ["id"]) == [{"id": id} for id in range(5)]


def test_a_revision_without_rows_has_none(store):
    assert first_rows(numbered_revision(store, [0]), 5, None, None) == []


def test_an_unknown_split_or_column_is_named(store):
    revision = numbered_revision(store, [2])
    with pytest.raises(UsageError, match=r"no split 'test'\. It has: train"):
        first_rows(revision, 1, "test", None)
    with pytest.raises(UsageError, match="Did you mean text"):
        first_rows(revision, 1, None, ["txt"])


@pytest.mark.slow
def test_mindrecord_gives_the_rows_that_parquet_does(tmp_path):
    pytest.importorskip("mindspore")
    write_criteo_mirror(tmp_path / "mirror", 300)
    revisions = [
        shardwell.open(sync("criteo", mirror=tmp_path / "mirror", set=["line_per_sample=1", *more]).ref)
        for more in ([], ["format=parquet"])
    ]
    records, tables = (first_rows(one, 1000, "test", ["feat_ids", "label"]) for one in revisions)
    assert len(records) == 30
    assert sorted(records, key=str) == sorted(tables, key=str)
    assert first_rows(revisions[0], 3, "test", ["feat_ids", "label"]) == records[:3]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (pa.array([float("nan")]), None),
        (pa.array([[1.5, float("-inf")]], pa.list_(pa.float32(), 2)), [1.5, None]),
        (pa.array(np.array([0.5], np.float16)), 0.5),
        (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        (pa.array([b"\xff\x00"]), "/wA="),
        (pa.array([Decimal("1.10")]), "1.10"),
        (pa.array([0], pa.timestamp("us", "UTC")), "1970-01-01T00:00:00Z"),
        (pa.array([1], pa.timestamp("ns")), "1970-01-01T00:00:00.000000001"),
        (pa.array([90], pa.duration("s")), "PT90S"),
        (
            pa.array([{"days": [3_000_000]}], pa.struct({"days": pa.list_(pa.date32())})),
            {"days": ["10183-09-21"]},
        ),
        (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), [["a", 1]]),
        (pa.array(["a\u2028b"]).dictionary_encode(), "a\u2028b"),
    ],
)
def test_each_arrow_type_is_strict_json(column, value):
    (line,) = json_lines(pa.record_batch({"x": column})).decode().splitlines()
    assert json.loads(line, parse_constant=pytest.fail) == {"x": value}
