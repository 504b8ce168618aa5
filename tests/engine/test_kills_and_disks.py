"""A sync that is killed, or whose disk is full or read-only, loses nothing and spoils nothing."""

import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest

from tests.support.corpus import DATASET, downloads_in, stored_rows, write_corpus
from tests.support.host import serving, stall
from tests.support.mortal import KILLED, mortals

A, B = "web/a.json.gz", "web/b.json.gz"


@pytest.fixture(scope="module")
def commands():
    with mortals() as commands:
        yield commands


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return write_corpus(tmp_path / "mirror")


@pytest.fixture
def host(corpus):
    with serving(corpus.root) as host:
        yield host


@pytest.fixture
def sync(commands, host):
    def run(mirror=host.url, **how):
        return commands.run("sync", DATASET, "--mirror", mirror, "--inline", "--json", **how)

    return run


@pytest.mark.parametrize("stride", [13, pytest.param(3, marks=[pytest.mark.slow, pytest.mark.timeout(1200)])])
def test_after_a_kill_at_any_step_the_next_sync_finishes_the_work(
    commands, sync, corpus, host, store, tmp_path, stride
):
    assert sync().code == 0
    old, published = corpus.rows(), shutil.move(store, tmp_path / "published")
    for path in corpus.paths:
        corpus.write(path, seed=1)
    seen = []
    for step in count(stride, stride):
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(published, store)
        host.forget()
        if (code := sync(kill_at_step=step).code) != KILLED:
            break
        seen.append(stored_rows())
        assert seen[-1] in (old, corpus.rows()), step
        # Shards are built in order, so a request for the second shows that the first was finished.
        finished = {A} if host.gets(B) else set()
        host.forget()
        result = sync().json
        assert result["ref"] == f"{DATASET}@2", step
        assert result["shards"]["built"] <= 2 - len(finished) and not finished & set(host.downloads()), step
        assert stored_rows() == corpus.rows(), step
        assert not list(store.glob("*/_work/scratch/building/*")), step
    assert code == 0 and old in seen
    assert stride > 1 or corpus.rows() in seen
    assert commands.run("verify", DATASET).code == 0


def test_a_download_that_a_kill_cut_is_resumed(sync, corpus, host, store):
    half = len(corpus.bytes(B)) // 2
    host.script(B, stall(0.5))

    def half_is_on_disk():
        return any(file.stat().st_size == half for file in store.glob("*/_work/*/*/*/b.json.gz.part"))

    assert sync(kill_when=lambda: host.gets(B) and half_is_on_disk()).code == KILLED
    assert [file.name for file in downloads_in(store) if "downloads" in file.parts] == ["b.json.gz.part"]
    host.forget()
    assert sync().json["shards"] == {"listed": 2, "built": 1, "reused": 1, "failed": 0}
    assert [(r.path, r.headers["range"]) for r in host.gets("web/*")] == [(B, f"bytes={half}-")]
    assert stored_rows() == corpus.rows()
    assert downloads_in(store) == []


def assert_fails_cleanly(commands, ended, said, rows):
    assert ended.code == 1 and "Traceback" not in ended.errors
    assert said in ended.json["error"]
    assert (ended.json["ref"], ended.json["failures"]) == (None, [])
    assert stored_rows() == rows
    assert commands.run("verify", DATASET).code == 0


@pytest.mark.parametrize("victim", ["download", "data", "rejects"])
def test_a_write_that_fails_ends_the_run_and_blames_no_shard(commands, sync, corpus, host, victim):
    mirror = host.url if victim == "download" else corpus.root
    sync(mirror)
    old = corpus.rows()
    corpus.write(B, documents=400)
    if victim == "rejects":
        (corpus.root / B).write_bytes(b"not JSON\n" * 5_000)
    assert_fails_cleanly(commands, sync(mirror, largest_file=100_000), "Free some space", old)
    corpus.write(B, documents=400)
    assert sync(mirror).code == 0
    assert stored_rows() == corpus.rows()


@contextmanager
def small_disk(folder):
    """Gives a function that changes the disk's options."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    try:
        yield lambda options: subprocess.run(["mount", "-o", f"remount,{options}", folder], check=True)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_a_disk_may_fill_up_at_any_point(commands, sync, corpus, store, stride):
    with small_disk(store):
        sync()
        old = corpus.rows()
        corpus.write(B, seed=1)
        ballast = store / "ballast"
        for pages in count(0, stride):
            ballast.write_bytes(b"")
            ballast.write_bytes(bytes(shutil.disk_usage(store).free - pages * 4096))
            if (ended := sync()).code == 0:
                break
            assert_fails_cleanly(commands, ended, "free" if "needs about" in ended.output else "Free", old)
        assert pages > 0
        assert stored_rows() == corpus.rows()


def test_a_read_only_store_says_so_and_can_still_be_read(commands, sync, corpus, host, store):
    with small_disk(store) as remount:
        sync()
        old = corpus.rows()
        corpus.write(B, seed=1)
        remount("ro")
        host.forget()
        assert_fails_cleanly(commands, sync(), "Read-only file system", old)
        assert host.downloads("web/*") == []


def test_a_read_only_scratch_folder_is_named(commands, sync, corpus, tmp_path):
    sync()
    old = corpus.rows()
    corpus.write(B, seed=1)
    with small_disk(tmp_path / "scratch") as remount:
        remount("ro")
        ended = sync(env={"SHARDWELL_SCRATCH": str(tmp_path / "scratch")})
    assert_fails_cleanly(commands, ended, "SHARDWELL_SCRATCH", old)


def test_a_full_temporary_folder_is_named(commands, sync, corpus):
    sync()
    old = corpus.rows()
    corpus.list(corpus.paths * 10_000)
    assert_fails_cleanly(commands, sync(largest_file=100_000), "TMPDIR", old)
