"""A short run of benchmarks/chaos.py."""

import pytest

from benchmarks import chaos


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def test_kills_and_transport_faults_change_no_row(tmp_path):
    found = chaos.run_chaos(tmp_path, syncs=10, seed=1)
    assert found.problems == []
    assert found.counts["killed"] and found.counts["transport faults"]
    assert found.counts["reads of a whole revision"]


@pytest.mark.slow
def test_the_same_holds_on_prefect_and_dask(tmp_path):
    found = chaos.run_chaos(tmp_path, syncs=1, seed=2, prefect_share=1)
    assert found.problems == []
    assert found.counts["killed under Prefect and Dask"]


def test_wrong_rows_would_be_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(chaos, "_clean_rows", lambda *_: "other rows")
    monkeypatch.setattr(chaos, "_FAULT_RATE", 0)
    assert chaos.run_chaos(tmp_path, syncs=1, seed=1).problems
