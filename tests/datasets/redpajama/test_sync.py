"""RedPajama-V2 from a mirror to a revision."""

import gzip
import json
import shutil
import subprocess
import sys

import pytest

import shardwell
from shardwell.datasets.redpajama.columns import DOCUMENT_SIGNALS
from shardwell.datasets.redpajama.configs import parse_config
from shardwell.datasets.redpajama.generated import write_mirror
from shardwell.errors import SyncFailed
from tests.support.jsonl import parsing
from tests.support.originals import original_rows

FULL = "redpajama/en-head-middle-2023-06"


def stored(ref):
    return shardwell.open(ref).to_arrow("train").to_table()


def file_of(mirror, tag, role):
    return mirror / parse_config("sample").files(tag)[role]


@pytest.mark.parametrize(
    ("config", "shards"),
    [("_sample", 2), ("es-head-middle-2014-15", 2), ("fr-tail-2023-14", 2), ("it-tail-all", 84)],
)
def test_each_kind_of_config_syncs(tmp_path, config, shards):
    tags = write_mirror(tmp_path / "mirror", config, shards, documents=2)
    result = shardwell.sync(f"redpajama/{config}", mirror=tmp_path / "mirror", inline=True)
    table = stored(result.ref)
    assert result.ref == f"redpajama/{config.lstrip('_')}@1"
    assert table["doc_id"].to_pylist() == [f"{tag}.json.gz/{row}" for tag in tags for row in range(2)]
    assert table.num_columns == (8 if "tail" in config else 50)


def test_without_its_duplicates_file_a_shard_has_null_marks_and_fails_dedup(tmp_path):
    mirror = tmp_path / "mirror"
    lacking, _ = write_mirror(mirror, shards=2, documents=3)
    file_of(mirror, lacking, "duplicates").unlink()
    shardwell.sync("redpajama", mirror=mirror, inline=True)
    assert stored("redpajama")["is_duplicate"].is_null().to_pylist() == [True] * 3 + [False] * 3
    with pytest.raises(SyncFailed) as failed:
        shardwell.sync("redpajama", mirror=mirror, dedup=True, inline=True)
    (failure,) = failed.value.result.failures
    assert failure.shard == lacking and "no list of duplicates" in failure.error


def test_a_document_without_signals_counts_against_the_budget_and_is_kept_aside(tmp_path, store):
    mirror = tmp_path / "mirror"
    (tag,) = write_mirror(mirror, shards=1, documents=3)
    signals = file_of(mirror, tag, "signals")
    signals.write_bytes(gzip.compress(b"\n".join(gzip.decompress(signals.read_bytes()).splitlines()[::2])))
    with pytest.raises(SyncFailed, match="no signals row"):
        shardwell.sync("redpajama", mirror=mirror, inline=True)
    rows = shardwell.sync("redpajama", mirror=mirror, max_rejected_rows="1", inline=True).rows
    assert (rows.read, rows.kept, rows.rejected) == (3, 2, 1)
    assert stored("redpajama")["doc_id"].to_pylist() == [f"{tag}.json.gz/0", f"{tag}.json.gz/2"]
    (reject,) = (json.loads(file.read_text()) for file in store.glob("redpajama/sample/rejects/*/*"))
    assert (reject["shard"], reject["line"]) == (tag, 2)


def assert_equal_to_the_original(shared, mirror, ref, rows, tmp_path):
    def parsed(row):
        return row["raw_content"], row["doc_id"], json.loads(row["meta"]), json.loads(row["quality_signals"])

    expected = list(map(parsed, original_rows(shared, "redpajama", mirror, tmp_path / "original")))
    assert len(expected) == rows
    assert list(map(parsed, stored(ref).to_pylist())) == expected
    assert {name for name in expected[0][3] if not name.startswith("rps_lines_")} < set(DOCUMENT_SIGNALS)


@pytest.mark.slow
def test_the_benchmark_corpus_equals_the_loading_scripts_row_for_row(shared, tmp_path):
    mirror = tmp_path / "mirror"
    workload = [sys.executable, shared / "tools/workload.py", "redpajama", mirror]
    subprocess.run([*workload, "--shards=3", "--docs=300"], check=True)
    with parsing("fast", 500_000):
        shardwell.sync(FULL, mirror=mirror, inline=True)
    assert_equal_to_the_original(shared, mirror, FULL, 900, tmp_path)


@pytest.mark.slow
def test_real_documents_equal_the_loading_scripts_row_for_row(shared, tmp_path):
    # The script is run on one snapshot's config, so it gets the sample's files in that layout.
    sample, mirror = shared / "data/redpajama/sample", tmp_path / "mirror"
    (mirror / "listings").mkdir(parents=True)
    shutil.copyfile(sample / "sample_listings.txt", mirror / "listings/en-2023-06-head_middle.txt")
    for folder in ("documents", "quality_signals"):
        (mirror / folder).symlink_to(sample / folder)
    shardwell.sync("redpajama/sample", mirror=sample.parent, inline=True)
    assert_equal_to_the_original(shared, mirror, "redpajama/sample", 50, tmp_path)
