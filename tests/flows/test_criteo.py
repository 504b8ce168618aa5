"""Criteo on workers that have only a bucket in common."""

import json
import subprocess
import tarfile
from contextlib import ExitStack

import pytest
from distributed import Client

import shardwell
from tests.support.criteo import write_criteo_mirror
from tests.support.criteo_rules import mindrecord_records, stored
from tests.support.host import serving
from tests.support.platform import BIN, PATIENCE, started, wait_for
from tests.support.s3 import s3_server

pytest.importorskip("mindspore")
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("platform")]

STAGES = {"split", "stats", "merge", "cat2id", "write", "vocabulary", "accounts"}


def cluster(stack, folder, env):
    """The address of a scheduler whose two workers each have scratch and cache folders of their own."""
    file = folder / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = [BIN / "dask", "scheduler", "--port", 0, "--scheduler-file", file, *local]
    stack.enter_context(started(scheduler, env, folder / "scheduler"))
    for name in ("one", "two"):
        own = {"SHARDWELL_SCRATCH": str(folder / name / "scratch"), "XDG_CACHE_HOME": str(folder / name)}
        worker = [BIN / "dask", "worker", "--nthreads", 1, "--no-nanny", "--scheduler-file", file, *local]
        stack.enter_context(started(worker, env | own, folder / name))
    with Client(scheduler_file=str(file), set_as_default=False, timeout=PATIENCE) as client:
        client.wait_for_workers(2, timeout=PATIENCE)
        return client.scheduler.address


def test_workers_with_disks_of_their_own_give_the_inline_files(platform, api, tmp_path):
    rows, site = write_criteo_mirror(tmp_path / "rows", 20_617), tmp_path / "site"
    site.mkdir()
    with tarfile.open(site / "dac.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(rows, ".")
    inline = shardwell.sync("criteo", mirror=rows, inline=True)

    with ExitStack() as stack:
        s3, host = stack.enter_context(s3_server()), stack.enter_context(serving(site))
        env = platform.env | s3.environment() | {"SHARDWELL_STORE": s3.url}
        env["SHARDWELL_DASK_ADDRESS"] = cluster(stack, tmp_path, env)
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
