"""Bodies that stop early, hosts that get ranges wrong, and files that change on the way."""

import os
from dataclasses import replace

import pytest

import shardwell
from tests.support.corpus import downloads_in, failure, recorded_hashes, stored_rows, sync, write_corpus
from tests.support.host import (
    Host,
    Reply,
    cut,
    hang_up,
    headers,
    ignore_range,
    ranged,
    serving,
    stall,
    start_early,
    status,
)

A = "web/a.json.gz"
NO_VALIDATORS = {"ETag": None, "Last-Modified": None}


def assert_right(corpus, store):
    assert stored_rows() == corpus.rows()
    assert recorded_hashes(store) == {path: corpus.sha256(path) for path in corpus.paths}
    assert downloads_in(store) == []


@pytest.mark.parametrize("fault", [cut, stall])
def test_a_body_that_stops_goes_on_where_it_stopped(corpus, host, store, monkeypatch, fault):
    monkeypatch.setenv("SHARDWELL_STALL_SECONDS", "1")
    host.script(A, fault(0.5))
    sync(host.url)
    first, second = host.gets(A)
    assert second.headers["range"] == f"bytes={first.sent}-"
    assert second.headers["if-range"] == host.whole(first).headers["ETag"]
    assert first.sent + second.sent == len(corpus.bytes(A))
    assert_right(corpus, store)


def test_cuts_use_up_no_tries_while_bytes_still_come(corpus, host, store):
    host.script(A, *[cut(0.05)] * 40)
    sync(host.url)
    assert sum(request.sent for request in host.gets(A)) == len(corpus.bytes(A))
    assert_right(corpus, store)


@pytest.mark.parametrize("etag", [None, 'W/"weak"'])
def test_without_a_strong_etag_the_date_vouches_for_a_resume(corpus, host, store, etag):
    os.utime(corpus.root / A, (10**9, 10**9))
    host.script(A, cut(0.5, headers({"ETag": etag})), headers({"ETag": etag}))
    sync(host.url)
    first, second = host.gets(A)
    assert (second.status, second.headers["if-range"]) == (206, host.whole(first).headers["Last-Modified"])
    assert_right(corpus, store)


def test_with_no_validator_a_cut_body_starts_over(corpus, host, store):
    host.script(A, cut(0.5, headers(NO_VALIDATORS)))
    sync(host.url)
    assert ["range" in request.headers for request in host.gets(A)] == [False, False]
    assert_right(corpus, store)


def test_a_failed_sync_leaves_its_part_for_the_next(corpus, host, store):
    host.script(A, cut(0.5))
    host.always(A, status(500))
    assert "HTTP 500" in failure(host.url)
    (part,) = downloads_in(store)
    assert (part.name, part.stat().st_size) == ("a.json.gz.part", len(corpus.bytes(A)) // 2)
    host.heal()
    host.forget()
    assert sync(host.url).downloaded_bytes == len(corpus.bytes(A)) - len(corpus.bytes(A)) // 2
    assert_right(corpus, store)


def as_200(host, request):
    return replace(host.honest(request), status=200)


def start_late(host, request):
    return ranged(host.whole(request), request, early=-100)


def at_most_1000_bytes(host, request):
    start = int(request.headers["range"].removeprefix("bytes=").rstrip("-"))
    return host.honest(replace(request, headers=request.headers | {"range": f"bytes={start}-{start + 999}"}))


def slice_with_the_whole_length(host, request):
    length = host.whole(request).headers["Content-Length"]
    reply = as_200(host, request).with_headers({"Content-Range": None, "Content-Length": length})
    return replace(reply, stop_after=len(reply.body))


WRONG_RANGES = {
    "ignored": ignore_range,
    "early": start_early(777),
    "from the start": start_early(10**9),
    "late": start_late,
    "short": at_most_1000_bytes,
    "slice in a 200": as_200,
    "unmarked slice in a 200": headers({"Content-Range": None}, as_200),
    "unmarked slice with the whole length": slice_with_the_whole_length,
    "unmarked 206": headers({"Content-Range": None}),
    "206 with no validator": headers(NO_VALIDATORS),
    "bare 416": status(416),
    "400": status(400),
}


@pytest.mark.parametrize("wrong", WRONG_RANGES.values(), ids=WRONG_RANGES)
def test_any_answer_to_a_range_gives_the_right_bytes(tmp_path, store, wrong):
    # Plain text has no checksum that would catch a bad join.
    corpus = write_corpus(tmp_path / "mirror", ["a.jsonl"])
    with serving(corpus.root) as host:
        host.script("a.jsonl", cut(0.5))
        host.always("a.jsonl", lambda h, r: (wrong if "range" in r.headers else Host.honest)(h, r))
        sync(host.url)
    assert_right(corpus, store)


@pytest.mark.parametrize("fault", [cut(0.5, ignore_range), status(416), hang_up, cut(0)])
def test_a_host_that_never_gives_the_whole_file_is_given_up(host, fault):
    host.always(A, fault)
    assert failure(host.url).startswith(f"{A}: {host.url}/{A}")
    assert len(host.gets(A)) < 40


def ignore_if_range(host, request):
    return host.honest(replace(request, headers=request.headers | {"if-range": None}))


@pytest.mark.parametrize(
    "second", [Host.honest, ignore_if_range, ignore_range, headers(NO_VALIDATORS, ignore_if_range)]
)
@pytest.mark.parametrize("documents", [40, 60])
def test_a_file_that_changes_after_a_cut_is_never_spliced(tmp_path, store, second, documents):
    corpus = write_corpus(tmp_path / "mirror", ["a.jsonl"])
    os.utime(corpus.root / "a.jsonl", (0, 0))

    def changed(host, request):
        corpus.write("a.jsonl", seed=1, documents=documents)
        return second(host, request)

    with serving(corpus.root) as host:
        host.script("a.jsonl", cut(0.5), changed)
        sync(host.url)
    assert_right(corpus, store)


def test_a_file_that_changes_between_two_syncs_is_never_spliced(corpus, host, store):
    host.script(A, cut(0.5))
    host.always(A, status(500))
    failure(host.url)
    host.heal()
    corpus.write(A, seed=1)
    sync(host.url)
    assert_right(corpus, store)


def chunked(host, request):
    reply = host.honest(request)
    body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(reply.body), reply.body)
    return Reply(reply.status, reply.headers, body).with_headers(
        {"Content-Length": None, "Transfer-Encoding": "chunked"}
    )


@pytest.mark.parametrize("unsized", [chunked, headers({"Content-Length": None})])
@pytest.mark.parametrize("cuts", [0, 1])
def test_a_body_needs_no_length_and_a_cut_in_it_still_shows(tmp_path, store, unsized, cuts):
    corpus = write_corpus(tmp_path / "mirror", ["a.jsonl"])
    with serving(corpus.root) as host:
        host.script("a.jsonl", *[cut(0.5, unsized)] * cuts)
        host.always("*", unsized)
        sync(host.url)
        assert_right(corpus, store)
        host.forget()
        assert not sync(host.url).changed
        assert host.downloads("a.jsonl") == []


@pytest.mark.parametrize("seconds", ["soon", "0", "-1", "nan"])
def test_a_stall_time_must_be_a_positive_number(host, monkeypatch, seconds):
    monkeypatch.setenv("SHARDWELL_STALL_SECONDS", seconds)
    with pytest.raises(shardwell.UsageError, match="SHARDWELL_STALL_SECONDS takes a number"):
        sync(host.url)
