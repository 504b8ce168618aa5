"""A generated Dolma mirror that knows which rows a sync of it must give."""

import gzip
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from random import Random
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest

import shardwell

DATASET = "dolma/v1_7"


@dataclass
class Corpus:
    root: Path
    paths: list[str]

    def write(self, path, seed=0, documents=40, level=4):
        """Every seed gives other rows. At level 0 it also gives the same size."""
        rng = Random(f"{path}/{seed}")
        rows = ({"id": rng.randbytes(8).hex(), "text": rng.randbytes(500).hex()} for _ in range(documents))
        data = "".join(json.dumps(row) + "\n" for row in rows).encode()
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(gzip.compress(data, level, mtime=0) if path.endswith(".gz") else data)

    def list(self, entries):
        (self.root / "urls").mkdir(parents=True, exist_ok=True)
        (self.root / "urls/v1_7.txt").write_text("".join(f"{entry}\n" for entry in entries))

    def bytes(self, path):
        return (self.root / path).read_bytes()

    def sha256(self, path):
        return hashlib.sha256(self.bytes(path)).hexdigest()

    def rows(self):
        """Read without any of Shardwell."""
        texts = (gzip.decompress(self.bytes(p)) if p.endswith(".gz") else self.bytes(p) for p in self.paths)
        return [(row["id"], row["text"]) for text in texts for row in map(json.loads, text.splitlines())]


def write_corpus(root, paths=("web/a.json.gz", "web/b.json.gz"), **shape):
    corpus = Corpus(root, list(paths))
    for path in paths:
        corpus.write(path, **shape)
    corpus.list(map(quote, paths))
    return corpus


def sync(mirror, **options):
    return shardwell.sync(DATASET, mirror=mirror, inline=True, **options)


def failure(mirror, **options):
    """The message of the one shard that fails, or else of the run."""
    with pytest.raises(shardwell.SyncFailed) as caught:
        sync(mirror, **options)
    failures = caught.value.result.failures
    assert len(failures) <= 1
    return f"{failures[0].shard}: {failures[0].error}" if failures else str(caught.value)


def stored_rows(store=None):
    tables = (pq.read_table(file, columns=["id", "text"]) for file in shardwell.open(DATASET, store).files())
    return [(row["id"], row["text"]) for table in tables for row in table.to_pylist()]


def recorded_hashes(store):
    """Of each published input, by upstream path."""
    (manifest,) = Path(shardwell.open(DATASET, store).directory).glob("manifest.parquet")
    inputs = pq.read_table(manifest)["inputs"].to_pylist()
    return {file["path"]: file["sha256"] for files in inputs for file in files}


def downloads_in(store):
    """The files in the scratch folder, without their locks and notes."""
    found = Path(store).glob("*/_work/scratch/**/*")
    return sorted(path for path in found if path.is_file() and not path.name.startswith("."))
