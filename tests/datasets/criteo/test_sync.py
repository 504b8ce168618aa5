"""Criteo from mirror to revision, against the plain statement of its rules."""

import gzip
import json
import os
import pickle
import re
import shutil
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shardwell
from shardwell.cli.main import run
from shardwell.datasets.criteo import criteo, tables, units, unpack
from shardwell.datasets.criteo.export import export_criteo
from shardwell.errors import SyncFailed, UsageError
from shardwell.model.receipt import Rows
from tests.support.criteo import as_text, criteo_rows
from tests.support.criteo_rules import (
    by_the_rules,
    examples_in,
    mindrecord_examples,
    mindrecord_records,
    stored,
    vocabulary,
)

ROWS = criteo_rows(617)
UNLABELLED = [["", *row[1:]] for row in criteo_rows(40, seed=1)]
SMALL = {"threshold": 3, "line_per_sample": 10}
PARQUET = SMALL | {"format": "parquet"}


@pytest.fixture
def mirror(tmp_path):
    folder = tmp_path / "mirror"
    folder.mkdir()
    (folder / "train.txt").write_text(as_text(ROWS))
    (folder / "test.txt").write_text(as_text(row[1:] for row in UNLABELLED))
    return folder


@pytest.fixture
def strict_umask():
    before = os.umask(0o077)
    yield
    os.umask(before)


def sync(mirror, chosen, **options):
    return shardwell.sync("criteo", mirror=mirror, set=chosen, inline=True, **options)


def pickles_of(ref, target, store=None):
    """The pickles, which a Parquet revision has the facts for too."""
    assets = {file: path for file, path in stored(ref, store).items() if file.kind == "asset"}
    export_criteo([(file, partial(shutil.copy, path)) for file, path in assets.items()], target)
    return {path.stem: pickle.loads(path.read_bytes()) for path in (target / "stats_dict").iterdir()}


def first_file(ref, split):
    return shardwell.open(ref).files(split)[0]


NUMBERS = st.sampled_from(
    ["", "0", "-0", "1", "-3", "7", "260.0", "0.1", "16777217", "1e3", "12345678901234567"]
)
WORDS = st.sampled_from(
    ["", "00001234", "12e45678", "00000000", "ffffffff", "FFFFFFFF", "1234", "a", "é", "a b"]
)


@settings(max_examples=25)
@given(
    cells=st.lists(
        st.tuples(st.sampled_from("01"), NUMBERS, NUMBERS, WORDS, WORDS), min_size=12, max_size=40
    ),
    threshold=st.integers(0, 4),
    line_per_sample=st.integers(1, 3),
    seed=st.integers(0, 2**32 - 1),
    block_bytes=st.sampled_from([600, 2000, 10**6]),
    step_rows=st.sampled_from([7, 1000]),
)
def test_any_input_follows_the_rules_however_it_is_cut(
    cells, threshold, line_per_sample, seed, block_bytes, step_rows
):
    rows = [[label, a, *["5"] * 11, b, c, *[d, c] * 12, d] for label, a, b, c, d in cells]
    chosen = {"threshold": threshold, "line_per_sample": line_per_sample, "seed": seed, "test_size": 0.5}
    wanted = by_the_rules(rows, **chosen)
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        patch.setattr(unpack, "BLOCK_BYTES", block_bytes)
        patch.setattr(units, "UNIT_ROWS", step_rows)
        patch.setattr(tables, "_FIRST_SLOTS", 4)
        file, store = Path(name, "rows.tsv"), Path(name, "store")
        file.write_text(as_text(rows))
        if len(wanted.splits) < 2:
            with pytest.raises(SyncFailed, match="split would be empty"):
                sync(file, chosen | {"format": "parquet"}, store=store)
            return
        result = sync(file, chosen | {"format": "parquet"}, store=store)
        assert examples_in(result.ref, store) == wanted.splits
        assert vocabulary(result.ref, store).to_pylist()[39:] == [
            {"column": f"cat_{column + 1}", "value": value, "count": wanted.counts[column][value], "id": id}
            for (column, value), id in wanted.ids.items()
        ]
        pickles = pickles_of(result.ref, Path(name, "out"), store)
    assert repr(list(pickles["val_min_dict"].values())) == repr(wanted.minimum)
    assert repr(list(pickles["val_max_dict"].values())) == repr(wanted.maximum)
    assert [list(c.items()) for c in pickles["cat_count_dict"].values()] == [
        list(c.items()) for c in wanted.counts
    ]


