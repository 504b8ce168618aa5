"""Structs, maps and lists of them, which mean the same in every format and on both paths of JSON Lines."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwell.datasets import read_jsonl, read_parquet
from shardwell.errors import DataError
from shardwell.formats.parquet_writer import ParquetFiles
from shardwell.model.ledger import UNDECLARED, WARNINGS
from tests.support.declarations import write
from tests.support.inputs import LocalInput, recording_ledger
from tests.support.jsonl import parsing
from tests.support.tables import read_file, schema_of

CHAT = "list<struct<role: string, content: text?>>?"


def read(folder, how, rows, reader=None, **types):
    """The rows as dicts, the rejects and the ledger. The rows must also survive being stored."""
    schema, (ledger, rejects) = schema_of(**types), recording_ledger()
    if how == "parquet":
        pq.write_table(pa.Table.from_struct_array(pa.array(rows)), folder / "a", row_group_size=2)
    else:
        write(folder / "a", rows)
    with parsing(how):
        reader = reader or (read_parquet if how == "parquet" else read_jsonl)
        batches = list(reader(LocalInput(folder / "a"), schema, ledger))
    parts = ParquetFiles(folder / "out", schema)
    for batch in batches:
        batch.validate(full=True)
        parts.write(batch)
    kept = pq.read_table(parts.close()[0].path).to_pylist(maps_as_pydicts="strict")
    assert ledger.read == len(kept) + len(rejects)
    return kept, rejects, ledger


every_way = pytest.mark.parametrize("how", ["careful", "fast", "parquet"])


@every_way
def test_a_chat_keeps_its_nulls_and_loses_only_bad_rows(tmp_path, how):
    chats = [
        [{"role": "user", "content": "café"}, {"role": "tool", "content": None}],
        None,
        [{"role": "user", "content": "a"}, {"role": None, "content": "b"}],
        [],
        [None, {"role": "user", "content": ""}],
    ]
    kept, rejects, _ = read(tmp_path, how, [{"chat": chat} for chat in chats], chat=CHAT)
    assert [row["chat"] for row in kept] == chats[:2] + chats[3:]
    assert [reject["line"] for reject in rejects] == [3]
    assert "required field chat[].role" in rejects[0]["reason"]


@every_way
def test_fields_go_by_name_and_take_the_declared_type(tmp_path, how):
    rows = [{"v": {"z": [1.0], "N": n, "deep": {"a": 1}}} for n in ("1", "300")] + [{"v": None}]
    kept, rejects, _ = read(
        tmp_path, how, rows, v="struct<n: int8, z: list<int32>, deep: json, absent: struct<x: bool>?>?"
    )
    assert json.loads(kept[0]["v"].pop("deep")) == {"a": 1}
    assert kept == [{"v": {"n": 1, "z": [1], "absent": None}}, {"v": None}]
    assert 'v.n is "300"' in rejects[0]["reason"]


@every_way
def test_undeclared_keys_and_fields_are_named(tmp_path, how):
    rows = [{"chat": [{"role": "a"}]}] * 6 + [{"chat": [{"role": "a", "tool": 1}], "é": 2}]
    kept, _, ledger = read(tmp_path, how, rows, chat=CHAT)
    assert len(kept) == 7
    assert set(ledger.metadata[UNDECLARED]) == {"é", "chat[].tool"}


@every_way
def test_nothing_is_said_of_another_letter_case_or_when_keys_are_left_out_on_purpose(tmp_path, how):
    assert read(tmp_path, how, [{"TEXT": "a"}], text="string")[2].metadata == {}
    reader = read_parquet if how == "parquet" else read_jsonl
    quiet = read(
        tmp_path, how, [{"text": "a", "b": 1}], lambda *given: reader(*given, warn=False), text="text"
    )
    assert quiet[2].metadata == {}


@pytest.mark.parametrize("how", ["careful", "fast"])
def test_a_new_key_on_every_line_gives_a_bounded_warning(tmp_path, how):
    kept, _, ledger = read(tmp_path, how, [{"a": 1, f"k{n}": 1} for n in range(2000)], a="int8")
    assert (len(kept), len(ledger.metadata[UNDECLARED])) == (2000, 50)


@every_way
def test_leading_zeros_are_counted_once_each(tmp_path, how):
    rows = [{"n": n, "v": {"zip": [n]}} for n in ("007", "0", "10", "-01")]
    kept, _, ledger = read(tmp_path, how, rows, n="int64", v="struct<zip: list<int32>>")
    assert [row["n"] for row in kept] == [7, 0, 10, -1]
    assert {text.split()[0]: count for text, count in ledger.metadata[WARNINGS].items()} == {
        "n": 2,
        "v.zip[]": 2,
    }


@pytest.mark.parametrize("how", ["careful", "fast"])
def test_maps_and_json_items_in_json_lines(tmp_path, how):
    lines = [
        '{"m": { "a" : 1 , "b:,}\\u00e9":null}, "j": [1, "x", {"a": [2]}, null], "i": {"7": true}}',
        '{"m": {}, "j": []}',
        '{"m": {"a": 1, "\\u0061": 2}}',
        '{"m": {"a": "x"}}',
        '{"m": [1]}',
        '{"i": {"1": true, "1.0": false}}',
    ]
    types = {"m": "map<string, int64>?", "j": "list<json>?", "i": "map<int8, bool>?"}
    kept, rejects, _ = read(tmp_path, how, "\n".join(lines), **types)
    assert kept == [
        {"m": {"a": 1, "b:,}é": None}, "j": ["1", '"x"', '{"a": [2]}', None], "i": {7: True}},
        {"m": {}, "j": [], "i": None},
        {"m": {"a": 2}, "j": None, "i": None},
    ]
    assert [reject["line"] for reject in rejects] == [4, 5, 6]


def test_both_paths_agree_on_generated_values(tmp_path):
    draw = random.Random(5)

    def value(shape):
        if draw.random() < 0.06:
            return draw.choice([None, None, "01", "02", "03", 1.5, [], {}, {"A": 1}, [[]], "é\n"])
        if isinstance(shape, list):
            return [value(shape[0]) for _ in range(draw.randrange(3))]
        if isinstance(shape, dict):
            return {key: value(inner) for key, inner in shape.items() if draw.random() < 0.93}
        return shape

    shape = {"v": [{"a": 1, "m": {"x": [{"t": "s"}], "y": [{"t": "u"}]}, "s": {"b": True, "other": 0}}]}
    rows = [row for _ in range(1500) if isinstance(row := value(shape), dict)]
    kind = "list<struct<a: int8, m: map<string, list<struct<t: text>>>?, s: struct<b: bool?>?>>?"
    careful, fast = (read(tmp_path, how, rows, v=kind) for how in ("careful", "fast"))
    assert fast[:2] == careful[:2]
    assert min(map(len, fast[:2])) > 200
    assert fast[2].metadata[WARNINGS] == careful[2].metadata[WARNINGS]


def test_maps_bytes_and_bad_text_in_parquet(tmp_path):
    texts = pa.array([b"a.png", b"\xff", b"c"]).view(pa.string())
    table = pa.table(
        {
            "image": pa.StructArray.from_arrays([pa.array([b"\x89\0", None, b""]), texts], ["bytes", "path"]),
            "m": pa.array([[("1", 2)], None, [("x", 1)]], pa.map_(pa.string(), pa.int64())),
        }
    )
    pq.write_table(table, tmp_path / "a")
    schema = schema_of(image="struct<bytes: binary?, path: string>", m="map<int8, float32>?")
    result = read_file(tmp_path / "a", schema, read_parquet)
    assert result.rows == [
        ({"bytes": b"\x89\0", "path": "a.png"}, [(1, 2.0)]),
        ({"bytes": None, "path": "\ufffd"}, None),
    ]
    assert (result.lines, result.repaired) == ([3], 1)


def test_lists_of_a_fixed_size_in_parquet(tmp_path):
    pq.write_table(pa.table({"v": [[1, 2], None, [3], [4, 5]]}), tmp_path / "a")
    result = read_file(tmp_path / "a", pa.schema({"v": pa.list_(pa.int8(), 2)}), read_parquet)
    assert (result.rows, result.lines) == ([([1, 2],), (None,), ([4, 5],)], [3])


@every_way
@pytest.mark.parametrize(
    ("types", "message"),
    [
        ({"lable": "int64"}, "lacks lable.*Did you mean label"),
        ({"chat": "list<struct<rol: string>>"}, r"lacks chat\[\].rol.*Did you mean role"),
    ],
)
def test_a_mistyped_name_fails_within_the_first_rows(tmp_path, how, types, message):
    rows = [{"label": 1, "chat": [{"role": "user"}]}] * (2 if how == "parquet" else 1001)
    with pytest.raises(DataError, match=message):
        read(tmp_path, how, rows, **types)


def test_a_name_like_no_other_fails_too_and_a_short_file_has_the_hint_in_its_rejects(tmp_path):
    with pytest.raises(DataError, match=r"first 10,000 rows\. Its undeclared keys are text"):
        read(tmp_path, "fast", [{"text": "a"}] * 10_001, body="string")
    assert "did you mean text?" in read(tmp_path, "careful", [{"text": "a"}], txt="string")[1][0]["reason"]


@pytest.mark.parametrize("how", ["careful", "fast"])
def test_a_key_that_one_row_has_is_not_mistyped(tmp_path, how):
    kept, rejects, _ = read(tmp_path, how, [{"label": 1}] + [{"labels": 1}] * 1500, label="int8")
    assert (len(kept), len(rejects)) == (1, 1500)
