"""Criteo on workers that have only a bucket in common."""

import json
import subprocess
import tarfile
from contextlib import ExitStack

import pytest

import shardwell
from tests.support.criteo import write_criteo_mirror
from tests.support.criteo_rules import mindrecord_records, stored
from tests.support.host import serving
from tests.support.platform import BIN, cluster, wait_for
from tests.support.s3 import s3_server

pytest.importorskip("mindspore")
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("platform")]

STAGES = {"split", "stats", "merge", "cat2id", "write", "vocabulary", "accounts"}


def test_workers_with_disks_of_their_own_give_the_inline_files(platform, api, tmp_path):
    rows, site = write_criteo_mirror(tmp_path / "rows", 20_617), tmp_path / "site"
    site.mkdir()
    with tarfile.open(site / "dac.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(rows, ".")
    inline = shardwell.sync("criteo", mirror=rows, inline=True)

    with ExitStack() as stack:
        s3, host = stack.enter_context(s3_server()), stack.enter_context(serving(site))
        env = platform.env | s3.environment() | {"SHARDWELL_STORE": s3.url}
        env["SHARDWELL_DASK_ADDRESS"] = cluster(stack, tmp_path, env, ("one", "two"))
        for command in (["sync", "criteo", "--mirror", host.url], ["export", "criteo", tmp_path / "out"]):
            done = subprocess.run([BIN / "shardwell", *command], env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr

    for file, path in stored(inline.ref).items():
        if ".mindrecord" in path:
            with open(path, "rb") as wanted:
                assert (tmp_path / "out/mindrecord" / file.path.split("/")[-1]).read_bytes() == wanted.read()
    assert len(mindrecord_records(tmp_path / "out/mindrecord/train_input_part.mindrecord00")) == 18
    size = json.loads((tmp_path / "out/metadata.json").read_text())["vocabulary_size"]
    assert size == inline.metadata["vocabulary_size"]
    assert all((tmp_path / name / "scratch").exists() for name in ("one", "two"))

    run = api.last_run()
    assert api.ask(f"/flows/{run['flow_id']}")["name"] == "criteo-preprocess"
    wait_for(lambda: api.task_states(run).get("publish") == "COMPLETED")
    assert {task["name"].partition("-")[0] for task in api.tasks(run)} >= STAGES
    (info,) = (one["data"] for key, one in api.artifacts(run).items() if key.startswith("dataset-info"))
    assert any("vocabulary" in line and str(size) in line for line in info.splitlines())