@pytest.mark.parametrize(("block_bytes", "step_rows"), [(10**6, 10**6), (20_000, 100)])
def test_the_first_mindrecord_file_leads_to_every_record(
    mindspore, mirror, monkeypatch, block_bytes, step_rows
):
    monkeypatch.setattr(unpack, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(units, "UNIT_ROWS", step_rows)
    result, wanted = sync(mirror, SMALL), by_the_rules(ROWS, **SMALL)
    assert (result.rows, result.dropped) == (Rows(617, 610, 7), {"after the last full record": 7})
    for split, files in {"train": 21, "test": 3}.items():
        assert len(shardwell.open(result.ref).files(split)) == files
        assert (
            mindrecord_examples(first_file(result.ref, split))
            == wanted.splits[split][: len(wanted.splits[split]) // 10 * 10]
        )
    facts = json.loads(Path(shardwell.open(result.ref).directory, "metadata.json").read_text())
    assert facts["vocabulary_size"] == result.metadata["vocabulary_size"] == 39 + len(wanted.ids)


def test_a_damaged_mindrecord_file_is_restored_in_place(mindspore, mirror):
    result = sync(mirror, SMALL)
    files = [Path(path) for file, path in stored(result.ref).items() if "mindrecord04" in file.path]
    sound = [file.read_bytes() for file in files]
    files[0].write_bytes(sound[0][:-1] + b"!")
    assert run(["verify", result.ref]) == 1
    assert run(["refresh", "--inline"]) == 0
    assert (len(files), [file.read_bytes() for file in files]) == (2, sound)
    assert sync(mirror, SMALL).ref == result.ref


def test_records_stay_whole_around_rejected_lines(mindspore, mirror):
    (mirror / "train.txt").write_text(as_text([*ROWS[:9], ["1", "2"], *ROWS[9:19], ["x"] * 40, *ROWS[19:]]))
    (mirror / "test.txt").write_text(as_text([UNLABELLED[0][1:], ["not", "for", "MindRecord"]]))
    with pytest.raises(SyncFailed, match=r"line 10 .*2 fields instead of 40"):
        sync(mirror, SMALL | {"line_per_sample": 50})
    result = sync(mirror, SMALL | {"line_per_sample": 50}, max_rejected_rows=2)
    assert result.rows == Rows(read=619, kept=600, filtered=17, rejected=2)
    # Fewer records than files, so some files are empty.
    assert {len(record["label"]) for record in mindrecord_records(first_file(result.ref, "train"))} == {50}
    examples = mindrecord_examples(first_file(result.ref, "train"))
    assert (
        examples
        == by_the_rules(ROWS, 3, line_per_sample=50).splits["train"][: result.metadata["train_records"] * 50]
    )


def test_an_export_is_a_working_set_that_anyone_may_read(mindspore, strict_umask, mirror, tmp_path):
    result, target = sync(mirror, SMALL), tmp_path / "out"
    assert run(["export", result.ref, str(target)]) == 0
    pickles = {path.name for path in (target / "stats_dict").iterdir()}
    assert pickles == {"val_min_dict.pkl", "val_max_dict.pkl", "cat_count_dict.pkl"}
    assert (target / "vocabulary.parquet").exists()
    wanted = [target, target / "metadata.json", *target.glob("[sm]*/"), *target.glob("[sm]*/*")]
    assert [path for path in wanted if path.stat().st_mode & 0o044 != 0o044] == []
    records = mindrecord_records(target / "mindrecord" / "train_input_part.mindrecord00")
    assert len(records) == result.metadata["train_records"]


def test_parquet_keeps_every_row_and_encodes_the_test_file(mirror):
    result, wanted = sync(mirror, PARQUET), by_the_rules(ROWS, **SMALL)
    assert result.rows == Rows(read=657, kept=657)
    assert examples_in(result.ref) == wanted.splits | {"unlabelled": list(map(wanted.encode, UNLABELLED))}
    table = vocabulary(result.ref).to_pylist()
    assert [row["id"] for row in table] == list(range(result.metadata["vocabulary_size"]))
    assert sum(row["count"] for row in table if row["column"] == "cat_9") == 617


def archive(mirror, name="dac.tar.gz", files=("test.txt", "train.txt")):
    with tarfile.open(mirror.parent / name, "w:gz") as tar:
        for file in files:
            tar.add(mirror / file, f"./dac/{file}")
    shutil.rmtree(mirror)
    mirror.mkdir()
    return (mirror.parent / name).rename(mirror / name)


def in_origin_data(mirror):
    moved = mirror.rename(mirror.parent / "origin_data")
    return moved.parent


def gzipped(mirror):
    for name in ("train", "test"):
        (mirror / f"{name}.csv.gz").write_bytes(
            gzip.compress((mirror / f"{name}.txt").read_bytes().replace(b"\t", b","))
        )
        (mirror / f"{name}.txt").unlink()
    return mirror


@pytest.mark.parametrize(
    "rearrange", [archive, lambda mirror: archive(mirror).parent, in_origin_data, gzipped]
)
def test_another_form_of_the_mirror_replaces_the_input_and_gives_the_same_files(mirror, rearrange):
    before = stored(sync(mirror, PARQUET).ref)
    after = sync(rearrange(mirror), PARQUET)
    assert after.rows == Rows(read=657, kept=657)
    assert stored(after.ref) == before


@pytest.mark.parametrize(
    ("prepare", "chosen", "message"),
    [
        (lambda mirror: (mirror / "train.txt").unlink(), PARQUET, "holds no Criteo data"),
        (lambda mirror: archive(mirror, files=["test.txt"]), PARQUET, "holds no train.txt"),
        (lambda mirror: (mirror / "test.txt").write_text("a,b\n"), PARQUET, "test.txt is not Criteo data"),
        (lambda mirror: (mirror / "test.txt").write_text(""), PARQUET, "test.txt has no rows"),
        (lambda mirror: None, PARQUET | {"test_size": 0.001}, "test split would be empty.*test_size=0"),
        (lambda mirror: None, {}, "617 usable rows, too few for one record of 1,000"),
    ],
)
def test_input_that_cannot_be_used_gets_a_clear_message(mindspore, mirror, prepare, chosen, message):
    prepare(mirror)
    with pytest.raises(SyncFailed) as failure:
        sync(mirror, chosen)
    result = failure.value.result
    assert re.search(message, " ".join([result.error, *(one.error for one in result.failures)]))


@pytest.mark.parametrize("text", ["", "a,b\n"])
def test_mindrecord_has_no_use_for_the_test_file(mindspore, mirror, text):
    (mirror / "test.txt").write_text(text)
    assert sync(mirror, SMALL).rows == Rows(617, 610, 7)


def test_no_test_split_when_none_is_asked_for(mindspore, mirror):
    result = sync(mirror, SMALL | {"test_size": 0})
    assert {file.split for file in stored(result.ref) if file.kind == "data"} == {"train"}


def test_settings_are_normalised():
    assert criteo(None, {"threshold": "100", "test_size": ".10", "format": "MindRecord"}).settings == {}
    dataset = criteo("default", {"Line-Per-Sample": " 1_0", "format": "parquet"})
    assert dataset.settings == {"line_per_sample": 10, "format": "parquet"}


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("treshold", "1", "Did you mean threshold"),
        ("threshold", "-1", "whole number"),
        ("line_per_sample", "0", "from 1 to"),
        ("seed", "1.5", "whole number"),
        ("test_size", "10", "share"),
        ("test_size", "nan", "share"),
        ("format", "csv", "mindrecord or parquet"),
    ],
)
def test_a_wrong_setting_is_a_usage_error(key, value, message):
    with pytest.raises(UsageError, match=message):
        criteo(None, {key: value})
