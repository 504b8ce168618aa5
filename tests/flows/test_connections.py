"""One host's limit and back-off, over two workers of two threads."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import shardwell
from tests.support.host import stall, status
from tests.support.platform import wait_for

pytestmark = pytest.mark.xdist_group("platform")


def test_the_limit_holds_over_all_workers_and_is_used(platform, host):
    host.always("*.gz", stall(), method="GET")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(shardwell.sync, "redpajama/sample", mirror=host.url, max_connections=3)
        try:
            host.wait_for(lambda: host.most_at_once >= 3)
        finally:
            host.delay = 0.1
            host.heal()
            host.release()

    assert result.result().shards.built == 4
    assert host.most_at_once == 3


def test_two_flows_share_one_limit(platform, api, host, tmp_path):
    host.delay = 0.05
    host.always("*.gz", stall(), method="GET")
    options = {"mirror": host.url, "max_connections": 2, "limit": 2}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(shardwell.sync, "redpajama/sample", store=tmp_path / "first", **options)
        try:
            host.wait_for(lambda: len(host.gets("*.gz")) == 2)
            before = len(host.requests)
            second = api.trigger("redpajama-sync", store=str(tmp_path / "second"), **options)
            wait_for(lambda: api.task_states(second).get("plan") == "RUNNING")
            time.sleep(1)
            assert len(host.requests) == before
        finally:
            host.heal()
            host.release()

    assert first.result().shards.built == 2
    assert api.ended(second)["state_type"] == "COMPLETED"
    assert host.most_at_once == 2


def test_a_worker_that_dies_with_the_only_slot_costs_neither_the_slot_nor_a_row(
    dask, host, store, has_clean_rows
):
    host.script("*.gz", stall())
    with ThreadPoolExecutor() as pool:
        result = pool.submit(shardwell.sync, "redpajama/sample", mirror=host.url, max_connections=1)
        host.wait_for(lambda: host.gets("*.gz"))
        workers = map(psutil.Process, dask.run(os.getpid).values())
        # The other worker may still have an idle connection, from a file that it has finished.
        stalled = host.gets("*.gz")[0].client
        [holder] = [one for one in workers if any(c.laddr == stalled for c in one.net_connections())]
        holder.kill()

    assert result.result().shards.failed == 0
    assert has_clean_rows(store)
    assert host.most_at_once == 1


def test_after_a_429_no_worker_asks_until_the_time_has_passed(platform, host):
    def refuse_once_both_slots_are_taken(host, request):
        host.wait_for(lambda: len(host.gets("*.gz")) == 2)
        refusals.append(time.monotonic())
        return status(429, {"Retry-After": "3"})(host, request)

    def answer_later(host, request):
        host.wait_for(lambda: refusals)
        time.sleep(1.5)
        return host.honest(request)

    refusals = []
    host.script("*.gz", refuse_once_both_slots_are_taken, answer_later)

    assert shardwell.sync("redpajama/sample", mirror=host.url, max_connections=2).shards.built == 4

    later = [request.at for request in host.gets("*.gz")[2:]]
    assert len(later) == 7
    assert min(later) >= refusals[0] + 3
