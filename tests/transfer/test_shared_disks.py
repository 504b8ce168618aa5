"""Scratch folders on a disk whose locks are missing, or unseen by other machines."""

import errno
import fcntl
import os
import subprocess
import sys
import time

import pytest

from shardwell.transfer import claim as claims
from shardwell.transfer.claim import claim, claim_new, sweep
from tests.support.corpus import DATASET, stored_rows, sync
from tests.support.stores import command


@pytest.fixture(params=[None, errno.ENOSYS, errno.ENOLCK], ids=["nolock", "no flock", "no lock server"])
def no_locks(request, monkeypatch):
    def flock(descriptor, operation):
        if request.param:
            raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)


def held_elsewhere(folder, whereabouts=("other", "other"), pid=None):
    """What a process of another machine or container leaves while it works in a folder."""
    held = claim(folder)
    (folder / "rows.parquet").write_text("half")
    mark = held.mark.rename(folder / "-".join((".held", *whereabouts, str(pid or os.getpid()), "0")))
    held.release(keep=True)
    return mark


def test_syncs_and_gc_work_and_leave_another_machines_scratch(corpus, host, store, no_locks, tmp_path):
    scratch = store / "dolma/_work/scratch"
    marks = [held_elsewhere(scratch / kind / "theirs") for kind in ("building", "downloads")]
    sync(host.url)
    assert (command("gc").code, command("export", DATASET, tmp_path / "out").code) == (0, 0)
    assert stored_rows() == corpus.rows()
    assert len(list(scratch.glob("*/*"))) == len(list(scratch.glob("*/theirs/rows.parquet"))) == 2
    for mark in marks:
        os.utime(mark, (0, time.time() - claims.LIFETIME - 5))
    command("gc")
    assert list(scratch.glob("*/*")) == []


def test_a_folder_has_one_holder_in_a_process(tmp_path, no_locks):
    held = claim_new(tmp_path)
    sweep(tmp_path)
    assert held.folder.is_dir() and claim(held.folder) is None
    held.release(keep=True)
    claim(held.folder).release()
    assert not held.folder.exists()


@pytest.mark.parametrize("call", ["mkdir", "open", "listdir"])
def test_a_folder_may_be_released_at_any_point_of_a_sweep(tmp_path, no_locks, monkeypatch, call):
    held, real = [claim_new(tmp_path / "building")], getattr(os, call)

    def then_release(*arguments, **options):
        try:
            return real(*arguments, **options)
        finally:
            if held:
                held.pop().release()

    monkeypatch.setattr(os, call, then_release)
    sweep(tmp_path / "building")
    assert not held and list(tmp_path.glob("building/*/*")) == []


def test_a_process_of_this_machine_holds_its_folder_until_it_dies(tmp_path, no_locks):
    with subprocess.Popen(
        [sys.executable, "-Sc", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE
    ) as other:
        held_elsewhere(tmp_path / "theirs", claims._whereabouts(), other.pid)
        assert claim(tmp_path / "theirs") is None
    claim(tmp_path / "theirs").release(keep=True)
    assert (tmp_path / "theirs/rows.parquet").exists()


def test_a_restarted_container_takes_up_its_download_at_once(tmp_path):
    held_elsewhere(tmp_path / "ours", (claims._whereabouts()[0], "before"))
    claim(tmp_path / "ours").release()
    assert not (tmp_path / "ours").exists()


def test_a_holder_keeps_its_mark_fresh(tmp_path):
    held = claim_new(tmp_path)
    os.utime(held.mark, (0, 0))
    claims.renew_marks()
    assert held.mark.stat().st_mtime > 0
    held.release()
