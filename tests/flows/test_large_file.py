"""One large file on the Hub's stand-in, at its real size, through the flow and its workers."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardwell
from tests.datasets.hub.conftest import hub  # noqa: F401
from tests.support.platform import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("platform")]
ROWS = 21_000


def test_its_parts_are_tasks_of_their_own(api, hub, store):  # noqa: F811
    table = pa.table({"n": range(ROWS), "text": pa.repeat("generated " * 1000, ROWS)})
    pq.write_table(table, data := io.BytesIO(), compression="none", use_dictionary=False)
    hub.commit("acme/big", {"a.parquet": data.getvalue()})
    result = shardwell.sync("hf:acme/big")

    assert (result.shards.built, result.downloaded_bytes) == (1, data.tell())
    assert shardwell.open(result.ref).to_arrow().to_table(columns=["n"])["n"].equals(table["n"])
    assert not list(store.glob("*/_work/scratch/downloads/*"))
    expected = {f"a.parquet, part {part} of 2": "COMPLETED" for part in (1, 2)}
    wait_for(lambda: api.task_states(api.last_run()).items() >= expected.items())
