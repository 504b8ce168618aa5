"""`gc`, `pin`, `unpin`, `rollback` and `remove`."""

import pytest

import shardwell
from shardwell.errors import SyncFailed
from tests.support.criteo import as_text, criteo_rows
from tests.support.stores import DOLMA, command, folder_only, ids, ids_of, refresh, status

SMALL = {"threshold": 3, "line_per_sample": 10, "format": "parquet"}


@pytest.fixture
def history(upstream, place):
    """Three revisions that share shard a, and in which shard b has 5, 6 and 7 rows."""
    upstream.publish("a", "b")
    for rows in (5, 6, 7):
        upstream.write("b", rows)
        upstream.sync()
    upstream.downloaded()


def sound(*numbers):
    return all(command("verify", f"{DOLMA}@{number}").code == 0 for number in numbers)


def test_gc_frees_what_its_dry_run_said_and_keeps_every_commit(history, place):
    assert command("gc").out == "Freed nothing.\n"
    before = place.sizes()
    promised = command("gc", "--keep", 1, "--dry-run", "--json").json
    assert place.sizes() == before
    freed = command("gc", "--keep", 1, "--json").json
    gone = before.keys() - place.sizes().keys()
    assert freed == promised | {"dry_run": False}
    assert freed["revisions"] == [f"{DOLMA}@1", f"{DOLMA}@2"]
    assert (freed["files"], freed["bytes"]) == (len(gone), sum(before[path] for path in gone))
    assert (len(place.paths("commits/*")), len(place.paths("data/*")), sound(3)) == (3, 2, True)
    for name in ("files", "verify", "pin", "rollback"):
        ran = command(name, f"{DOLMA}@1")
        assert (ran.code, "has freed" in ran.err) == (2, True)
    assert command("gc", "--keep", 3, "--json").json["files"] == 0


def test_a_pin_keeps_a_revision_until_it_is_lifted(history):
    assert command("pin", "dolma@1", "--json").json == {"ref": f"{DOLMA}@1", "pinned": True}
    assert command("gc", "--keep", 1, "--json").json["revisions"] == [f"{DOLMA}@2"]
    assert (sound(1, 3), status()["pinned"]) == (True, [1])
    assert command("unpin", DOLMA).out == f"{DOLMA}@3 was not pinned. Pinned: @1.\n"
    assert command("unpin", "dolma@1", "--json").json == {"ref": f"{DOLMA}@1", "pinned": False}
    assert command("gc", "--keep", 1, "--json").json["revisions"] == [f"{DOLMA}@1"]


@folder_only
def test_a_pinned_revision_that_lost_its_list_of_files_keeps_its_data(history, place):
    command("pin", f"{DOLMA}@1")
    files = shardwell.open(f"{DOLMA}@1").files()
    place.delete(place.one("revisions/00000001-*/files.json"))
    command("gc", "--keep", 1)
    assert all(map(place.fs.exists, files))


@folder_only
def test_gc_finishes_what_a_killed_gc_began(history, place):
    place.delete(place.one("revisions/00000002-*/files.json"))
    assert command("gc", "--json").json["revisions"] == [f"{DOLMA}@2"]
    assert (place.paths("revisions/00000002-*"), sound(1, 3)) == ([], True)


def test_gc_frees_leftovers_but_spares_unpublished_work_and_strangers_files(upstream, place):
    upstream.sync(limit=1)
    upstream.file("c").unlink()
    with pytest.raises(SyncFailed):
        upstream.sync()
    place.write("notes.txt", b"mine")
    place.write("data/photo.jpg", b"mine", "holiday/2024")
    before = place.paths("*", "")
    for path in ("data/00/orphan.parquet", "commits/.tmp-1", "revisions/00000002-dead/README.md"):
        place.write(path, b"left")
    assert command("gc", "--json").json["files"] == 3
    assert place.paths("*", "") == before
    upstream.write("c")
    upstream.downloaded()
    upstream.sync()
    assert upstream.downloaded() == ["c"]


def test_gc_and_remove_delete_nothing_through_a_link(upstream, folder, store, tmp_path):
    upstream.sync()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/file").write_text("mine")
    (store / DOLMA / "data/link").symlink_to(tmp_path / "mine")
    assert command("gc", "--json").json["files"] == command("remove", DOLMA).code == 0
    assert (tmp_path / "mine/file").exists()


