"""`plan`, and a sync that cannot fit."""

import shutil

import pytest

from tests.support import host as faults
from tests.support.stores import DOLMA, command


def plan(upstream, *arguments):
    return upstream.command("plan", "--json", *arguments).json


def test_a_plan_downloads_no_shard_writes_nothing_and_foretells_the_sync(upstream, place):
    upstream.sync(limit=1)
    before, _ = place.contents(), upstream.downloaded()
    planned = plan(upstream)
    assert (place.contents(), upstream.downloaded()) == (before, [])
    assert planned["shards"] == {"listed": 3, "built": 0, "reused": 1, "failed": 0, "to_build": 2}
    assert (planned["free_bytes"] is None) == place.url.startswith("s3")
    assert (planned["download_bytes"], planned["download_bytes_exact"]) == (
        upstream.sync().downloaded_bytes,
        True,
    )
    added = sum(size for path, size in place.sizes("*_[bc].json*").items())
    assert planned["store_bytes"] == pytest.approx(added, rel=0.1)
    assert "to download  nothing" in upstream.command("plan").out


def test_many_shards_are_sampled_and_the_plan_says_so(upstream):
    names = [f"{number:03}" for number in range(100)]
    upstream.publish(*names)
    planned = plan(upstream)
    assert len(upstream.host.requests) <= 1 + 24
    assert not planned["download_bytes_exact"]
    assert planned["download_bytes"] == pytest.approx(
        sum(upstream.file(n).stat().st_size for n in names), rel=0.05
    )
    assert "sampled" in upstream.command("plan").out


def test_a_size_that_upstream_will_not_give_is_unknown(upstream):
    upstream.host.always("shards/*", faults.status(403))
    assert plan(upstream)["download_bytes"] is None
    assert "unknown" in upstream.command("plan").out


def test_dolmas_real_listing_and_checksums_give_its_exact_size(shared):
    mirror = shared / "data/dolma"
    found = command(
        "plan", DOLMA, "--mirror", mirror, "--checksums", mirror / "v1_7.checksums.tsv", "--json"
    ).json
    assert (found["shards"]["to_build"], found["download_bytes"]) == (2_419, 4_507_601_498_265)
    assert found["download_bytes_exact"]


def test_a_sample_projects_a_recipe_and_gc_frees_its_downloads(upstream, folder):
    sample = plan(upstream, "--where", "text != 'text 0'", "--sample", 2)["sample"]
    assert (sample["shards"], sample["rows"]["kept"], sample["projected_rows"]) == (2, 8, 12)
    assert command("status", "--json").json == []
    assert command("gc", "--json").json["bytes"] > 0
    assert folder.paths("*", "") == []


def test_a_sync_that_cannot_fit_is_refused_before_any_download(upstream, tmp_path):
    pins = tmp_path / "checksums.tsv"
    pins.write_text("".join(f"{upstream.shard(name)}\t{10**16}\t{'0' * 64}\n" for name in "abc"))
    assert "does not fit" in upstream.command("plan", "--checksums", pins).out
    ran = upstream.command("sync", "--checksums", pins)
    assert (ran.code, upstream.downloaded()) == (1, [])
    assert "needs about 30.0 PB" in ran.err
    assert "--limit" in ran.err


def test_shards_that_are_only_in_doubt_need_no_room(upstream, tmp_path):
    upstream.sync()
    planned = plan(upstream, "--mirror", shutil.copytree(upstream.root, tmp_path / "other"))
    assert (planned["shards"]["to_build"], planned["store_bytes"]) == (3, 0)
