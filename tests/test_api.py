import pickle
import traceback

import pytest

import shardwell
from shardwell.datasets.redpajama.generated import write_mirror
from tests.support.dolma import write_dolma_mirror


def test_a_failed_sync_shows_its_cause_in_a_traceback_and_pickles(tmp_path):
    first, _ = write_dolma_mirror(tmp_path, shards=2, documents=3)
    (tmp_path / first).unlink()
    with pytest.raises(shardwell.SyncFailed) as raised:
        shardwell.sync("dolma", mirror=tmp_path, inline=True)
    failed = pickle.loads(pickle.dumps(raised.value))
    [failure] = failed.result.failures
    assert (failure.shard, failed.result.shards.built) == (first, 1)
    assert failure.error in "".join(traceback.format_exception_only(failed))


def test_a_mistyped_option_gets_the_nearest_one(tmp_path):
    with pytest.raises(shardwell.UsageError, match="Did you mean limit"):
        shardwell.sync("dolma", mirror=tmp_path, limt=1, inline=True)


def test_the_name_that_synced_a_config_opens_it(tmp_path):
    write_mirror(tmp_path, shards=1, documents=2)
    result = shardwell.sync("redpajama/_sample", mirror=tmp_path, inline=True)
    assert shardwell.open("redpajama/_sample@1").ref == result.ref == "redpajama/sample@1"


def test_an_open_revision_stays_while_a_newer_one_is_published(tmp_path):
    write_dolma_mirror(tmp_path / "mirror", shards=2, documents=3)
    options = {"mirror": tmp_path / "mirror", "store": tmp_path / "elsewhere", "inline": True}
    first = shardwell.open(shardwell.sync("dolma", limit=1, **options).ref, store=options["store"])
    shardwell.sync("dolma", **options)
    newest = shardwell.open("dolma", store=options["store"])
    assert [(one.ref, one.to_arrow("train").count_rows()) for one in (first, newest)] == [
        ("dolma/v1_7@1", 3),
        ("dolma/v1_7@2", 6),
    ]
