"""A store on a real S3 server: its own keys, and the uploads that killed runs leave."""

import json

from tests.support.s3 import BUCKET
from tests.support.stores import DOLMA, ON_S3, command, ids, ids_of, refresh

pytestmark = ON_S3


def test_a_source_and_a_store_with_different_endpoints_and_keys(upstream, bucket, monkeypatch):
    """The environment's endpoint and keys are the store's. The source is the plain host, as a bucket."""
    source = {"endpoint_url": upstream.host.url, "key": "AKHUNTER", "secret": "hunter2"}
    monkeypatch.setenv("SHARDWELL_STORAGE_OPTIONS", json.dumps({"s3://upstream": source}))
    upstream.host.root = upstream.root.parent
    upstream.sync(mirror="s3://upstream")
    upstream.publish(*"abcd")
    assert (refresh()[1], ids()) == (0, ids_of(*"abcd"))
    assert all("Credential=AKHUNTER/" in r.headers["authorization"] for r in upstream.host.requests)
    assert b"hunter" not in b"".join(bucket.contents().values()).lower()


def test_a_store_takes_its_keys_from_its_options(upstream, bucket, s3, monkeypatch):
    for name, value in s3.environment("reader").items():
        monkeypatch.setenv(name, value)
    keys = {"key": "writer", "secret": "writer-secret"}
    monkeypatch.setenv("SHARDWELL_STORAGE_OPTIONS", json.dumps({bucket.url: keys}))
    upstream.sync()
    assert ids() == ids_of(*"abc")


def test_gc_and_remove_abort_the_uploads_of_killed_runs_and_no_others(upstream, bucket):
    prefix = bucket.url.split("/", 3)[3]

    def begin(path):
        bucket.fs.call_s3("create_multipart_upload", Bucket=BUCKET, Key=f"{prefix}/{path}")

    def left():
        keys = (upload["Key"] for upload in bucket.fs.list_multipart_uploads(BUCKET))
        return sorted(key.removeprefix(f"{prefix}/") for key in keys if key.startswith(prefix))

    upstream.sync(limit=1)
    foreign = f"{DOLMA}-not-ours/big.bin"
    for path in (f"{DOLMA}/data/a.parquet", "dolma/_work/b.bin", foreign):
        begin(path)
    with upstream.paused_at("b", upstream.sync):
        assert command("gc", "--json").json["uploads"] == 0
    assert (command("gc", "--dry-run", "--json").json["uploads"], len(left())) == (2, 3)
    assert ("2 unfinished uploads" in command("gc").out, left()) == (True, [foreign])
    begin(f"{DOLMA}/data/c.parquet")
    assert (command("remove", DOLMA).code, left()) == (0, [foreign])
