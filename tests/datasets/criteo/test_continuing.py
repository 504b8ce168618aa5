"""A model that goes on training: a frozen vocabulary, a split by hash, and a word when either is missing."""

import re
import shutil
from pathlib import Path

import pytest

import shardwell
from shardwell.cli.main import run
from shardwell.datasets.criteo import units, unpack
from shardwell.errors import SyncFailed
from shardwell.reading.refs import find_commit
from shardwell.report.artifacts import revision_markdown
from tests.support.criteo import as_text, criteo_rows
from tests.support.criteo_rules import by_the_rules, examples_in, field_figures, stored, vocabulary
from tests.support.dolma import write_dolma_mirror
from tests.support.stores import command, refresh

ROWS = criteo_rows(900)
for number, row in enumerate(ROWS):
    row[1] = str(number)  # The first weight tells the row.
    if number % 7 == 0:
        row[15] = ("é", "word", "1234")[number % 3]
OLD = ROWS[:600]
TO_TRAIN = ("test", "train")
SMALL = {"threshold": 3, "line_per_sample": 10, "format": "parquet"}
FROZEN = {"vocabulary": "criteo/first@1", "line_per_sample": 10, "format": "parquet"}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(unpack, "BLOCK_BYTES", 40_000)
    monkeypatch.setattr(units, "UNIT_ROWS", 300)
    (tmp_path / "rows.tsv").write_text(as_text(OLD))
    return tmp_path / "rows.tsv"


def sync(file, name, chosen):
    return shardwell.sync("criteo", mirror=file, set=chosen, as_=name, inline=True)


def sides(ref, top):
    """Each row's split, by its number. `top` is the highest of those."""
    return {
        round(memoryview(weights).cast("f")[0] * top): split
        for split, examples in examples_in(ref).items()
        for _, weights, _ in examples
    }


def everything(ref):
    return sorted(example for examples in examples_in(ref).values() for example in examples)


def moves(before, after):
    return [sum((before[n], after.get(n)) == way for n in before) for way in (TO_TRAIN, TO_TRAIN[::-1])]


@pytest.mark.parametrize("rows", [ROWS, ROWS[600:] + ROWS[100:600]], ids=["appended", "reordered"])
def test_a_refresh_says_how_many_ids_and_rows_have_moved(file, rows):
    assert sync(file, "first", SMALL).warnings == ()
    assert command("gc").code == 0
    file.write_text(as_text(rows))
    about_ids, about_rows = refresh()[0]["criteo/first"]["warnings"]

    old, new = by_the_rules(OLD, 3).ids, by_the_rules(rows, 3).ids
    moved = sum(new.get(value) != id for value, id in old.items())
    assert f"vocabulary differs from that of criteo/first@1: {moved} of its {len(old)} " in about_ids
    assert "--set vocabulary=criteo/first@1" in about_ids
    to_train, to_test = moves(sides("criteo/first@1", 599), sides("criteo/first@2", 899))
    assert min(moved, to_train, to_test) > 0
    assert about_rows.startswith(
        f"{to_train + to_test} rows changed splits since criteo/first@1: {to_train} "
    )
    assert "--set split=hash" in about_rows

    encoding = command("diff", "criteo/first", "--json").json["encoding"]
    assert (encoding["vocabulary"]["moved"], encoding["rows"]["to_test"]) == (moved, to_test)
    assert (encoding["vocabulary"]["added"], encoding["vocabulary"]["maxima"][0]) == (
        len(new.keys() - old),
        "val_1",
    )
    assert encoding["warnings"] == [about_ids, about_rows]
    assert about_rows in " ".join(command("diff", "criteo/first").out.split())
    assert refresh()[0]["criteo/first"]["warnings"] == []


@pytest.mark.parametrize("format", ["parquet", "mindrecord"])
def test_without_the_hashes_of_a_revision_its_rows_are_matched_by_position(file, store, format):
    file.write_text(as_text(ROWS[:605]))
    sync(file, "first", SMALL | {"format": format})
    shutil.rmtree(store / "criteo/_work")
    file.write_text(as_text(ROWS))
    to_train, to_test = moves(
        sides("criteo/first@1", 604), sides(sync(file, "first", SMALL | {"format": format}).ref, 899)
    )
    found = command("diff", "criteo/first", "--json").json["encoding"]
    assert found["rows"] == {
        "moved": to_train + to_test,
        "to_train": to_train,
        "to_test": to_test,
        "by_position": True,
    }
    assert "if rows were only added" in found["warnings"][1]


@pytest.mark.parametrize("format", ["parquet", "mindrecord"])
def test_a_frozen_vocabulary_and_a_hash_split_survive_growth_and_the_loss_of_their_source(file, format):
    sync(file, "first", SMALL)
    ids, rules = vocabulary("criteo/first"), by_the_rules(OLD, 3)
    chosen = FROZEN | {"vocabulary": "criteo/first", "split": "hash", "format": format, "line_per_sample": 1}
    before = sides(sync(file, "frozen", chosen).ref, 599)
    file.write_text(as_text(ROWS[700:] + ROWS[:700], ",", "\r\n"))
    assert sync(file, "first", SMALL).ref == "criteo/first@2"
    assert command("remove", "criteo/first").code == command("gc").code == 0

    result = refresh()[0]["criteo/frozen"]
    assert (result["ref"], result["warnings"]) == ("criteo/frozen@2", [])
    assert everything("criteo/frozen") == sorted(map(rules.encode, ROWS))
    after = sides("criteo/frozen", 599)
    assert before.items() < after.items()
    assert 60 < list(after.values()).count("test") < 120
    assert vocabulary("criteo/frozen") == ids
    assert result["metadata"]["settings"]["vocabulary"] == "criteo/first@1"
    assert result["metadata"]["field_statistics"] == {
        split: field_figures([row for n, row in enumerate(ROWS) if after[n] == split], rules)
        for split in ("train", "test")
    }
    assert [command("verify", f"criteo/frozen@{number}").code for number in (1, 2)] == [0, 0]
    assert not sync(file, "frozen", chosen | {"vocabulary": "criteo/first@1"}).changed