def test_a_rollback_is_a_new_revision_that_refreshes_respect_until_a_sync(history, upstream):
    assert command("rollback", "dolma@1", "--json").json == {"ref": f"{DOLMA}@4", "rollback_of": f"{DOLMA}@1"}
    assert shardwell.open(DOLMA).files() == shardwell.open(f"{DOLMA}@1").files()
    assert status()["refresh"] == "on hold"
    assert refresh()[0][DOLMA]["status"] == refresh(DOLMA)[0][DOLMA]["status"] == "skipped"
    command("gc", "--keep", 1)
    assert (sound(4), ids(), upstream.downloaded()) == (True, ids_of("a", "b"), [])
    assert (upstream.sync().ref, len(ids()), status()["refresh"]) == (f"{DOLMA}@5", 12, "on")


@folder_only
def test_a_sync_that_publishes_nothing_also_ends_a_hold(history, upstream):
    command("rollback", f"{DOLMA}@3")
    assert not upstream.sync().changed
    assert refresh()[0][DOLMA]["status"] == "unchanged"


@folder_only
def test_a_damaged_revision_is_not_rolled_back_to(history, place):
    place.fs.rm_file(shardwell.open(f"{DOLMA}@1").files()[1])
    ran = command("rollback", f"{DOLMA}@1")
    assert (ran.code, "is damaged" in ran.err, status()["ref"]) == (1, True, f"{DOLMA}@3")


def test_remove_deletes_a_config_whole_unless_it_is_pinned(history, upstream, place):
    command("pin", f"{DOLMA}@2")
    ran = command("remove", DOLMA)
    assert (ran.code, f"shardwell unpin {DOLMA}@2" in ran.err, sound(1, 2, 3)) == (2, True, True)
    command("unpin", f"{DOLMA}@2")
    stored = sum(place.sizes().values())
    assert command("remove", "dolma", "--json").json == {"dataset": DOLMA, "bytes": stored}
    assert (place.paths("*", ""), command("status", "--json").json) == ([], [])
    assert upstream.sync().ref == f"{DOLMA}@1"


def test_what_a_failed_first_sync_left_is_shown_and_can_be_removed(upstream, place):
    upstream.file("c").unlink()
    assert upstream.command("sync").code == 1
    assert f"{DOLMA} has no revision yet" in command("status").out
    assert (command("remove", DOLMA).code, place.paths("*", "")) == (0, [])


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("rollback", "dolma"), "Say which revision"),
        (("rollback", "dolma@9"), "Its newest is"),
        (("pin", "dolma@x"), "needs a revision's number"),
        (("remove", "dolma@1"), "takes no @"),
        (("remove", "dolma/v1_6"), f"It has {DOLMA}"),
        (("remove", "dolma/.."), "not the name of a dataset"),
        (("remove", "dolma/_work"), f"It has {DOLMA}"),
        (("gc", "--keep", 0), "at least 1"),
    ],
)
def test_a_wrong_call_changes_nothing(upstream, folder, arguments, advice):
    upstream.sync(limit=1)
    before, ran = folder.contents(), command(*arguments, "--json")
    assert (ran.code, advice in ran.json["error"], folder.contents()) == (2, True, before)


def test_shared_intermediates_stay_for_as_long_as_a_config_uses_them(place, tmp_path):
    def sync(seed=None, **settings):
        if seed is not None:
            (tmp_path / "train.txt").write_text(as_text(criteo_rows(617, seed)) + "not a row\n")
        options = {"set": SMALL | settings, "max_rejected_rows": 1, "accept_drift": True}
        return shardwell.sync("criteo", mirror=tmp_path / "train.txt", inline=True, **options)

    sync(seed=0)
    outdated = set(place.paths("data/*", "criteo/_work"))
    first = sync(seed=1).ref.partition("@")[0]
    # Both inputs have as many rows, and so the same split.
    current = set(place.paths("data/*", "criteo/_work")) - {one for one in outdated if "split" not in one}
    assert command("gc", "--keep", 1).code == command("verify", first).code == 0
    assert set(place.paths("data/*", "criteo/_work")) == current != set()
    other = sync(threshold=5)
    assert other.downloaded_bytes == 0
    assert command("remove", first).code == command("gc").code == command("verify", other.ref).code == 0
    second = other.ref.partition("@")[0]
    place.flip(place.paths("data/*.parquet", second)[0], second)
    assert (command("verify", second).code, refresh()[1], command("verify", second).code) == (1, 0, 0)
    assert refresh()[0][second]["status"] == "unchanged"
    command("remove", second)
    assert place.paths("*", "") == []
