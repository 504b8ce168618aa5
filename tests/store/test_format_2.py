"""A store of recipes as it was first written. When a test here fails, mend the code and not the archive."""

import json
import tarfile

import pytest

from tests.store.write_format_2 import ARCHIVE, seen
from tests.support.host import serving
from tests.support.recipes import sync
from tests.support.stores import command, refresh


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "seen.json").read_text())


def test_every_revision_verifies_and_reads_as_it_was_written(recorded, tmp_path):
    assert (command("gc").code, len(recorded)) == (0, 4)
    assert seen(recorded) == recorded
    for ref in recorded:
        for call in (["verify"], ["info"], ["log"], ["report", "-o", tmp_path / "report.html"]):
            assert command(*call, ref).code == 0


def test_its_receipts_still_spare_their_shards_a_rebuild(recorded, tmp_path):
    with serving(tmp_path / "upstream") as host:
        # The archive's host had another port.
        assert [sync(name, mirror=host.url).shards.built for name in ("lean", "dolma")] == [0, 0]
        outcomes, _ = refresh("tokens")
    assert [(one["status"], one["shards"]["built"]) for one in outcomes.values()] == [("unchanged", 0)] * 3