def test_a_hash_split_packs_each_split_into_whole_records(file):
    chosen = SMALL | {"split": "hash", "test_size": 0.3, "line_per_sample": 7}
    rows = examples_in(sync(file, "rows", chosen).ref)
    result = sync(file, "records", chosen | {"format": "mindrecord"})
    assert examples_in(result.ref) == {split: its[: len(its) // 7 * 7] for split, its in rows.items()}
    assert result.dropped == {"after the last full record": sum(len(its) % 7 for its in rows.values())}
    assert examples_in(sync(file, "other", chosen | {"seed": 1}).ref)["test"] != rows["test"]
    assert (
        "the same test_size and seed"
        in command("diff", "criteo/rows", "criteo/other", "--json").json["encoding"]["warnings"][0]
    )


def test_the_hash_of_a_row_never_changes(file):
    """Stores rely on it."""
    found = sides(sync(file, "hashed", SMALL | {"split": "hash"}).ref, 599)
    assert [n for n in range(69) if found[n] == "test"] == [0, 14, 26, 36, 55, 68]


def test_a_hash_split_that_would_be_empty_says_what_helps(file):
    with pytest.raises(SyncFailed, match=r"test split would be empty.*record of 200.*test_size=0\."):
        sync(file, "hashed", {"split": "hash", "line_per_sample": 200})


def test_added_rows_leave_the_files_of_a_frozen_hashed_config(file):
    sync(file, "first", SMALL)
    before = {one.path for one in stored(sync(file, "frozen", FROZEN | {"split": "hash"}).ref) if one.rows}
    file.write_text(as_text(ROWS))
    assert len(before & {one.path for one in stored(refresh()[0]["criteo/frozen"]["ref"])}) >= 2


def test_a_damaged_copy_of_the_vocabulary_is_restored_while_any_config_has_it(file):
    sync(file, "first", SMALL)
    (copy,) = (
        Path(path) for one, path in stored(sync(file, "frozen", FROZEN).ref).items() if "vocab" in one.path
    )
    sound = copy.read_bytes()
    copy.write_bytes(sound[::-1])
    assert (refresh("criteo/frozen")[1], copy.read_bytes()) == (0, sound)
    command("remove", "criteo/first")
    copy.unlink()
    outcomes, code = refresh("criteo/frozen")
    assert (code, "no sound copy" in outcomes["criteo/frozen"]["error"]) == (1, True)


def test_a_vocabulary_that_cannot_be_used_is_refused_before_any_work(file, store, tmp_path):
    sync(file, "first", SMALL)
    write_dolma_mirror(tmp_path / "dolma", shards=1, documents=2)
    shardwell.sync("dolma", mirror=tmp_path / "dolma", inline=True)
    before = set(store.rglob("*"))
    for dataset, settings, message in [
        ("criteo", ["vocabulary=criteo/absent"], "has no criteo/absent"),
        ("criteo", ["vocabulary=criteo/first@2"], "has no revision 2"),
        ("criteo", ["vocabulary="], "takes a stored revision"),
        ("criteo", ["vocabulary=dolma"], "dolma/v1_7@1 is not a revision of criteo"),
        ("criteo", ["vocabulary=criteo/first", "threshold=100"], "made with threshold=3"),
        ("criteo/terabyte", ["vocabulary=criteo/first"], "made from criteo/default"),
    ]:
        flags = [word for setting in settings for word in ("--set", setting)]
        ran = command("sync", dataset, "--mirror", file, "--inline", *flags)
        assert (ran.code, message in ran.err) == (2, True), ran.err
    assert set(store.rglob("*")) == before


def test_the_fields_and_what_moved_are_shown_wherever_a_revision_is(file, tmp_path, capsys):
    def printed(*words):
        capsys.readouterr()
        assert run(list(map(str, words))) == 0
        return " ".join(capsys.readouterr().out.split())

    sync(file, "first", SMALL)
    file.write_text(as_text([*row[:3], "500", *row[4:14], "", *row[15:]] for row in ROWS))
    sync(file, "first", SMALL)
    flags = [f"--set={key}={value}" for key, value in FROZEN.items()]
    assert "unknown values of train test" in (
        said := printed("sync", "criteo", "--mirror", file, "--inline", *flags)
    )
    assert "cat_1 100% 100%" in said
    assert "cat_1 100% 0 0%" in printed("info", "criteo/first")

    found = command("diff", "criteo/first", "--json").json["features"]
    moved = {(one["feature"], one["kind"]) for one in found if one["split"] == "train"}
    assert {("cat_1", "missing"), ("val_3", "distribution")} <= moved
    assert not moved & {("cat_6", "missing"), ("val_4", "distribution"), ("val_4", "missing")}
    printed("report", "criteo/first", "-o", tmp_path / "report.html")
    pages = (tmp_path / "report.html").read_text(), revision_markdown(*find_commit("criteo/first"))
    for text in (printed("diff", "criteo/first"), *pages):
        assert "The vocabulary differs" in text
    assert all("Unknown" in page and re.search(r"cat\\?_26", page) for page in pages)
