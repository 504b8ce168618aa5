"""Shardwell as users install it: with no extra, no development tool and no checkout beside it."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.criteo import write_criteo_mirror

ROOT = Path(__file__).resolve().parents[1]
UV = ROOT / ".tools/uv/bin/uv"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(900),
    pytest.mark.xdist_group("install"),
    pytest.mark.skipif(not UV.exists(), reason="`make test-slow` installs uv"),
]
# Before any test moves the cache folder, which would make uv fetch everything again.
_ENVIRONMENT = dict(os.environ)


def _run(*command, env=_ENVIRONMENT, cwd=None):
    ran = subprocess.run(list(map(str, command)), env=env, cwd=cwd, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-3000:]
    return ran.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    _run(UV, "venv", "--python", sys.executable, folder / "venv")
    return folder


def _install_and_run_demo(folder, requirement):
    options = ["--constraints", ROOT / "requirements.lock", "--reinstall-package", "shardwell"]
    _run(UV, "pip", "install", "--python", folder / "venv", *options, requirement, cwd=folder)
    command = folder / "venv/bin/shardwell"
    demo = json.loads(_run(command, "demo", "--json", env=os.environ, cwd=folder))
    assert demo["ref"] == "redpajama/sample@1"
    assert sum(map(int, demo["info"]["splits"][0]["shardLengths"])) == 2_000
    _run(command, "report", demo["ref"], "--store", demo["store"], "-o", "report.html", cwd=folder)
    assert "rps_doc_word_count" in (folder / "report.html").read_text()
    return command


def test_the_wheel_runs_the_demo(folder):
    _run(UV, "build", "--out-dir", folder / "dist", ROOT)
    [wheel] = (folder / "dist").glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"shardwell"}
    assert {"shardwell/deployments/prefect.yaml", "shardwell/flows/sync.py", "shardwell/py.typed"} < set(
        names
    )

    command = _install_and_run_demo(folder, wheel)

    # MindRecord needs no extra.
    plan = _run(command, "plan", "criteo", "--mirror", write_criteo_mirror(folder / "criteo", 10), cwd=folder)
    assert "criteo/default" in plan


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_an_install_from_a_git_url_runs_the_demo(folder):
    _install_and_run_demo(folder, f"shardwell @ git+{ROOT.as_uri()}")
