import gzip
import json

import pytest

from shardwell.datasets.dolma import dolma
from shardwell.errors import UsageError
from tests.support.dolma import write_dolma_mirror
from tests.support.jsonl import parsing
from tests.support.parsers import Folder, loading_script, read_mirror


def test_there_are_six_releases_and_the_newest_is_the_default():
    configs = ("v1", "v1_5", "v1_5-sample", "v1_6", "v1_6-sample", None)
    versions = [dolma(config, {}).about.version for config in configs]
    assert versions == ["1.0.0", "1.5.0", "1.5.0", "1.6.0", "1.6.0", "1.7.0"]
    assert dolma(None, {}).config == "v1_7"


def test_a_mistyped_config_gets_the_nearest():
    with pytest.raises(UsageError, match=r"Did you mean v1_6\?"):
        dolma("v1.6", {})


def test_a_shard_is_known_by_its_whole_path(tmp_path):
    urls = [f"https://olmo-data.org/dolma-v1_7/{folder}/news.json.gz" for folder in ("head", "tail")]
    (tmp_path / "urls").mkdir()
    (tmp_path / "urls/v1_7.txt").write_text("\n".join([*urls, urls[0], "own/file.json.gz"]))
    dataset = dolma(None, {})
    shards = list(dataset.list_shards(Folder(tmp_path)))
    sources = [dataset.sources(shard)["documents"] for shard in shards]
    paths = ["dolma-v1_7/head/news.json.gz", "dolma-v1_7/tail/news.json.gz", "own/file.json.gz"]
    assert [shard.id for shard in shards] == [source.path for source in sources] == paths
    assert [source.urls for source in sources] == [(f"https://olmo-data.org/{path}",) for path in paths]


@pytest.mark.parametrize("path", ["careful", "fast"])
def test_fields_that_change_type_and_repeated_ids(tmp_path, path):
    (shard,) = write_dolma_mirror(tmp_path, shards=1)
    documents = [
        {"id": "a", "text": "x", "added": "now", "created": 2019, "source": "s", "metadata": {"k": [1]}},
        {"id": "a", "text": "", "added": None, "created": 1.5, "metadata": None, "version": "v0"},
        {"id": 7, "text": "y"},
        {"id": "no text"},
    ]
    (tmp_path / shard).write_bytes(gzip.compress("\n".join(map(json.dumps, documents)).encode()))
    with parsing(path):
        rows, _, rejects = read_mirror(dolma(None, {}), tmp_path)
    assert [list(row.values()) for row in rows] == [
        ["a", "x", "now", "2019", "s", '{"k": [1]}'],
        ["a", "", "", "1.5", "", None],
        ["7", "y", "", "", "", None],
    ]
    assert [reject["reason"] for reject in rejects] == ["the required field text is missing or null"]


@pytest.mark.parametrize("path", ["careful", "fast"])
def test_real_documents_equal_the_loading_script(shared, path):
    mirror = shared / "data/dolma"
    script = loading_script(shared / "reference/dolma.py")
    files = sorted(mirror.glob("*/*.json.gz"))
    expected = [row for _, row in script.Dolma._generate_examples(None, files)]
    with parsing(path):
        rows, _, _ = read_mirror(dolma("v1_6-sample", {}), mirror)
    assert len(rows) == 727
    assert [{name: row[name] for name in expected[0]} for row in rows] == expected
    originals = [
        json.loads(line) for file in files for line in gzip.decompress(file.read_bytes()).splitlines()
    ]
    assert [json.loads(row["metadata"] or "null") for row in rows] == [it.get("metadata") for it in originals]


def test_the_real_listing_has_2419_distinct_shards(shared):
    assert len({shard.id for shard in dolma(None, {}).list_shards(Folder(shared / "data/dolma"))}) == 2419
