"""What a well-formed file may get wrong is said, and an ordinary file is left in peace."""

import pytest

from shardwell.errors import DataError
from shardwell.formats.csv import blocks, reader
from tests.support.tables import read_bytes, schema_of

SCHEMA = schema_of(id="int64", text="string")


@pytest.mark.parametrize("delimiter", [",", "\t", "::"])
@pytest.mark.parametrize("between", [0, 1, 20_000])
def test_rows_inside_a_quoted_cell_are_named(tmp_path, delimiter, between):
    data = ('id,text\n1,a\n2,"opens\n' + "3,b\n" * between + '4,closes"\n5,c\n').replace(",", delimiter)
    (warning,) = read_bytes(tmp_path, data, SCHEMA, delimiter=delimiter).warnings
    assert all(part in warning for part in ("line 3", f"({between + 1} in all)", "csv.quote"))
    for quote, rows in (('"', 3), ("", between + 4)):
        result = read_bytes(tmp_path, data, SCHEMA, delimiter=delimiter, quote=quote)
        assert (len(result.rows), result.warnings) == (rows, [])


@pytest.mark.parametrize(
    "cell", ["Dear Ann,\nwell, yes", "a\n\nb\n", "In short\n1, 2", "x\ny,z", "a\n1,b\nc\nd"]
)
def test_prose_over_several_lines_is_no_cause(tmp_path, cell):
    result = read_bytes(tmp_path, f'id,text\n1,"{cell}"\n2,b\n', SCHEMA)
    assert (result.rows, result.warnings) == ([(1, cell), (2, "b")], [])


def test_lost_zeros_are_counted(tmp_path):
    result = read_bytes(tmp_path, "id,text\n0,a\n007,007\n10,a\n02116,a\n-05,a\n0x,a\n", SCHEMA)
    (warning,) = result.warnings
    assert warning.startswith("id lost its leading zeros in 3 ")


def test_undeclared_columns_are_named(tmp_path):
    assert read_bytes(tmp_path, ",ID,note,text,\n0,1,x,a,\n", SCHEMA).undeclared == ["note"]


def test_a_column_without_a_name_goes_by_its_place(tmp_path):
    data = ",id,text,\nfoo,1,a,\nbar,2,b,\n"
    assert read_bytes(tmp_path, data, SCHEMA).undeclared == ["column_1"]
    assert read_bytes(tmp_path, data, schema_of(id="int64", column_1="string")).rows == [
        (1, "foo"),
        (2, "bar"),
    ]


@pytest.mark.parametrize("header", ["id,txet", "idd,txet"])
def test_a_mistyped_column_gets_the_name_that_is_there(tmp_path, header):
    with pytest.raises(DataError, match=r"Did you mean '(txet' for 'text|idd' for 'id)'"):
        read_bytes(tmp_path, f"{header}\n1,a\n", SCHEMA)


def test_a_total_is_named_until_the_setting_is_given(tmp_path):
    data = "text,id\nTotal Recall,1\nb,2\nGrand total:,3\n,\n"
    (warning,) = read_bytes(tmp_path, data, SCHEMA).warnings
    assert "line 4" in warning
    assert "csv.skip_last_rows" in warning
    assert read_bytes(tmp_path, data, SCHEMA, skip_last_rows=0).warnings == []
    assert read_bytes(tmp_path, "text,id\nTotal Recall,1\n", SCHEMA).warnings == []


@pytest.mark.parametrize("size", [4, 9, 4000])
@pytest.mark.parametrize(("first", "last"), [(1, 1), (3, 4), (0, 12), (12, 0)])
def test_rows_are_skipped_wherever_blocks_are_cut(tmp_path, monkeypatch, size, first, last):
    monkeypatch.setattr(reader, "BLOCK_BYTES", size)
    monkeypatch.setattr(blocks, "HEAD_BYTES", size)
    data = "id,text\n" + "".join(f'{at},"a\nb"\n\n' for at in range(10))
    result = read_bytes(tmp_path, data, SCHEMA, skip_first_rows=first, skip_last_rows=last)
    assert [row[0] for row in result.rows] == list(range(first, 10 - last))


def test_a_long_delimiter_leaves_its_parts_alone(tmp_path):
    for tail, text in (("b", "b"), ('"b::c"', "b::c")):
        result = read_bytes(tmp_path, f"id::text\n1::a: b:\n2::{tail}\n", SCHEMA, delimiter="::")
        assert result.rows == [(1, "a: b:"), (2, text)]
