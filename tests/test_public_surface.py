import json
import subprocess
import sys
from pathlib import Path

import pytest

import shardwell
from shardwell.datasets.redpajama.generated import write_mirror
from tests.support.surface import surface


def test_all_that_was_released_is_still_there_and_in_the_same_order():
    released, today = json.loads(Path(__file__).with_name("released.json").read_text()), surface()
    kept = {
        part: {
            name: [member for member in today[part][name] if member in members]
            for name, members in names.items()
            if name in today[part]
        }
        for part, names in released.items()
    }
    assert kept == released


def _imported_by(code):
    ran = subprocess.run(
        [sys.executable, "-c", f"{code}\nimport sys\nprint(*sys.modules, file=sys.stderr)"],
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    return {name.partition(".")[0] for name in ran.stderr.split()}


def test_importing_shardwell_imports_no_library():
    assert _imported_by("import shardwell") & {"prefect", "mindspore", "pyarrow", "numpy", "dask"} == set()


def test_read_only_commands_import_neither_prefect_nor_mindspore(tmp_path):
    write_mirror(tmp_path / "mirror", shards=1, documents=5)
    shardwell.sync("redpajama/sample", mirror=tmp_path / "mirror", inline=True)
    calls = [["list"], ["status"], ["report", "redpajama/sample", "-o", str(tmp_path / "report.html")]]
    calls += [[command, "redpajama/sample"] for command in ("info", "files", "head", "log", "verify")]
    calls += [["plan", "redpajama/sample", "--mirror", str(tmp_path / "mirror")]]
    code = f"from shardwell.cli.main import run\nassert not any(run(call) for call in {calls!r})"
    assert _imported_by(code) & {"prefect", "mindspore", "dask", "distributed"} == set()


def test_a_private_name_is_not_offered():
    with pytest.raises(AttributeError):
        shardwell.run_sync  # noqa: B018
    assert dir(shardwell) == sorted(shardwell.__all__)
