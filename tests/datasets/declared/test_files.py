import re
import shutil

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardwell
from shardwell.cli.main import run
from shardwell.errors import SyncFailed
from tests.support.declarations import REVIEWS, rows_of, sync, texts_of, with_files, write
from tests.support.host import Reply, serving


def write_named(root, *paths):
    """Each file has one row, whose text is its path."""
    for path in paths:
        write(root / path, [{"text": path}])


def sync_files(folder, files, top="", **options):
    return sync(write(folder / "reviews.toml", with_files(files, top)), **options)


@pytest.fixture
def host(tmp_path):
    with serving(tmp_path / "site") as host:
        yield host


@pytest.mark.parametrize("ending", ["", ".gz", ".zst"])
@pytest.mark.parametrize(
    ("form", "content"),
    [
        ("jsonl", '\ufeff{"stars": 5, "text": "Zoë, yes"}\r\n\r\n{"text": "b"}'),
        ("csv", 'Reviews;\r\n;\r\nText;STARS\r\n"Zoë, yes";5\r\n;\r\nb;\r\n'),
        ("tsv", "text\tstars\nZoë, yes\t5\nb\t\n".encode("utf-16")),
    ],
    ids=["jsonl", "csv", "tsv"],
)
def test_each_format_and_compression_gives_the_same_rows(tmp_path, form, content, ending):
    write(tmp_path / f"a{ending}", content)
    sync(write(tmp_path / "r.toml", with_files(f'train = "a{ending}"').replace('"jsonl"', f'"{form}"')))
    assert rows_of("reviews") == [("Zoë, yes", 5), ("b", None)]


def test_parquet_is_read_into_the_declared_types(tmp_path, host):
    (tmp_path / "site").mkdir()
    pq.write_table(pa.table({"stars": pa.array([5], pa.int8()), "text": ["a"]}), tmp_path / "site/a.parquet")
    text = with_files(f'train = "{host.url}/a.parquet"').replace('"jsonl"', '"parquet"')
    sync(write(tmp_path / "r.toml", text))
    assert rows_of("reviews") == [("a", 5)]


