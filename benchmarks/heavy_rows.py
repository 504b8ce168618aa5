"""Peak memory on generated rows that are far heavier than those before them.

    python -m benchmarks.heavy_rows FOLDER [--scale 1]

Each command runs with `--inline`, so its one process does all the work.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.bench import MB, SHARDWELL, Bench, Row, expect, run

SYNC_BYTES, HEAD_BYTES = 600 * MB, 500 * MB
_DECLARATION = 'name = "heavy"\nformat = "parquet"\nfiles.train = "rows.parquet"\ncolumns.text = "text?"\n'


def _cells(count: int, size: int) -> pa.Array:
    return pa.array(f"{number:08}".ljust(size, "x") for number in range(count))


def _after_nulls(scale: float) -> pa.ChunkedArray:
    return pa.chunked_array(
        [pa.nulls(int(30_000 * scale), pa.string()), *[_cells(15, MB)] * int(100 * scale)]
    )


def _repeated(scale: float) -> pa.ChunkedArray:
    light, heavy = pa.repeat("a", int(30_000 * scale)), pa.repeat(_cells(1, MB)[0], 25)
    return pa.chunked_array([light, *[heavy] * int(100 * scale)])


def _long(scale: float) -> pa.ChunkedArray:
    return pa.chunked_array([_cells(4, 20 * MB)] * int(10 * scale))


def _write(folder: Path, make: Callable[[float], pa.ChunkedArray], scale: float) -> int:
    """One row group, so that the footer says as little as it can."""
    table = pa.table({"text": make(scale)})
    pq.write_table(
        table, folder / "rows.parquet", len(table), use_dictionary=make is _repeated, compression="zstd"
    )
    (folder / "heavy.toml").write_text(_DECLARATION)
    return len(table)


def measure(parent: Path, scale: float) -> Iterator[Row]:
    inputs = {
        _after_nulls: f"{30_000 * scale:,.0f} nulls, then {1500 * scale:,.0f} cells of 1 MB",
        _repeated: f"a dictionary's value of 1 MB, {2500 * scale:,.0f} times",
        _long: f"{40 * scale:,.0f} rows of 20 MB",
    }
    for make, work in inputs.items():
        with tempfile.TemporaryDirectory(dir=parent) as name:
            folder = Path(name)
            # In another process, since a command's peak starts from that of its parent.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                rows = pool.submit(_write, folder, make, scale).result()
            options = ["--store", folder / "store", "--json"]
            ran = run([SHARDWELL, "sync", folder / "heavy.toml", "--inline", *options])
            expect("The rows kept", ran.json["rows"]["kept"], rows)
            yield _row(f"Sync Parquet: {work}", ran.peak_bytes, SYNC_BYTES)
            if make is _long:
                ran = run([SHARDWELL, "head", "heavy", *options[:-1]])
                yield _row(f"head: {work}", ran.peak_bytes, HEAD_BYTES)


def _row(work: str, peak: int, limit: int) -> Row:
    return Row(work, f"{peak / MB:,.0f} MB at the peak", "", f"under {limit // MB} MB", peak < limit)


def heavy_rows(bench: Bench) -> Iterator[Row]:
    for scale in (1, 10):
        yield from measure(bench.folder / "work", scale)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the input and the store go for the time of the run")
    parser.add_argument("--scale", type=float, default=1, help="how many times the usual number of rows")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    missed = False
    for row in measure(args.folder.resolve(), args.scale):
        print(f"{row.work}: {row.measured}", flush=True)
        missed |= not row.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
