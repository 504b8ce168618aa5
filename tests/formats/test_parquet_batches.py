"""What one read of a Parquet file may come to. The limits are scaled down, and the files with them."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwell.datasets import read_parquet
from shardwell.formats import parquet_batches
from tests.support.inputs import LocalInput, recording_ledger
from tests.support.tables import schema_of

LIGHT, HEAVY, CELL = 3000, 1500, 20_000
DISTINCT = [f"{number:08}".ljust(CELL, "x") for number in range(HEAVY)]
REPEATED = ["a"] * LIGHT + DISTINCT[:1] * HEAVY
PLAIN = {"use_dictionary": False}


@pytest.mark.parametrize(
    ("make", "kind", "options"),
    [
        (lambda: [None] * LIGHT + DISTINCT, "text?", PLAIN),
        (lambda: ["a"] * LIGHT + DISTINCT, "text", {"dictionary_pagesize_limit": 50_000}),
        (lambda: REPEATED, "text", {}),
        (lambda: REPEATED, "text", {"row_group_size": 100}),
        (lambda: pa.array(REPEATED).dictionary_encode(), "text", {}),
        (lambda: REPEATED, "text", PLAIN | {"column_encoding": {"v": "DELTA_BYTE_ARRAY"}}),
        (lambda: [[]] * LIGHT + [[{"t": DISTINCT[0]}]] * HEAVY, "list<struct<t: text>>", {}),
        (
            lambda: pa.ListArray.from_arrays(
                [0] * LIGHT + [*range(0, 2500 * HEAVY + 1, 2500)], pa.repeat(0, 2500 * HEAVY)
            ),
            "list<int64>",
            {},
        ),
    ],
    ids=["nulls", "short", "repeated", "groups", "categories", "prefixes", "chat", "numbers"],
)
def test_heavy_rows_after_light_ones(tmp_path, monkeypatch, make, kind, options):
    for name, size in {"BATCH_BYTES": 1 << 18, "_CUT_BYTES": 1 << 18, "LIMIT_BYTES": 1 << 20}.items():
        monkeypatch.setattr(parquet_batches, name, size)
    table = pa.table({"n": range(LIGHT + HEAVY), "v": make()})
    pq.write_table(table, tmp_path / "a", write_batch_size=8, data_page_size=50_000, **options)
    schema, (ledger, _) = schema_of(v=kind, n="int64"), recording_ledger()
    before, most, rows = pa.total_allocated_bytes(), 0, 0
    for batch in read_parquet(LocalInput(tmp_path / "a"), schema, ledger):
        most = max(most, pa.total_allocated_bytes() - before)
        expected = table.slice(rows, len(batch))
        assert batch["n"].equals(expected["n"].chunk(0))
        assert batch["v"][-1].as_py() == expected["v"][-1].as_py()
        rows += len(batch)
    assert rows == ledger.read == len(table)
    assert most < HEAVY * CELL / 4


def test_a_dot_in_a_name_picks_no_field_of_a_struct(tmp_path):
    pq.write_table(pa.table({"a": [{"b": 1}], "a.b": [2]}), tmp_path / "a")
    (batch,) = read_parquet(LocalInput(tmp_path / "a"), schema_of(**{"a.b": "int8"}), recording_ledger()[0])
    assert batch.to_pylist() == [{"a.b": 2}]