def test_urls_with_one_base_name_or_a_query_are_distinct_shards(tmp_path, host):
    write_named(host.root, "x/a.jsonl", "y/a.jsonl", "b c.jsonl")
    urls = [f"{host.url}/{path}" for path in ("x/a.jsonl", "y/a.jsonl", "x/a.jsonl", "b%20c.jsonl?page=2")]
    sync_files(tmp_path, f"train = {urls}")
    assert texts_of("reviews") == ["x/a.jsonl", "y/a.jsonl", "b c.jsonl"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_listing_url_names_paths_beside_it_and_other_urls(tmp_path, host, encoding):
    names = ["v1/b.jsonl", "v1/sub/é #1.jsonl", "c.jsonl"]
    write_named(host.root, *names)
    lines = f"# train\r\n b.jsonl \r\n\r\nsub/é #1.jsonl\r\n{host.url}/c.jsonl\r\n./b.jsonl"
    write(host.root / "v1/train.txt", lines.encode(encoding))
    sync_files(tmp_path, f'train = {{ listing = "{host.url}/v1/train.txt" }}')
    assert texts_of("reviews") == names


@pytest.mark.parametrize("entry", ["../private.jsonl", "{}/private.jsonl", "file://{}/private.jsonl"])
def test_a_remote_listing_cannot_reach_other_files(tmp_path, host, entry):
    write_named(tmp_path, "private.jsonl")
    write(host.root / "train.txt", entry.format(tmp_path))
    with pytest.raises(SyncFailed, match="is refused"):
        sync_files(tmp_path, f'train = {{ listing = "{host.url}/train.txt" }}')


def test_a_glob_works_on_an_fsspec_url(tmp_path):
    bucket = f"memory://{tmp_path.name}"
    for path in ("b/2.jsonl", "a/1.jsonl", "a/._1.jsonl", "a/_SUCCESS", "_SUCCESS"):
        fsspec.filesystem("memory").pipe(f"{bucket}/logs/{path}", f'{{"text": "{path}"}}'.encode())
    sync_files(tmp_path, f'train = "{bucket}/logs/**/*"')
    assert texts_of("reviews") == ["a/1.jsonl", "b/2.jsonl"]


def test_paths_start_from_the_declaration_whatever_its_folder_is_called(tmp_path, monkeypatch):
    project = tmp_path / "My [2024] project é"
    write_named(project, "conf/a [old].jsonl", "data/b.jsonl", "data/c.jsonl", "data/d.jsonl")
    write_named(tmp_path, "home/e.jsonl")
    write(project / "data/list.txt", "d.jsonl\n./d.jsonl\n.\\c.jsonl\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    entries = (
        r"""'./a [old].jsonl', '../data/b*', '..\data\c.jsonl', { listing = "../data/list.txt" }, '~/e.*'"""
    )
    sync_files(project / "conf", f"train = [{entries}]")
    assert texts_of("reviews") == [
        "conf/a [old].jsonl",
        *(f"data/{name}.jsonl" for name in "bcd"),
        "home/e.jsonl",
    ]


def test_a_root_url_and_a_mirror_hold_the_same_paths(tmp_path, host):
    write_named(host.root / "v1", "data/a.jsonl")
    sync_files(tmp_path, 'train = "data/a.jsonl"', f'root = "{host.url}/v1/"\n')
    host.forget()
    result = sync("reviews", mirror=host.root / "v1")
    assert (texts_of("reviews"), result.changed, host.requests) == (["data/a.jsonl"], False, [])


def test_a_file_may_be_in_two_splits(tmp_path):
    write_named(tmp_path, "a.jsonl", "b.jsonl")
    sync_files(tmp_path, 'train = ["*.jsonl", "a.jsonl"]\ntest = "b.jsonl"')
    assert (texts_of("reviews", "train"), texts_of("reviews", "test")) == (
        ["a.jsonl", "b.jsonl"],
        ["b.jsonl"],
    )


def test_a_file_that_is_given_to_another_split_moves_there(tmp_path):
    write_named(tmp_path, "a.jsonl", "b.jsonl")
    sync_files(tmp_path, 'train = ["a.jsonl", "b.jsonl"]')
    sync_files(tmp_path, 'train = "a.jsonl"\ntest = "b.jsonl"')
    assert (texts_of("reviews", "train"), texts_of("reviews", "test")) == (["a.jsonl"], ["b.jsonl"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ('train = "data/*.json"', r"files\.train: no file matches data/\*\.json in "),
        ('train = "data/none.jsonl"', r"none\.jsonl does not exist"),
        ('train = "data"', "is a folder"),
        ('train = { listing = "none.txt" }', r"none\.txt does not exist"),
        ('train = "nosuch://bucket/*.jsonl"', "nosuch"),
    ],
)
def test_files_that_cannot_be_found_are_named(tmp_path, capsys, files, message):
    write_named(tmp_path, "data/a.jsonl")
    assert run(["sync", str(write(tmp_path / "r.toml", with_files(files))), "--inline"]) in (1, 2)
    assert re.search(message, capsys.readouterr().err)


@pytest.mark.parametrize(
    ("form", "content", "message"),
    [
        ("jsonl", "text,stars\na,5\n", "not a JSON object"),
        ("jsonl", '{"body": "a"}\n', "text is missing"),
        ("csv", '{"text": "a", "stars": 5}\n', 'format = "jsonl"'),
        ("csv", "text,stars\ncafé,5\n".encode("cp1252"), "csv.encoding"),
        ("csv", "text;stars\na;1.000\n", "csv.decimal"),
        ("csv", "a,5\nb,4\n", "csv.header = false"),
        ("parquet", "text,stars\na,5\n", "Parquet"),
    ],
)
def test_a_file_that_does_not_fit_fails_with_the_cause(tmp_path, capsys, form, content, message):
    write(tmp_path / "a", content)
    path = write(tmp_path / "r.toml", with_files('train = "a"').replace('"jsonl"', f'"{form}"'))
    assert run(["sync", str(path), "--inline"]) == 1
    assert message in "".join(capsys.readouterr())


def test_a_refresh_needs_no_declaration_and_finds_new_files(tmp_path, monkeypatch):
    write_named(tmp_path / "project", "data/a.jsonl.gz")
    monkeypatch.chdir(tmp_path / "project")
    path = write(tmp_path / "project/reviews.toml", REVIEWS)
    sync("reviews.toml")
    sync("reviews.toml", where="contains(text, 'b.')", as_="some")
    path.unlink()
    monkeypatch.chdir(tmp_path)
    write_named(tmp_path / "project", "data/b.jsonl.gz")
    assert run(["refresh", "--inline"]) == 0
    assert texts_of("reviews@2") == ["data/a.jsonl.gz", "data/b.jsonl.gz"]
    assert texts_of("reviews/some@2") == ["data/b.jsonl.gz"]
    assert not sync("reviews").changed


def test_a_moved_project_is_not_built_again_and_is_refreshed_where_it_now_is(tmp_path):
    write_named(tmp_path / "old", "data/a.jsonl.gz")
    sync(write(tmp_path / "old/reviews.toml", REVIEWS))
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert not sync(tmp_path / "new/reviews.toml").changed
    write_named(tmp_path / "new", "data/b.jsonl.gz")
    assert run(["refresh", "--inline"]) == 0
    assert len(texts_of("reviews")) == 2


def test_only_an_edit_that_changes_rows_builds_shards_again(tmp_path):
    write(tmp_path / "data/a.jsonl.gz", [{"text": "a", "stars": 5}])
    sync(write(tmp_path / "r.toml", REVIEWS))
    described = sync(write(tmp_path / "r.toml", 'description = "New"\n' + REVIEWS))
    assert (described.changed, described.shards.built) == (True, 0)
    assert shardwell.open("reviews").info.description == "New"
    assert sync(write(tmp_path / "r.toml", REVIEWS.replace("int64?", "string"))).shards.built == 1
    assert rows_of("reviews") == [("a", "5")]


def test_a_file_that_is_no_longer_named_stays_until_it_is_pruned(tmp_path):
    write_named(tmp_path, "a.jsonl", "b.jsonl")
    sync_files(tmp_path, 'train = "*.jsonl"')
    assert sync_files(tmp_path, 'train = "a.jsonl"').unlisted == ("b.jsonl",)
    sync("reviews", prune=True, accept_drift=True)
    assert texts_of("reviews") == ["a.jsonl"]


def test_a_token_is_sent_but_not_stored_and_a_new_one_changes_nothing(tmp_path, host, store):
    write_named(host.root, "a.jsonl")
    sync_files(tmp_path, f'train = "{host.url}/a.jsonl?token=hunter2"')
    assert {request.query for request in host.requests} == {"token=hunter2"}
    assert not sync_files(tmp_path, f'train = "{host.url}/a.jsonl?token=hunter3"').changed
    for file in filter(lambda path: path.is_file(), store.rglob("*")):
        held = (
            str(pq.read_table(file).to_pylist()).encode() if file.suffix == ".parquet" else file.read_bytes()
        )
        assert b"hunter" not in held, file


def test_urls_that_differ_only_in_what_is_hidden_are_distinct_shards(tmp_path, host):
    host.always("get", lambda _, request: Reply(200).with_body(b'{"text": "%s"}' % request.query.encode()))
    sync_files(tmp_path, f"train = {[f'{host.url}/get?key={key}' for key in 'aba']}")
    assert texts_of("reviews") == ["key=a", "key=b"]


def test_a_refresh_never_asks_for_a_url_whose_secret_it_lacks(tmp_path, host, capsys):
    write_named(host.root, "a.jsonl")
    sync_files(tmp_path, f'train = "{host.url}/a.jsonl?token=hunter2"')
    host.forget()
    assert run(["refresh", "--inline"]) == 1
    assert "Sync the declaration's file" in "".join(capsys.readouterr())
    assert host.requests == []


def test_a_folder_that_spark_wrote_can_be_the_root(tmp_path):
    write_named(tmp_path, "out/part-0.jsonl")
    write(tmp_path / "out/_SUCCESS", "")
    declaration = write(tmp_path / "reviews.toml", with_files('train = "*"', 'root = "out"\n'))
    assert sync(declaration).shards.listed == 1
