"""A refresh costs what changed, and goes from sources to what is made from them."""

import gzip

import pytest

from tests.support.recipes import column, step, sync
from tests.support.stores import DOLMA, command, ids_of, refresh, status

KEEP = "def keep(row):\n    return row\n"


@pytest.fixture
def chain(recipe, source):
    """Named so that the order of the alphabet is the wrong one."""
    sync(recipe("c", step("where", expr="text != 'text 0'")))
    sync(recipe("b", step("dedup-exact", column="id"), source="c"))
    sync(recipe("a", step("select", columns=["id"]), source="b"))
    return source


def built(*arguments):
    outcomes, code = refresh(*arguments)
    assert code == 0
    return [(name.partition("/")[0], one["shards"]["built"]) for name, one in outcomes.items()]


@pytest.mark.parametrize("named", [[], ["a"]], ids=["all", "the last"])
def test_one_new_shard_builds_one_shard_in_each_recipe(place, chain, named):
    chain.publish(*"abcd")
    assert built(*named) == [("dolma", 1), ("c", 1), ("b", 1), ("a", 1)]
    assert column("a")[-4:] == ids_of("d")[1:]


def test_a_change_goes_only_as_far_as_it_changes_bytes(chain):
    lines = gzip.decompress(chain.file("b").read_bytes())
    chain.file("b").write_bytes(gzip.compress(lines, 1, mtime=1) + gzip.compress(b"\n"))
    assert built() == [("dolma", 1), ("c", 0), ("b", 0), ("a", 0)]
    chain.file("b").write_bytes(gzip.compress(lines.replace(b'"b-0"', b'"b-nought"')))
    assert built() == [("dolma", 1), ("c", 1), ("b", 0), ("a", 0)]


def test_gc_leaves_what_spares_the_next_refresh_its_work(chain, folder):
    chain.write("a", text="new")
    built()
    before = folder.paths("*", "b/_work")
    assert command("gc", "--keep", 1).code == 0
    assert 0 < len(after := folder.paths("*", "b/_work")) < len(before)
    assert built() == [("dolma", 0), ("c", 0), ("b", 0), ("a", 0)]
    assert folder.paths("*", "b/_work") == after


def test_a_numbered_source_never_moves(recipe, source):
    sync(recipe("fixed", source=f"{DOLMA}@1"))
    source.publish(*"abcd")
    assert built() == [("dolma", 1), ("fixed", 0)]
    assert built("fixed") == [("fixed", 0)]


def test_a_source_that_is_not_refreshed_stays_so(recipe, upstream):
    upstream.sync(no_refresh=True)
    sync(recipe("clean"), mirror=upstream.host.url)
    upstream.publish(*"abcd")
    assert built() == [("clean", 0)]


@pytest.mark.parametrize("pattern", ["data/*_b.json*", "dropped/*_b.json*samples*"])
def test_a_damaged_file_is_restored_from_the_source(chain, folder, pattern):
    sound = folder.read(path := folder.one(pattern, "c/default"), "c/default")
    folder.flip(path, "c/default")
    assert command("verify", "c").code == 1
    assert refresh()[0]["c/default"]["status"] == "restored"
    assert (folder.read(path, "c/default"), chain.downloaded()) == (sound, [])


def test_the_list_of_exclude_is_read_again(recipe, source, tmp_path):
    (listed := tmp_path / "ids.txt").write_text("a-0\n")
    sync(recipe("clean", step("exclude", file="ids.txt", column="id")))
    listed.write_text("\n".join(ids_of("a", "b")))
    assert refresh()[1] == 0
    assert column("clean") == ids_of("c")

    assert command("remove", DOLMA).code == 0
    listed.write_text("c-0\n")
    outcomes, code = refresh()
    assert code == 1
    assert "ids.txt has changed, and that cannot be applied" in outcomes["clean/default"]["error"]


@pytest.mark.parametrize("fault", ["has changed", "has gone"])
def test_code_that_is_not_what_was_synced_does_not_run(recipe, source, tmp_path, fault):
    (code := tmp_path / "mine.py").write_text(KEEP)
    sync(path := recipe("clean", step("python", function="mine.py:keep")))
    ran = tmp_path / "ran"
    code.write_text(f"open({str(ran)!r}, 'w').close()\n{KEEP}") if fault == "has changed" else code.unlink()
    outcomes, exit_status = refresh()
    error = outcomes["clean/default"]["error"]
    assert (exit_status, outcomes[DOLMA]["status"], ran.exists()) == (1, "unchanged", False)
    assert f"{code} {fault}" in error and f"shardwell sync {path}" in error
    assert status("clean/default")["last_error"] == error
    assert (command("sync", "clean", "--inline").code, ran.exists()) == (2, False)
