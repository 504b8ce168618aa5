"""Wrote `format-1.tar.xz`: a store of generated data as the first release leaves it, and its upstream.

Every later release must open that archive, so it is never written again. For a new format, copy this file.

    python -m tests.store.write_format_1
"""

import hashlib
import io
import json
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import shardwell
from shardwell.datasets.redpajama.generated import write_mirror
from shardwell.errors import SyncFailed
from tests.support.criteo import as_text, criteo_rows
from tests.support.host import serving
from tests.support.stores import DOLMA, Upstream, command

ARCHIVE = Path(__file__).with_name("format-1.tar.xz")
_CRITEO = {"threshold": 3, "line_per_sample": 10, "test_size": 0}
_TABLE = "id,score,seen,day\n1,0.5,true,2024-02-29\n2,,false,1999-12-31\n"
_DECLARATION = """\
name = "own"
format = "csv"
root = "{url}"
[files]
train = ["train.csv"]
test = ["test.csv"]
[columns]
id = "int64"
score = "float32?"
seen = "bool"
day = "date"
"""


def rows_digest(revision):
    """Of every value of every split, in order. MindRecord is read as `head` reads it."""
    if revision.files()[0].endswith(".parquet"):
        rows = [revision.to_arrow(split).to_table().to_pylist() for split in sorted(revision.info.splits)]
    else:
        store = Path(revision.directory).parents[3]
        rows = command("head", revision.ref, "-n", 1000, "--json", "--store", store).json
    return hashlib.sha256(json.dumps(rows, default=str).encode()).hexdigest()


def _write_store(folder, upstream):
    store, root = folder / "store", upstream.root

    def sync(dataset=DOLMA, **options):
        return upstream.sync(dataset, store=store, **{"max_rejected_rows": 1} | options).ref

    def run(*arguments):
        assert command(*arguments, "--store", store).code == 0

    upstream.write("b", extra=["not json"])
    upstream.publish("a", "b", "c", "missing")
    upstream.file("missing").unlink()
    pins = folder / "pins.txt"
    pins.write_text(f"{hashlib.sha256(upstream.file('a').read_bytes()).hexdigest()}  {upstream.shard('a')}\n")
    refs = [sync(limit=1)]
    run("pin", refs[0])
    sync(limit=2)
    refs += [sync(max_failed_shards=1, checksums=pins), sync(where="text != 'text 0'", limit=3, as_="some")]

    for split in ("train", "test"):
        (root / f"{split}.csv").write_text(_TABLE)
    (folder / "own.toml").write_text(_DECLARATION.format(url=upstream.host.url))
    refs.append(sync(folder / "own.toml"))

    write_mirror(root, shards=2, documents=3)
    run("rollback", sync("redpajama/sample", limit=1))
    refs.append("redpajama/sample@2")

    (root / "criteo").mkdir()
    (root / "criteo/train.txt").write_text(as_text(criteo_rows(30)))
    for form in ("parquet", "mindrecord"):
        mirror = f"{upstream.host.url}/criteo/train.txt"
        refs.append(sync("criteo", mirror=mirror, set=_CRITEO | {"format": form}, as_=form))

    # A config with finished shards and no revision.
    (root / "urls/v1_6.txt").write_text((root / "urls/v1_7.txt").read_text())
    with suppress(SyncFailed):
        sync("dolma/v1_6")
    run("gc", "--keep", 1)
    return {ref: rows_digest(shardwell.open(ref, store)) for ref in refs}


def main():
    with tempfile.TemporaryDirectory() as name, serving(Path(name, "upstream")) as host:
        folder = Path(name)
        contents = {"rows.json": json.dumps(_write_store(folder, Upstream(host)), indent=1).encode()}
        files = (file for file in sorted(folder.glob("*/**/*")) if file.is_file())
        contents |= {str(file.relative_to(folder)): file.read_bytes() for file in files}
    assert not any(name.encode() in data for data in contents.values())
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path, data in contents.items():
            member = tarfile.TarInfo(path)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    main()
