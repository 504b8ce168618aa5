"""Bodies that are encoded, damaged, or not the file at all."""

import gzip
import hashlib

import pytest

import shardwell
from tests.support.corpus import (
    DATASET,
    downloads_in,
    failure,
    recorded_hashes,
    stored_rows,
    sync,
    write_corpus,
)
from tests.support.host import altered, compressed_in_transit, cut, headers, serving, status

A, B = "web/a.json.gz", "web/b.json.gz"
LABELLED = headers({"Content-Encoding": "gzip"})
ENCODED = {
    "a .gz labelled gzip": ("a.json.gz", LABELLED),
    "a .gz labelled x-gzip": ("a.json.gz", headers({"Content-Encoding": "X-Gzip"})),
    "a .gz compressed twice": ("a.json.gz", compressed_in_transit),
    "text compressed in transit": ("a.jsonl", compressed_in_transit),
    "text labelled gzip": ("a.jsonl", LABELLED),
    "a label that is no compression": ("a.json.gz", headers({"Content-Encoding": "aws-chunked"})),
}


@pytest.mark.parametrize(("path", "encoded"), ENCODED.values(), ids=ENCODED)
@pytest.mark.parametrize("cuts", [0, 1])
def test_content_encoding_gives_the_file_itself(tmp_path, store, path, encoded, cuts):
    corpus = write_corpus(tmp_path / "mirror", [path])
    with serving(corpus.root) as host:
        host.script(path, *[cut(0.5, encoded)] * cuts)
        host.always(path, encoded, method="GET")
        sync(host.url, keep_downloads=True)
        assert stored_rows() == corpus.rows()
        assert recorded_hashes(store) == {path: corpus.sha256(path)}
        assert [file.read_bytes() for file in downloads_in(store)] == [corpus.bytes(path)]
        assert sync(host.url).shards.reused == 1
        assert len(host.downloads(path)) == 1 + cuts


def test_a_csv_compressed_in_transit_is_decoded_once(tmp_path):
    (tmp_path / "t.csv").write_text("n\n1\n2\n")
    with serving(tmp_path) as host:
        host.always("*", compressed_in_transit)
        declaration = f'name="t"\nformat="csv"\n[files]\ntrain=["{host.url}/t.csv"]\n[columns]\nn="int64"'
        (tmp_path / "t.toml").write_text(declaration)
        (tmp_path / "sums").write_text(hashlib.sha256(b"n\n1\n2\n").hexdigest() + "  t.csv")
        shardwell.sync(tmp_path / "t.toml", checksums=tmp_path / "sums", inline=True)
    assert shardwell.open("t").to_arrow("train").to_table().to_pydict() == {"n": [1, 2]}


def test_a_compression_that_was_not_asked_for_is_named(host):
    host.always(A, headers({"Content-Encoding": "br"}))
    assert "Content-Encoding: br" in failure(host.url)


IMPOSTORS = {
    "page": (b"<!DOCTYPE html>\n<html><title>Sign in</title></html>", "an HTML page ('Sign in')"),
    "page after a comment": (b"\xef\xbb\xbf\n<!-- proxy -->\n<HTML lang=en></HTML>", "an HTML page"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "a Git LFS pointer"),
    "nothing": (b"", "no bytes"),
    "JSON error": (b'{"error": "quota exceeded"}\n', "None of its 1 rows can be used"),
    "compressed page": (gzip.compress(b"<html>\n</html>\n"), "None of its 2 rows can be used"),
    "only comments": (b"<!---->" * 140, "None of its 1 rows can be used"),
}


@pytest.mark.parametrize(("body", "said"), IMPOSTORS.values(), ids=IMPOSTORS)
def test_what_is_not_the_file_fails_and_leaves_no_trace(corpus, host, store, body, said):
    host.always(A, status(200, body=body))
    message = failure(host.url, max_rejected_rows="100%", keep_downloads=True)
    assert message.startswith(A) and said in message
    assert [file.name for file in downloads_in(store)] == ["b.json.gz"]
    digest = hashlib.sha256(body).hexdigest().encode()
    assert not any(digest in file.read_bytes() for file in store.rglob("*") if file.is_file())
    host.heal()
    assert sync(host.url).shards.built == 1
    assert stored_rows() == corpus.rows()


def test_a_pointer_in_a_folder_says_how_to_get_the_data(corpus):
    (corpus.root / A).write_bytes(IMPOSTORS["pointer"][0])
    assert "git lfs pull" in failure(corpus.root)


def test_a_page_in_place_of_the_listing_fails_the_run(host):
    host.always("urls/*", status(200, body=IMPOSTORS["page"][0]))
    assert "v1_7.txt is an HTML page" in failure(host.url)


def test_a_page_does_not_replace_a_published_shard(corpus, host):
    sync(host.url)
    host.always(A, status(200, body=IMPOSTORS["page"][0]))
    result = sync(host.url, max_failed_shards=1)
    assert [(each.shard, each.stale) for each in result.failures] == [(A, True)]
    assert stored_rows() == corpus.rows()


WRONG_CHECKSUM = altered(lambda data: data[:-8] + bytes([data[-8] ^ 1]) + data[-7:])


@pytest.mark.parametrize("pinned", [False, True])
def test_a_checksum_that_is_wrong_once_is_fetched_again(corpus, host, store, tmp_path, pinned):
    (tmp_path / "sums").write_text(f"{corpus.sha256(A)}  {A}\n")
    host.script(A, WRONG_CHECKSUM)
    sync(host.url, checksums=tmp_path / "sums" if pinned else None)
    assert host.downloads("web/*") == [A, A, B]
    assert stored_rows() == corpus.rows()
    assert recorded_hashes(store)[A] == corpus.sha256(A)


def test_a_checksum_that_is_always_wrong_fails_its_shard_alone(corpus, host):
    host.always(A, WRONG_CHECKSUM)
    assert "damaged gzip" in failure(host.url)
    assert host.downloads("web/*") == [A, A, B]
    with pytest.raises(shardwell.ShardwellError):
        shardwell.open(DATASET)
    sync(host.url, max_failed_shards=1)
    assert stored_rows() == corpus.rows()[40:]
