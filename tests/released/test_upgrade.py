"""An upgrade rebuilds nothing. When a test here fails, mend the code and not what was recorded."""

import json
import tarfile
from pathlib import Path

import pytest

import shardwell
from shardwell.reading.refs import find_commit
from tests.released.identities import identities
from tests.store.write_format_1 import ARCHIVE, rows_digest
from tests.support.host import serving
from tests.support.recipes import step, sync, write_recipe
from tests.support.stores import DOLMA, command, refresh


def test_config_names_and_fingerprints_are_those_of_the_first_release(tmp_path):
    recorded = json.loads(Path(__file__).with_name("identities.json").read_text())
    today = identities(tmp_path)
    assert {call: today[call] for call in recorded} == recorded


def test_the_archived_store_refreshes_with_nothing_rebuilt(tmp_path, store):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    configs = [DOLMA, "dolma/some", "criteo/parquet", "criteo/mindrecord"]
    with serving(tmp_path / "upstream") as host:
        for config in configs:
            # The archive's host had another port.
            tracking = json.loads(max((store / config).glob("commits/*.json")).read_text())["tracking"]
            tracking["mirror"] = host.url + ("/criteo/train.txt" if "criteo" in config else "")
            (store / config / "tracking.json").write_text(json.dumps(tracking))
        data = {path: path.stat().st_mtime_ns for path in store.glob("*/*/data/**/*") if path.is_file()}
        outcomes, code = refresh(*configs)
    assert code == 0
    assert {name: (one["status"], one["shards"]["built"]) for name, one in outcomes.items()} == dict.fromkeys(
        configs, ("unchanged", 0)
    )
    assert {path: path.stat().st_mtime_ns for path in store.glob("*/*/data/**/*") if path.is_file()} == data
    for ref, digest in json.loads((tmp_path / "rows.json").read_text()).items():
        assert rows_digest(shardwell.open(ref)) == digest


def test_a_store_that_the_first_release_keeps_can_be_shared_with_it(released, upstream):
    flags = ["--mirror", upstream.host.url, "--inline"]
    assert released("sync", DOLMA, "--where", "id != 'a-1'", "--as", "fetched", *flags).code == 0
    assert released("sync", DOLMA, *flags).code == 0
    assert released("sync", DOLMA, "--columns", "id", "--as", "derived", *flags).code == 0
    upstream.downloaded()
    outcomes, _ = refresh()
    assert [(one["status"], one["shards"]["built"]) for one in outcomes.values()] == [("unchanged", 0)] * 3
    assert upstream.downloaded() == []

    upstream.publish(*"abcd")
    assert [one["shards"]["built"] for one in refresh()[0].values()] == [1, 1, 1]
    again = released("refresh", "--inline", "--json").json["datasets"]
    assert [(one["status"], one["shards"]["built"]) for one in again] == [("unchanged", 0)] * 3
    assert [command("verify", name).code for name in outcomes] == [0, 0, 0]


@pytest.mark.parametrize("keep_source", [True, False])
def test_the_first_release_refuses_a_recipe_and_changes_nothing(
    released, upstream, folder, tmp_path, keep_source
):
    path = write_recipe(tmp_path, "clean", step("where", expr="id != 'a-1'"), keep_source=keep_source)
    sync(path, mirror=upstream.host.url)
    upstream.publish(*"abcd")
    before = folder.contents("clean")
    for call in (
        ["refresh", "--inline"],
        ["gc", "--keep", 1],
        ["remove", "clean"],
        ["head", "clean"],
    ):
        ran = released(*call)
        assert (ran.code, "format 2" in ran.out + ran.err) == (1, True), call
    assert folder.contents("clean") == before
    if keep_source:
        assert shardwell.open(DOLMA).number == 2


def test_an_expression_that_the_first_release_lacks_makes_format_2(upstream):
    formats = [
        find_commit(upstream.sync(where=where).ref)[1].format
        for where in ("length(text) > 1", "words(text) > 1")
    ]
    assert formats == [1, 2]
