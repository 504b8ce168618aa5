"""The shuffling reader where it is weakest, on generated rows: many lanes, and many tiny files.

python -m benchmarks.reading FOLDER
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem
from fsspec.registry import register_implementation

import shardwell
from benchmarks.bench import MB, Bench, Row, expect, run
from tests.support.revisions import numbered_revision

_ROWS, _FILES, _LATENCY = 1_000_000, 20_000, 0.01


class _Distant(LocalFileSystem):
    """A folder that answers as late as a bucket does."""

    protocol = "distant"

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return str(super()._strip_protocol(path.removeprefix("distant://")))

    def _open(self, *args: object, **keywords: object) -> object:
        time.sleep(_LATENCY)
        return super()._open(*args, **keywords)


def _read(store: str, interleave: str) -> None:
    """In a process of its own. With an `interleave` of 0, Arrow alone reads the files, in order."""
    register_implementation("distant", _Distant)
    revision, process = shardwell.open("numbers", store), psutil.Process()
    start, peak, rows = time.monotonic(), 0, 0
    if interleave == "0":
        rows = sum(len(pq.ParquetFile(file).read(use_threads=False)) for file in revision.files())
    else:
        for batch in revision.batches(seed=1, interleave=int(interleave)):
            rows, peak = rows + len(batch), max(peak, process.memory_info().rss)
    print(json.dumps([rows, time.monotonic() - start, peak]))


def measure(folder: Path) -> Iterator[Row]:
    def timed(store: object, interleave: int, rows: int) -> tuple[float, str]:
        ran = run([sys.executable, "-m", "benchmarks.reading", store, interleave])
        found, seconds, peak = ran.json
        expect("The rows read", found, rows)
        return seconds, f"{seconds:.2f} s, {peak / MB:.0f} MB, {ran.cpu_seconds:.1f} CPU s with imports"

    numbered_revision(folder / "narrow", [_ROWS], _ROWS)
    (few, of_few), (many, of_many) = (timed(folder / "narrow", lanes, _ROWS) for lanes in (8, 128))
    work = "A million narrow rows, interleave=128 against 8"
    yield Row(work, f"{of_many}; against {of_few}", f"{many / few:.1f}x", "under 2x", many < 2 * few)

    numbered_revision(folder / "tiny", [1] * _FILES)
    (floor, _), (near, of_near) = (timed(folder / "tiny", lanes, _FILES) for lanes in (0, 8))
    yield Row("20,000 one-row files, shuffled", of_near, f"{near / floor:.1f}x Arrow's time, in order")
    far, of_far = timed(f"distant://{folder}/tiny", 8, _FILES)
    gain = _FILES * _LATENCY / far
    yield Row("The same, 10 ms away", of_far, f"{gain:.1f}x as fast as one request at a time", "5x", gain > 5)


def shuffled(bench: Bench) -> Iterator[Row]:
    with bench.fresh() as folder:
        yield from measure(folder)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        _read(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory(dir=sys.argv[1]) as name:
            for row in measure(Path(name).resolve()):
                print(f"{row.work}: {row.measured}. {row.ratio}", flush=True)
