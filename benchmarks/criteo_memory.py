"""Peak memory of `shardwell sync criteo`, over all its processes, on generated rows at the real size.

    python -m benchmarks.criteo_memory FOLDER [--rows N] [-- OPTIONS OF SYNC]

The input has as many distinct values in each column as Criteo's train.txt, 33.8 million in all, and
about as large a vocabulary. The full size needs 35 GB in FOLDER, which is freed at the end.

Five times a second, the proportional set size (PSS, so Linux only) is summed over the command and all
its descendants: the Prefect server, the Dask scheduler and the workers. A page that several of them share
counts once, and the pages of mapped files count. The sum of resident sizes, which counts a shared page
for each process, is given too. The exit status is 1 when the peak PSS is over the limit.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
from numba import njit
from numpy.typing import NDArray

REAL_ROWS = 45_840_617
LIMIT_BYTES = 5_000_000_000

_DISTINCT = np.array(
    [
        *(1460, 583, 10_131_227, 2_202_608, 305, 24, 12_517, 633, 3, 93_145, 5683, 8_351_593, 3194),
        *(27, 14_992, 5_461_306, 10, 5652, 2173, 4, 7_046_547, 18, 15, 286_181, 105, 142_572),
    ]
)
_FREQUENT = 17_000
"""At most so many values of a column recur. Each of the others is in one row only."""
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_TAB, _LINE_END = b"\t\n"
_BLOCK_ROWS = 100_000
_LONGEST_ROW = 400
_SAMPLE_SECONDS = 0.2


@njit
def _fill(text: NDArray[np.uint8], first: int, stop: int, distinct: NDArray[np.int64], frequent: int) -> int:
    """Spell the rows from `first` to `stop`, and give their length. Recurring values follow Zipf's law."""
    np.random.seed(first)
    spans = np.log2(np.minimum(distinct, frequent) + 1)
    at = 0
    for row in range(first, stop):
        text[at] = _HEX[int(np.random.random() < 0.25)]
        at += 1
        for _ in range(13):
            text[at] = _TAB
            draw = np.random.randint(1 << 30)
            for _ in range(draw % 4):  # No digit at all is an empty field.
                draw //= 9
                at += 1
                text[at] = _HEX[1 + draw % 9]
            at += 1
        for column in range(26):
            draw, once = np.random.random(), max(distinct[column] - frequent, 0) / REAL_ROWS
            rank = (
                frequent + 1 + row if draw < once else int(2 ** (spans[column] * (draw - once) / (1 - once)))
            )
            value = rank * 0x9E3779B1 + column  # An odd factor keeps different ranks different in 32 bits.
            text[at] = _TAB
            for digit in range(8):
                text[at + 1 + digit] = _HEX[(value >> (4 * digit)) & 15]
            at += 9
        text[at] = _LINE_END
        at += 1
    return at


def write_rows(
    path: Path, rows: range, distinct: NDArray[np.int64] = _DISTINCT, frequent: int = _FREQUENT
) -> None:
    text = np.empty(_BLOCK_ROWS * _LONGEST_ROW, np.uint8)
    with path.open("wb") as file:
        for first in rows[::_BLOCK_ROWS]:
            file.write(
                text.data[: _fill(text, first, min(first + _BLOCK_ROWS, rows.stop), distinct, frequent)]
            )


def watch(command: psutil.Popen) -> dict[str, int]:
    """The largest sums, until the command ends."""
    peaks = {"peak_pss_bytes": 0, "peak_rss_bytes": 0, "processes": 0}
    while command.poll() is None:
        sizes = []
        for process in (command, *command.children(recursive=True)):
            with suppress(psutil.Error):  # It ended meanwhile.
                sizes.append(process.memory_full_info())
        sums = sum(size.pss for size in sizes), sum(size.rss for size in sizes), len(sizes)
        peaks = {name: max(peak, now) for (name, peak), now in zip(peaks.items(), sums, strict=True)}
        time.sleep(_SAMPLE_SECONDS)
    return peaks


def measure(folder: Path, rows: int, options: list[str]) -> dict[str, int]:
    source, store, output = folder / "train.txt", folder / "store", folder / "result.json"
    write_rows(source, range(rows))
    # A server or cluster that is already running would not be counted.
    environment = {
        k: v for k, v in os.environ.items() if k not in ("PREFECT_API_URL", "SHARDWELL_DASK_ADDRESS")
    }
    sync = [sys.executable, "-m", "shardwell", "sync", "criteo", "--json", *options]
    with output.open("w") as sink:
        command = psutil.Popen([*sync, "--mirror", source, "--store", store], stdout=sink, env=environment)
        peaks = watch(command)
    if command.returncode:
        raise subprocess.CalledProcessError(command.returncode, sync, output.read_text())
    result = json.loads(output.read_text())
    (counts,) = store.glob("criteo/*/data/counts-*.parquet")
    return {
        "rows": result["rows"]["read"],
        "input_bytes": source.stat().st_size,
        "distinct_values": pq.read_metadata(counts).num_rows,
        "vocabulary_size": result["metadata"]["vocabulary_size"],
        "store_bytes": sum(path.stat().st_size for path in store.rglob("*") if path.is_file()),
        **peaks,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the input and the store go for the time of the run")
    parser.add_argument("--rows", type=int, default=REAL_ROWS)
    parser.add_argument("options", nargs="*", help="for shardwell sync, after --")
    args = parser.parse_intermixed_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        figures = measure(Path(folder), args.rows, args.options)
    print(json.dumps(figures, indent=2))
    return int(figures["peak_pss_bytes"] > LIMIT_BYTES)


if __name__ == "__main__":
    sys.exit(main())
