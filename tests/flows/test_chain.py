"""From a host to a training batch, on workers that share only a bucket, two of which are killed."""

import gzip
import json
import subprocess
from contextlib import ExitStack

import fsspec
import numpy as np
import pytest
from distributed import Client

import shardwell
from tests.support.dolma import write_dolma_mirror
from tests.support.host import serving
from tests.support.platform import BIN, cluster, wait_for
from tests.support.s3 import s3_server
from tests.support.tokenizers import write_bpe

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.xdist_group("platform")]

RECIPE = """
name = "chain"
from = "dolma/v1_7"
step = [
    { use = "gopher-repetition" },
    { use = "python", function = "kill.py:once", args = { mark = "HERE/before" } },
    { use = "dedup-near" },
    { use = "python", function = "kill.py:once", args = { mark = "HERE/after" } },
    { use = "tokenize", tokenizer = "tokenizer" },
]
"""
KILL = """
import os, signal

def once(row, mark):
    if "wiki-0000" in row["_origin"] and not os.path.exists(mark):
        open(mark, "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return row
"""


def test_the_chain_gives_the_batches_of_an_undisturbed_run(platform, api, mirror, tmp_path, monkeypatch):
    first, *_, last = write_dolma_mirror(mirror, shards=4, documents=30)
    copies = gzip.decompress((mirror / first).read_bytes()).replace(b'"text": "', b'"text": "Copy: ')
    (mirror / last).write_bytes((mirror / last).read_bytes() + gzip.compress(copies))
    write_bpe(tmp_path / "tokenizer")
    (tmp_path / "kill.py").write_text(KILL)
    (recipe := tmp_path / "chain.toml").write_text(RECIPE.replace("HERE", str(tmp_path)))

    with s3_server() as s3, serving(mirror) as host, ExitStack() as stack:
        env = platform.env | s3.environment() | {"SHARDWELL_STORE": s3.url}
        env["SHARDWELL_DASK_ADDRESS"] = address = cluster(stack, tmp_path, env, ("one", "two", "three"))
        command = [BIN / "shardwell", "sync", recipe, "--mirror", host.url, "--json"]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        with Client(address, set_as_default=False) as client:
            assert len(client.nthreads()) == 1
        run, result = api.last_run(), json.loads(done.stdout)

        clean = shardwell.sync(recipe, mirror=host.url, inline=True).as_dict()
        assert clean["rows"]["duplicate"] > 10
        for key in ("ref", "rows", "dropped", "shards"):
            assert result[key] == clean[key]
        for name, value in s3.environment().items():
            monkeypatch.setenv(name, value)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        far, near = (
            shardwell.mix({"chain": 1}, sequence_length=256, seed=1, store=at) for at in (s3.url, None)
        )
        one_pass = range(clean["metadata"]["tokens"] // 256 // 64 + 1)
        for _, ours, wanted in zip(one_pass, far.batches(64), near.batches(64), strict=False):
            assert np.array_equal(ours, wanted)
        assert far.trace(7) == near.trace(7) and far.trace(7)[0]["origin"].startswith("dolma/v1_7:")
        verified = subprocess.run([BIN / "shardwell", "verify", "chain"], env=env, capture_output=True)
        assert verified.returncode == 0, verified.stdout

    wait_for(lambda: {task["state_type"] for task in api.tasks(run)} <= {"COMPLETED", "CRASHED"}, 60)
