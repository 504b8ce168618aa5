from itertools import product
from types import SimpleNamespace

import pytest

from shardwell.datasets.redpajama import redpajama
from shardwell.datasets.redpajama.configs import SNAPSHOTS, config_names
from shardwell.datasets.redpajama.generated import write_mirror
from shardwell.errors import UsageError
from shardwell.model.dataset import Shard
from tests.support.parsers import Folder, read_mirror


def test_every_config_loads_under_its_own_name():
    names = config_names()
    assert len(set(names)) == 1 + 5 * 2 * 85
    assert [redpajama(name, {}).config for name in names] == names
    assert redpajama("_sample", {}).config == redpajama(None, {}).config == "sample"


def test_every_config_reads_the_listings_of_its_language_partition_and_snapshots():
    echo = SimpleNamespace(lines=lambda source: [source.path])
    partitions = {"head-middle": "head_middle", "tail": "tail"}
    for language, name, snapshot in product(["en", "de", "fr", "es", "it"], partitions, [*SNAPSHOTS, "all"]):
        shards = redpajama(f"{language}-{name}-{snapshot}", {}).list_shards(echo)
        assert [shard.id for shard in shards] == [
            f"listings/{language}-{each}-{partitions[name]}.txt"
            for each in (SNAPSHOTS if snapshot == "all" else [snapshot])
        ]


def test_the_snapshots_are_upstreams(shared):
    assert list(SNAPSHOTS) == (shared / "data/redpajama/snapshots.txt").read_text().split()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("en-head_middle-2023-06", "en-head-middle-2023-06"),
        ("DE-tail-2023-6", "de-tail-2023-06"),
        ("fr-head-all", "fr-head-middle-all"),
        ("smaple", "sample"),
    ],
)
def test_a_mistyped_config_gets_the_nearest(typed, meant):
    with pytest.raises(UsageError, match=f"The nearest: [^.]*{meant}"):
        redpajama(typed, {})


def test_where_a_shards_files_are():
    tag = "2023-06/0000/en_head"
    sources = redpajama("en-head-middle-all", {}).sources(Shard(tag))
    base = "https://data.together.xyz/redpajama-data-v2/v1.0.0"
    assert [(source.urls, source.optional) for source in sources.values()] == [
        ((f"{base}/documents/{tag}.json.gz",), False),
        ((f"{base}/quality_signals/{tag}.signals.json.gz",), False),
        ((f"{base}/duplicates/{tag}.duplicates.parquet",), True),
    ]
    sample = redpajama("sample", {}).sources(Shard(tag))["documents"]
    assert sample.urls[0].endswith(f"RedPajama-Data-V2/resolve/main/sample/documents/{tag}.json.gz")


def test_tail_has_documents_only_from_every_snapshot(tmp_path):
    tags = write_mirror(tmp_path, "de-tail-all", shards=3, documents=2)
    dataset = redpajama("de-tail-all", {})
    assert [shard.id for shard in dataset.list_shards(Folder(tmp_path))] == tags
    rows, _, _ = read_mirror(dataset, tmp_path)
    assert [row["doc_id"] for row in rows] == [f"{tag}.json.gz/{n}" for tag in tags for n in range(2)]
    assert {(row["snapshot"], row["language"]) for row in rows} == {(it, "de") for it in SNAPSHOTS[-3:]}
    assert not {"quality_signals", "is_duplicate", "ccnet_length"} & set(rows[0])


def test_filters_say_where_they_cannot_apply():
    def unavailable(config):
        return {name for name, recipe in redpajama(config, {}).filters.items() if recipe.unavailable}

    assert unavailable("sample") == set()
    assert unavailable("it-head-middle-all") == {"rpv1"}
    assert unavailable("en-tail-all") == {"gopher", "gopher-full", "c4", "rpv1"}


def test_dedup_warns_when_newer_snapshots_are_left_out():
    assert "newer snapshot" in redpajama("en-head-middle-2023-06", {}).dedup.warning
    assert not redpajama("en-head-middle-2023-14", {}).dedup.warning
    assert not redpajama("en-head-middle-all", {}).dedup.warning
    assert redpajama("en-tail-all", {}).dedup is None


def test_a_generated_shard_depends_only_on_its_tag_and_the_seed(tmp_path):
    def first_shard(name, **options):
        write_mirror(tmp_path / name, documents=5, **options)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("0000/en_head*"))]

    assert first_shard("a", shards=1) == first_shard("b", shards=3) != first_shard("c", shards=1, seed=1)
