"""A token in a Secret block, from a sync on Dask to the deployed refresh."""

import json

import pytest

import shardwell
from shardwell.transfer import named_secrets
from tests.support.corpus import DATASET, stored_rows, write_corpus
from tests.support.host import serving, status
from tests.support.stores import command


@pytest.mark.slow
def test_a_block_serves_the_sync_and_the_nightly_refresh(flows, api, store, tmp_path, monkeypatch):
    from prefect.blocks.system import Secret

    Secret(value="hunter2").save("mirror-token", overwrite=True)
    corpus = write_corpus(tmp_path / "dolma")
    with serving(corpus.root) as host:
        host.always("*", lambda host, r: host.honest(r) if r.query == "key=hunter2" else status(401)(host, r))
        mirror = host.url + "?key=${prefect:mirror-token}"
        missing = command("plan", DATASET, "--mirror", mirror.replace("mirror-token", "other"))
        assert (missing.code, "no Secret block called other" in missing.err) == (2, True)
        monkeypatch.setattr(named_secrets, "_block_readers", [])  # As in a process that ran no command.
        shardwell.sync(DATASET, mirror=mirror)
        synced = api.last_run()
        corpus.write(corpus.paths[0], seed=1)
        refreshed = api.ended(api.trigger("nightly-refresh", store=str(store)))
    assert (refreshed["state_type"], stored_rows()) == ("COMPLETED", corpus.rows()), refreshed["state"]
    assert synced["parameters"]["mirror"] == mirror
    for run in (synced, refreshed):
        assert "hunter" not in json.dumps([run, api.logs(run), api.artifacts(run), api.tasks(run)])
    assert not any(b"hunter" in path.read_bytes() for path in store.rglob("*") if path.is_file())
