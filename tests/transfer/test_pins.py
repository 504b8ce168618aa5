"""--checksums."""

import pytest

import shardwell
from shardwell.errors import DataError
from shardwell.model.dataset import Pin, Source
from shardwell.transfer.pins import parse_pins
from shardwell.transfer.upstream import UpstreamHosts
from tests.support.corpus import failure, stored_rows, sync

A, B = "web/a.json.gz", "web/b.json.gz"
FORMS = {
    "sha256sum": "{hash}  {path}",
    "sha256sum of binary files": "{hash} *./{path}",
    "made above the mirror": "{hash}  /data/mirror/{path}",
    "Windows": "{HASH}  .\\{backslashed}\r",
    "BSD": "SHA256 ({path}) = {hash}",
    "TFDS": "https://upstream.example/{path}\t{size}\t{hash}\tname.json.gz",
    "old TFDS": "https://upstream.example/{path} {size} {hash}",
    "spreadsheet": '"https://upstream.example/{path}";"{size}";"{hash}";"name.json.gz"',
}


def write_sums(corpus, form="{hash}  {path}"):
    lines = [
        form.format(
            path=path,
            backslashed=path.replace("/", "\\"),
            hash=corpus.sha256(path),
            HASH=corpus.sha256(path).upper(),
            size=len(corpus.bytes(path)),
        )
        for path in corpus.paths
    ]
    (corpus.root / "sums").write_text("\n".join(lines))
    return corpus.root / "sums"


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_file_that_differs_from_its_pin_fails_with_both_hashes(corpus, form):
    sums, pinned = write_sums(corpus, form), corpus.sha256(A)
    corpus.write(A, seed=1)
    message = failure(corpus.root, checksums=sums)
    assert message.startswith(A)
    assert pinned in message and corpus.sha256(A) in message and "--checksums" in message
    result = sync(corpus.root, checksums=write_sums(corpus, form))
    assert (result.shards.built, result.warnings) == (1, ())
    assert stored_rows() == corpus.rows()


def test_the_new_hash_alone_accepts_a_file_of_another_size(corpus):
    sums, pinned = write_sums(corpus, FORMS["TFDS"]), corpus.sha256(A)
    corpus.write(A, documents=50)
    assert f"{len(corpus.bytes(A))} bytes" in failure(corpus.root, checksums=sums)
    sums.write_text(sums.read_text().replace(pinned, corpus.sha256(A)))
    assert sync(corpus.root, checksums=sums).rows.kept == 90


def test_pins_let_a_store_change_mirrors_with_no_request_for_a_shard(corpus, host):
    sync(corpus.root, checksums=write_sums(corpus))
    assert not sync(host.url, checksums=f"{host.url}/sums").changed
    assert {request.path for request in host.requests} == {"sums", "urls/v1_7.txt"}


def test_a_file_without_a_pin_is_reported(corpus):
    (corpus.root / "sums").write_text(f"{corpus.sha256(A)}  {A}\n")
    (warning,) = sync(corpus.root, checksums=corpus.root / "sums").warnings
    assert B in warning


@pytest.mark.parametrize("pin", [Pin(sha256="0" * 64), Pin(md5="0" * 32), Pin(size=1)])
def test_a_built_in_pin_holds_for_upstream_and_not_for_a_mirror(corpus, host, pin):
    source = Source(A, (f"{host.url}/{A}",), pin=pin)
    with pytest.raises(DataError, match="differs from its pin"):
        UpstreamHosts().read(source)
    assert UpstreamHosts(host.url).read(source)[1] == corpus.bytes(A)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{'0' * 32}  a.gz", "Each line must be"),
        (f"{'0' * 64}  a.gz\nb.gz\t12\t{'0' * 63}", "Each line must be"),
        (f"{'0' * 64}  a.gz\n{'1' * 64}  ./a.gz", "two different hashes"),
        (f"x/a.gz\t12\tto do\nx/b.gz\t12\t{'0' * 64}", "has the line"),
        ("# nothing yet", "holds no checksums"),
        ("a " * 100_000, "Each line must be"),
        ("", "is empty"),
        (None, "does not exist"),
    ],
    ids=["md5", "short hash", "contradiction", "no hash", "comment", "long line", "empty", "missing"],
)
def test_a_wrong_checksum_file_is_a_wrong_call(corpus, text, said):
    if text is not None:
        (corpus.root / "sums").write_text(text)
    with pytest.raises(shardwell.UsageError, match=said):
        sync(corpus.root, checksums=corpus.root / "sums")


def test_a_title_a_header_and_empty_rows_are_passed_over():
    lines = [
        "Checksums of May,,,",
        "URL,Bytes,SHA-256,Name",
        ",,,",
        f"https://h.example/a b.gz,7,{'a' * 64},x",
    ]
    assert parse_pins(lines, "sums").entries == {"a b.gz": Pin("a" * 64, 7)}


@pytest.mark.parametrize(
    ("cell", "size"),
    [
        ("171,893", 171893),
        ("171 893", 171893),
        ("171.893", 171893),
        ("171893.0", 171893),
        ("1.7E+05", None),
        ("", None),
    ],
)
def test_a_size_as_a_spreadsheet_saves_it_is_read_or_left_out(cell, size):
    for line in (f"x/a.gz\t{cell}\t{'a' * 64}\ta.gz", f'x/a.gz,"{cell}",{"a" * 64}'):
        assert parse_pins([line], "sums").entries == {"x/a.gz": Pin("a" * 64, size)}


def test_the_stored_form_reads_back_the_same():
    names = ["a 12 b.gz", "#1.gz", "*.gz", "x,y.gz", "é%20.gz"]
    lines = [f"{'a' * 64}  ./{name}" for name in names] + [f"./s/{name}\t5\t{'b' * 64}" for name in names]
    pins = parse_pins(lines, "sums")
    assert list(pins.entries) == names + [f"s/{name}" for name in names]
    assert parse_pins(pins.as_text().splitlines(), "stored") == pins


def test_an_ending_that_two_entries_share_pins_nothing():
    pins = parse_pins([f"{'a' * 64}  one/x.gz", f"{'b' * 64}  two/x.gz"], "sums")
    assert pins.find(Source("x.gz"), "/mirror") is None
