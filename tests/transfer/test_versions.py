"""Telling two versions of a file apart, when they have one length and were written in one second."""

import os
import time
from email.utils import formatdate

import fsspec
import pytest
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from shardwell.transfer import bucket
from tests.support.corpus import failure, stored_rows, sync, write_corpus
from tests.support.host import cut, ranged, status

A = "a.jsonl"
THEN = 10**9


@pytest.fixture
def corpus(tmp_path):
    """Plain text, which has no checksum that would catch a bad join."""
    return write_corpus(tmp_path / "mirror", [A])


def dated(modified, now, etag=None):
    """An honest host whose clock shows `now`. It has no clock to show when that is None."""

    def answer(host, request):
        reply = host.whole(request)
        tag = etag and etag.format(modified, int(reply.headers["Content-Length"]))
        date = now and formatdate(now, usegmt=True)
        stamps = {"ETag": tag, "Last-Modified": formatdate(modified, usegmt=True), "Date": date}
        return ranged(reply.with_headers(stamps), request)

    return answer


@pytest.mark.parametrize("etag", [None, 'W/"weak"', '"{:x}-{:x}"'])
@pytest.mark.parametrize("clock", [True, False])
@pytest.mark.parametrize("in_a_later_sync", [False, True])
def test_a_rewrite_between_a_cut_and_its_resume_is_not_spliced(corpus, host, etag, clock, in_a_later_sync):
    second = THEN if clock else int(time.time())
    later = dated(second, second + 5 if clock else None, etag)

    def rewritten(host, request):
        corpus.write(A, seed=1)
        return later(host, request)

    host.script(A, cut(0.5, dated(second, second if clock else None, etag)))
    if in_a_later_sync:
        host.always(A, status(500))
        failure(host.url)
        host.heal()
    host.always(A, rewritten)
    sync(host.url)
    assert stored_rows() == corpus.rows()


def test_a_date_that_is_a_second_old_vouches_for_a_resume(corpus, host):
    host.script(A, cut(0.5, dated(THEN, THEN + 1)), dated(THEN, THEN + 1))
    sync(host.url)
    assert [request.status for request in host.gets(A)] == [200, 206]
    assert stored_rows() == corpus.rows()


@pytest.mark.parametrize("kept", [False, True])
def test_a_rewrite_just_after_the_download_is_found_by_the_next_sync(corpus, host, kept):
    host.script(A, dated(THEN, THEN))
    host.always(A, dated(THEN, THEN + 5))
    sync(host.url, keep_downloads=kept)
    corpus.write(A, seed=1)
    assert sync(host.url).changed and stored_rows() == corpus.rows()
    assert sync(host.url).downloaded_bytes == 0


def test_the_same_on_a_disk_that_keeps_whole_seconds(corpus, monkeypatch):
    os.utime(corpus.root / A, (THEN, THEN))
    with monkeypatch.context() as patch:
        patch.setattr(bucket, "time", type("Clock", (), {"time": lambda: THEN + 0.5}))
        sync(corpus.root)
    corpus.write(A, seed=1)
    os.utime(corpus.root / A, (THEN, THEN))
    assert sync(corpus.root).changed and stored_rows() == corpus.rows()


@pytest.fixture
def remote(corpus):
    """standin:// shows the corpus through fsspec's buffered file, as the Hub's file system does."""

    class File(AbstractBufferedFile):
        def _fetch_range(self, start, end):
            data = corpus.bytes(self.path)[start:end]
            if self.path == A:
                StandIn.before_sending(start)
                StandIn.sent += len(data)
            return data

    class StandIn(AbstractFileSystem):
        protocol = "standin"
        sent = 0
        facts = staticmethod(lambda path: {"blob_id": corpus.sha256(path), "last_commit": None})
        before_sending = staticmethod(lambda start: None)

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path).removeprefix("root/")

        def info(self, path, **options):
            return {"name": path, "type": "file", "size": len(corpus.bytes(path)), **self.facts(path)}

        def _open(self, path, mode, block_size=None, autocommit=True, cache_options=None, **options):
            return File(self, path, mode, **options)

    fsspec.register_implementation("standin", StandIn, clobber=True)
    return StandIn


def test_a_file_system_with_only_a_content_id_shows_a_change_of_equal_size(corpus, remote):
    sync("standin://root")
    assert sync("standin://root").downloaded_bytes == 0
    corpus.write(A, seed=1)
    assert sync("standin://root").changed and stored_rows() == corpus.rows()


@pytest.mark.parametrize("whole_seconds", [False, True])
def test_a_cut_costs_no_byte_twice_unless_versions_look_alike(corpus, remote, monkeypatch, whole_seconds):
    monkeypatch.setattr(bucket, "_CHUNK", 8000)
    cuts, second = [16_000], int(time.time())

    def cut_once(start):
        if start in cuts:
            cuts.clear()
            corpus.write(A, seed=int(whole_seconds))
            raise OSError("reset")

    remote.before_sending = cut_once
    if whole_seconds:
        remote.facts = staticmethod(lambda path: {"mtime": second})
    sync("standin://root")
    assert remote.sent == len(corpus.bytes(A)) + 16_000 * whole_seconds
    assert not cuts and stored_rows() == corpus.rows()
