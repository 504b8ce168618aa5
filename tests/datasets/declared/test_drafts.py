"""Drafts of files as they are published: each keeps every row, or says what is open."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwell.datasets.declared.guess_splits import splits_of
from tests.support.declarations import rows_of, sync, texts_of, write
from tests.support.host import serving
from tests.support.packing import tar_of, warc_record, zip_of

RECORDS = [{"q": "Why?", "n": 1}, {"q": "How?", "n": 2}]
QUIZ = "What melts first?,Ice,Iron,Salt,A\nWhat is two and two?,3,4,5,B\nWhich one swims?,Cod,Hen,Ant,A\n"


@pytest.mark.parametrize(
    ("paths", "splits", "in_doubt"),
    [
        ("train/en/a.csv test/en/deep/a.csv dev/a.csv", "train test validation", False),
        ("train/test_tubes.csv test/train_stations.csv", "train test", True),
        ("test/a.csv test/train_stations.csv", "test test", True),
        ("testset.csv myTestData.csv c4-train.001.json.gz", "test test train", False),
        ("eval.csv train.csv", "test train", True),
        ("split=test/a.csv en_train/a.csv test.zip/a.csv", "test train test", False),
        ("dev/corpus/train.csv dev/corpus/test.csv", "train test", True),
        ("unit-test-logs/a.csv unit-test-logs/contest.csv", "train train", True),
        ("extra.csv train.csv", "train train", True),
        (
            "holdout.csv a.devtest newstest2014.en tests/a.csv trainval.csv",
            "test test test test train",
            False,
        ),
        ("tests/data/a.csv tests/data/b.csv", "train train", True),
        ("train-and-test/train.csv train-and-test/test.csv", "train test", False),
        ("env=test/a.csv env=dev/a.csv", "test validation", True),
        ("latest.csv devices.csv", "train train", False),
    ],
)
def test_the_outermost_folder_decides_the_split_and_then_the_file(paths, splits, in_doubt):
    found, doubts = splits_of(paths.split())
    assert (found, bool(doubts)) == (splits.split(), in_doubt)


def test_a_folder_of_splits_syncs_each_file_once(tmp_path, init):
    files = {
        "train": ["train/en/a", "train/test_tubes"],
        "test": ["eval", "test/en/a", "test/train_x", "testset"],
    }
    for path in (*files["train"], *files["test"]):
        write(tmp_path / f"data/{path}.jsonl", [{"text": path}])
    write(tmp_path / "data/dataset_info.json", "{}")
    assert "[files]" in init("data")["warnings"]
    sync("mine.toml")
    assert {split: sorted(texts_of("mine", split)) for split in files} == files


@pytest.mark.parametrize(
    ("content", "records"),
    [
        (json.dumps(RECORDS, indent=1), None),
        (json.dumps(RECORDS), None),
        (json.dumps({"licences": [{"id": 1}], "a": {"data": RECORDS}}, indent=1), "a.data"),
        (json.dumps({"version": 1, "data": RECORDS}), "data"),
        ("\n".join(json.dumps(record, indent=2) for record in RECORDS), "."),
    ],
)
def test_json_gives_a_row_for_each_record(tmp_path, init, content, records):
    write(tmp_path / "a.json", content)
    drafted = init("a.json")
    assert (drafted["format"], drafted.get("records")) == ("json", records)
    sync("mine.toml")
    assert rows_of("mine") == [("Why?", 1), ("How?", 2)]


def test_a_long_json_document_is_drafted_from_its_start(tmp_path, init):
    write(tmp_path / "a.json", json.dumps({"data": [{"text": "word " * 2000}] * 300}))
    drafted = init("a.json")
    assert (drafted["records"], drafted["columns"]) == ("data", {"text": "text"})


@pytest.mark.parametrize(
    "content",
    [
        "Miller:\nThe wheel is still, and so am I.\n\nBoy:\nI shall mend it.\n",
        "Well, yes.\nNo, never.\nFine, then.\n",
        "text\nhello world\nwell, hello there\n",
        "\tAn indented line.\n\tAnd another.\n",
        "int a = 1;\nint b = 2;\n",
        "It cost 1,000\nWe paid 2,500\n",
        "[Chapter 1]\nIt began.\n",
        "{{title}}\nIt began.\n",
        "one line only",
    ],
)
def test_a_file_is_not_a_table_for_want_of_a_better_guess(tmp_path, init, content):
    write(tmp_path / "a.txt", content)
    assert init("a.txt")["format"] == "text"
    sync("mine.toml")
    assert texts_of("mine") == [line for line in content.split("\n") if line]


def test_files_of_an_unknown_ending_are_drafted_by_their_bytes(tmp_path, init):
    members = {"w/wiki.train.tokens": b"one\n", "w/wiki.test.tokens": b"two\n", "w/run.sh": b"ls\n"}
    write(tmp_path / "w.zip", zip_of(members))
    assert "leaves out w/run.sh" in init("w.zip")["warnings"]
    sync("mine.toml")
    assert (texts_of("mine", "train"), texts_of("mine", "test")) == (["one"], ["two"])


def test_a_folder_of_documents_says_what_a_row_is_and_what_it_lacks(tmp_path, init):
    for path in ("pos/1", "pos/2", "neg/1", "neg/2"):
        write(tmp_path / f"data/{path}.md", "A film.\nIt ends.\n")
    warnings = init("data")["warnings"]
    assert 'unit = "file"' in warnings
    assert "label=neg" in warnings


def test_a_delimiter_on_every_line_beats_one_inside_cells(tmp_path, init):
    write(tmp_path / "a.dat", "1::Up (2009)::Fun|Sad\n2::Heat (1995)::Crime\n3::Big (1988)::Fun|Odd|Old\n")
    init("a.dat")
    sync("mine.toml")
    assert rows_of("mine")[1:] == [(2, "Heat (1995)", "Crime"), (3, "Big (1988)", "Fun|Odd|Old")]


@pytest.mark.parametrize(
    ("content", "rows"), [(",x\nfoo,1\nbar,2\n", [("foo", 1), ("bar", 2)]), (",x\n0,5\n1,7\n", [(5,), (7,)])]
)
def test_an_index_without_a_name_is_kept_unless_it_only_counts(tmp_path, init, content, rows):
    write(tmp_path / "a.csv", content)
    init("a.csv")
    sync("mine.toml")
    assert rows_of("mine") == rows


def test_wet_is_known_by_its_bytes(tmp_path, init):
    write(tmp_path / "a.gz", warc_record(b"a\tb\nc\td"))
    assert init("a.gz")["format"] == "wet"
    sync("mine.toml")
    assert rows_of("mine")[0][:2] == ("a\tb\nc\td", "https://example.org/1")


@pytest.mark.parametrize(
    ("files", "rows", "doubt"),
    [
        ([QUIZ], 3, True),
        ([QUIZ.replace("Hen,Ant,A", "Hen,Ant,C")], 3, True),
        (["Ann,2024-01-02\nBo,2024-01-03\n"], 2, True),
        (["apple,red\nlime,green\n"], 1, True),
        (["apple,red\nlime,green\n", "plum,blue\nfig,brown\n"], 4, True),
        ([QUIZ, "Which is a tree?,Oak,Moss,Fern,A\nHow many?,1,2,3,C\n"], 5, True),
        (["fruit,n\napple,1\n", "plum,2\nfig,3\n"], 3, True),
        (["fruit,colour\napple,red\n", "Colour,Fruit\nblue,plum\n"], 2, False),
        (["tweet,mood\nhi,glad\n", "tweet\nbye\n"], 2, True),
        (["land,2024-01-02,2024-01-03\nPeru,1,2\n"], 1, False),
        (["0,1\n5,6\n", "0,1\n7,8\n"], 2, False),
        (["question,answer\nWhy?,So\n"], 1, False),
        (["text\nhello world\nwell, hello there\n"], 2, False),
    ],
)
def test_a_first_row_is_kept_or_its_loss_is_said(tmp_path, init, files, rows, doubt):
    for at, content in enumerate(files):
        write(tmp_path / f"data/{at}.csv", content)
    assert ("csv.header" in init("data")["warnings"]) == doubt
    result = sync("mine.toml").rows
    assert result.read == result.kept == rows


@pytest.mark.parametrize("mark", ["::", "|||", "<SEP>", " +++$+++ ", "\x01", "~|~"])
def test_a_rare_delimiter_is_found(tmp_path, init, mark):
    rows = [
        (1, "Up: A Tale, The", "a|b", "00111"),
        (2, "Down", "c", "22333"),
        (3, "Out, Far", "d|e", "44555"),
    ]
    write(tmp_path / "a.dat", "".join(mark.join(map(str, row)) + "\n" for row in rows))
    assert init("a.dat")["csv"] == {"delimiter": mark, "header": False}
    sync("mine.toml")
    assert rows_of("mine") == rows


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        (
            "site,mass,len\n,kg,m\na,1,2\nb,3,4\n",
            ["line 2 (,kg,m)", "csv.skip_first_rows", "strings of mass, len"],
        ),
        ("item,n\na,1\nb,2\nTOTAL,3\n", ["line 4 (TOTAL,3)", "csv.skip_last_rows"]),
        ("item,n,m\na,10,5\nb,20,6\nAll,30,11\n", ["line 4 (All,30,11)", "csv.skip_last_rows"]),
        ("item,n\na,1\nb,2\nc,5\nSource: us\n", ["line 5 (Source: us)", "csv.skip_last_rows"]),
        ('id\ttext\n1\t"opens\n2\tb\n3\tcloses"\n', ["line 2", "csv.quote"]),
    ],
)
def test_a_row_that_may_not_be_data_is_named(tmp_path, init, content, parts):
    write(tmp_path / "a.csv", content)
    warnings = init("a.csv")["warnings"]
    assert [part for part in parts if part not in warnings] == []


def test_every_footer_and_every_folder_gives_its_columns(tmp_path, init):
    for at in range(9):
        path = write(tmp_path / f"data/label=l{at}/part.parquet", b"")
        pq.write_table(pa.table({"n": [at]} | ({"late": ["x"]} if at == 5 else {})), path)
    drafted = init("data")
    assert drafted["files"] == {"train": ["data/label=*/*.parquet"]}
    assert drafted["columns"] == {"n": "int64?", "late": "string?", "label": "string"}
    sync("mine.toml")
    assert rows_of("mine")[5] == (5, "x", "l5")


def test_remote_footers_come_by_ranges(tmp_path, init):
    for name in "ab":
        pq.write_table(pa.table({name: [1]}), write(tmp_path / f"site/{name}.parquet", b""))
    with serving(tmp_path / "site") as host:
        assert list(init(f"{host.url}/a.parquet", f"{host.url}/b.parquet")["columns"]) == ["a", "b"]


@pytest.mark.parametrize("argument", ["a.zip", "a.tgz", "a.zip::*/*/*.txt"])
def test_an_archive_is_drafted_by_its_members(tmp_path, init, argument):
    members = {"c/README.txt": b"no", "c/train/1.txt": b"a", "c/train/2.txt": b"b", "c/test/1.txt": b"t"}
    write(tmp_path / "a.zip", zip_of(members | {"__MACOSX/c/train/._1.txt": b"\0"}))
    write(tmp_path / "a.tgz", tar_of(members, "w:gz"))
    init(argument)
    sync("mine.toml")
    assert (texts_of("mine", "train"), texts_of("mine", "test")) == (["a", "b"], ["t"])


def test_a_late_leading_zero_in_the_sample_makes_a_string(tmp_path, init):
    write(tmp_path / "a.jsonl", [{"code": 1}] * 12_000 + [{"code": "007"}])
    assert init("a.jsonl")["columns"] == {"code": "string"}
