"""Generated input, made once and kept. From `../shared/tools/workload.py` if that is there."""

from __future__ import annotations

import gzip
import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.bench import ROOT, run
from shardwell.datasets.redpajama.configs import parse_config
from shardwell.datasets.redpajama.generated import write_mirror
from tests.support.criteo import as_text, criteo_rows
from tests.support.dolma import write_dolma_mirror
from tests.support.numpyro import write_idx

TOOLS = ROOT.parent / "shared" / "tools"
REDPAJAMA = "en-head-middle-2023-06"
NUMPYRO_ROWS = {"mnist": 60_000, "covtype": 581_012}
_DOLMA_HOST = "https://olmo-data.org"


def has_tools() -> bool:
    return (TOOLS / "workload.py").exists() and (TOOLS / "baseline.py").exists()


def redpajama(inputs: Path, shards: int, documents: int) -> Path:
    if has_tools():
        return _workload(inputs, "redpajama", shards=shards, docs=documents)
    name = f"own-redpajama-{shards}x{documents}"
    return _kept(inputs / name, lambda root: write_mirror(root, REDPAJAMA, shards, documents))


def dolma(inputs: Path, shards: int, documents: int) -> Path:
    if has_tools():
        return _workload(inputs, "dolma", shards=shards, docs=documents)
    name = f"own-dolma-{shards}x{documents}"
    return _kept(inputs / name, lambda root: write_dolma_mirror(root, shards=shards, documents=documents))


def criteo(inputs: Path, rows: int) -> Path:
    if has_tools():
        return _workload(inputs, "criteo", rows=rows)

    def write(root: Path) -> None:
        with (root / "train.txt").open("w") as file:
            for start in range(0, rows, 100_000):
                file.write(as_text(criteo_rows(min(100_000, rows - start), seed=start)))

    return _kept(inputs / f"own-criteo-{rows}", write)


def numpyro(inputs: Path) -> Path:
    """MNIST, with a fifth of its pixels set, and covtype, with 10 measurements and two one-hot groups."""

    def write(root: Path) -> None:
        rng, rows = np.random.default_rng(0), NUMPYRO_ROWS["mnist"]
        images = rng.integers(1, 256, (rows, 28, 28), np.uint8) * (rng.random((rows, 28, 28)) < 0.2)
        write_idx(root / "train-images-idx3-ubyte.gz", images)
        write_idx(root / "train-labels-idx1-ubyte.gz", rng.integers(0, 10, rows, np.uint8))
        rows = NUMPYRO_ROWS["covtype"]
        groups = (np.eye(kinds)[rng.integers(0, kinds, rows)] for kinds in (4, 40))
        data = np.hstack([rng.integers(0, 4_000, (rows, 10)), *groups])
        np.savez_compressed(root / "covtype.npz", data=data, target=rng.integers(1, 8, rows, np.int32))

    return _kept(inputs / "numpyro", write)


def one_row_shards(inputs: Path, shards: int) -> Path:
    def write(root: Path) -> None:
        for number, path in enumerate(_list_dolma(root, shards)):
            row = {"id": str(number), "text": f"Document {number}.", "source": "generated"}
            path.write_bytes(gzip.compress(json.dumps(row).encode() + b"\n", mtime=0))

    return _kept(inputs / f"one-row-{shards}", write)


def dolma_repeated(inputs: Path, mirror: Path, shards: int) -> Path:
    """A mirror of more shards, each a link to one of those that `mirror` has."""

    def write(root: Path) -> None:
        files = sorted(mirror.rglob("*.json.gz"))
        for number, path in enumerate(_list_dolma(root, shards)):
            os.link(files[number % len(files)], path)

    return _kept(inputs / f"{mirror.name}-as-{shards}", write)


def all_listings(inputs: Path) -> Path:
    """The listings of `en-head-middle-all`, with no shard behind them."""

    def write(root: Path) -> None:
        config = parse_config("en-head-middle-all")
        for snapshot in config.snapshots:
            tags = (f"{snapshot}/{n:04}/en_{part}\n" for n in range(5_000) for part in ("head", "middle"))
            (root / config.listing(snapshot)).parent.mkdir(exist_ok=True)
            (root / config.listing(snapshot)).write_text("".join(tags))

    return _kept(inputs / "all-listings", write)


def _list_dolma(root: Path, shards: int) -> list[Path]:
    paths = [f"dolma-v1_7/generated/part-{number:05}.json.gz" for number in range(shards)]
    (root / "urls").mkdir()
    (root / "urls/v1_7.txt").write_text("".join(f"{_DOLMA_HOST}/{path}\n" for path in paths))
    (root / paths[0]).parent.mkdir(parents=True)
    return [root / path for path in paths]


def _workload(inputs: Path, dataset: str, **sizes: int) -> Path:
    flags = [f"--{name}={value}" for name, value in sizes.items()]
    name = f"{dataset}-{'x'.join(map(str, sizes.values()))}"
    return _kept(
        inputs / name, lambda root: run([sys.executable, TOOLS / "workload.py", dataset, root, *flags])
    )


def _kept(folder: Path, write: Callable[[Path], object]) -> Path:
    if not folder.exists():
        print(f"Generating {folder.name}...", file=sys.stderr, flush=True)
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial)
        partial.rename(folder)
    return folder
