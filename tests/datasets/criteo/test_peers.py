"""With the programs on either side: MindSpore's own script, and a model that trains on the result."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import shardwell
from shardwell.cli.main import main
from tests.support.criteo import as_text, criteo_rows, write_criteo_mirror
from tests.support.criteo_rules import mindrecord_records, vocabulary

pytest.importorskip("mindspore")
pytestmark = pytest.mark.slow


def records(file):
    return sorted(
        tuple(array.tobytes() for _, array in sorted(record.items())) for record in mindrecord_records(file)
    )


def test_the_result_equals_the_original_scripts(shared, tmp_path):
    rows = criteo_rows(30_617)
    for number, row in enumerate(rows[::50]):
        row[14:17] = ["7", ("é", "word")[number % 2], "7"]
    (tmp_path / "train.txt").write_text(as_text(rows))
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    subprocess.run([sys.executable, shared / "tools/baseline.py", "criteo", tmp_path, theirs], check=True)
    shardwell.sync("criteo", mirror=tmp_path, inline=True)
    assert main(["export", "criteo", str(ours)]) == 0

    assert {path.relative_to(ours) for path in ours.glob("*/*")} == {
        path.relative_to(theirs) for path in theirs.glob("*/*")
    }
    for file in (theirs / "stats_dict").iterdir():
        assert (ours / "stats_dict" / file.name).read_bytes() == file.read_bytes(), file.name
    for name in ("mindrecord/train_input_part.mindrecord00", "mindrecord/test_input_part.mindrecord0"):
        assert records(ours / name) == records(theirs / name) != []
    counts = pickle.loads((theirs / "stats_dict/cat_count_dict.pkl").read_bytes())
    assert [(row["column"], row["value"], row["count"]) for row in vocabulary("criteo").to_pylist()[39:]] == [
        (column, value, count) for column in counts for value, count in counts[column].items() if count > 100
    ]


def test_the_example_learns(tmp_path):
    shardwell.sync("criteo", mirror=write_criteo_mirror(tmp_path / "mirror", 20_617), inline=True)
    script = Path(__file__).parents[3] / "examples/train_criteo.py"
    output = subprocess.run([sys.executable, script], check=True, capture_output=True, text=True).stdout
    losses = [float(line.split()[-1]) for line in output.splitlines() if "loss" in line]
    assert len(losses) == 21
    assert losses[-1] < losses[0] - 0.1
