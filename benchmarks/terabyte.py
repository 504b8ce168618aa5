"""`shardwell sync criteo/terabyte` on generated days at two sizes, and the full run projected from them.

    python -m benchmarks.terabyte FOLDER [--rows N] [--form text|parquet] [-- OPTIONS OF SYNC]

Each field's values follow Zipf's law, over as many values as the real field has. The larger input has ten
times the rows of the smaller, and needs 50 GB in FOLDER, which is freed at the end. With fewer rows, the
smaller has too few tasks for every thread, and so too low a peak.

A worker's memory is the peak of its resident size (Linux only), which counts the pages of mapped files. The
exit status is 1 when that grows by more than a quarter. The projection takes the workers' CPU time for each
further row, and assumes that the store and the network keep up.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.bench import MB, expect, size_of
from benchmarks.criteo_memory import write_rows

REAL_ROWS = 4_400_000_000
CORES = 100
MOST_GROWTH = 1.25
NVTABULAR_MINUTES = {"one V100": 13, "eight V100s": 3}
"""As its README gives them, for its own feature engineering on the real data."""

_DISTINCT = np.array(
    [
        *(227_605_432, 39_060, 17_295, 7424, 20_265, 3, 7122, 1543, 63, 130_229_467, 3_067_956, 405_282, 10),
        *(2209, 11_938, 155, 4, 976, 14, 292_775_614, 40_790_948, 187_188_510, 590_152, 12_973, 108, 36),
    ]
)
_PART_ROWS = 770_000
_COLUMNS = (
    {"label": pa.int32()}
    | {f"integer_feature_{number + 1}": pa.int32() for number in range(13)}
    | {f"categorical_feature_{number + 1}": pa.string() for number in range(26)}
)


def write_day(mirror: Path, day: int, rows: range, form: str) -> None:
    text = mirror / f"day_{day}"
    if form == "text":
        write_rows(text, rows, _DISTINCT, _DISTINCT.max())
        return
    (folder := mirror / f"data/day=2015-02-{15 + day}").mkdir(parents=True)
    for part, start in enumerate(range(0, len(rows), _PART_ROWS)):
        write_rows(text, rows[start : start + _PART_ROWS], _DISTINCT, _DISTINCT.max())
        table = pyarrow.csv.read_csv(
            text,
            pyarrow.csv.ReadOptions(column_names=list(_COLUMNS)),
            pyarrow.csv.ParseOptions(delimiter="\t"),
            pyarrow.csv.ConvertOptions(column_types=_COLUMNS),
        )
        pq.write_table(table, folder / f"part-{part:05}.snappy.parquet", compression="snappy")
    text.unlink()


def watch_workers(command: psutil.Popen) -> tuple[int, float]:
    """The peak bytes of the largest worker, and the CPU seconds of all, until the command ends."""
    peak, seconds = 0, dict[int, float]()
    while command.poll() is None:
        with suppress(psutil.Error, OSError):  # One has ended meanwhile.
            for process in command.children(recursive=True):
                # A worker is a child of the fork server, and has its command line.
                if "forkserver" in " ".join((process.parent() or command).cmdline()):
                    seconds[process.pid] = sum(process.cpu_times()[:2])
                    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                    peak = max(peak, int(found[1]) * 1024 if found else 0)
        time.sleep(0.2)
    if not seconds:
        raise SystemExit("The sync had no workers to measure.")
    return peak, sum(seconds.values())


def measure(folder: Path, day_rows: int, days: int, form: str, options: list[str]) -> dict[str, float]:
    """So many training days, and a test day with a tenth of their rows."""
    mirror, store, output = folder / "mirror", folder / "store", folder / "result.json"
    mirror.mkdir()
    rows = day_rows * days * 11 // 10
    for day in range(days + 1):
        write_day(mirror, day, range(day * day_rows, min((day + 1) * day_rows, rows)), form)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "SHARDWELL_"))}
    sync = [sys.executable, "-m", "shardwell", "sync", "criteo/terabyte", "--json", *options]
    start = time.monotonic()
    with output.open("w") as sink:
        command = psutil.Popen([*sync, "--mirror", mirror, "--store", store], stdout=sink, env=environment)
        peak, cpu_seconds = watch_workers(command)
    if command.returncode:
        raise subprocess.CalledProcessError(command.returncode, sync, output.read_text())
    metadata = (result := json.loads(output.read_text()))["metadata"]
    expect("The row count", result["rows"]["read"], rows)
    fields = metadata["field_statistics"]["train"]
    return {
        "rows": rows,
        "distinct_values": sum(it["distinct"] for name, it in fields.items() if name.startswith("cat")),
        "vocabulary_size": metadata["vocabulary_size"],
        "seconds": round(time.monotonic() - start, 1),
        "worker_cpu_seconds": round(cpu_seconds, 1),
        "worker_peak_mb": round(peak / MB),
        "intermediate_bytes_a_row": round(size_of(store / "criteo/_work", "*") / rows),
        "store_bytes_a_row": round(size_of(store, "*") / rows),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the input and the store go for the time of the run")
    parser.add_argument("--rows", type=int, default=5_000_000, help="of a training day")
    parser.add_argument("--form", choices=["text", "parquet"], default="text")
    parser.add_argument("options", nargs="*", help="for shardwell sync, after --")
    args = parser.parse_intermixed_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    runs = []
    # The first run only compiles the kernels, which would count as the smaller input's work and memory.
    for day_rows, days in ((min(args.rows, 200_000), 1), (args.rows, 1), (args.rows, 10)):
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            runs.append(measure(Path(folder), day_rows, days, args.form, args.options))
    _, small, large = runs
    a_row = (large["worker_cpu_seconds"] - small["worker_cpu_seconds"]) / (large["rows"] - small["rows"])
    growth = large["worker_peak_mb"] / small["worker_peak_mb"]
    figures = {
        "small": small,
        "large": large,
        "worker_memory_growth": round(growth, 2),
        "cpu_microseconds_a_row": round(a_row * 1e6, 2),
        f"projected_minutes_on_{CORES}_cores": round(a_row * REAL_ROWS / CORES / 60, 1),
        "nvtabular_published_minutes": NVTABULAR_MINUTES,
    }
    print(json.dumps(figures, indent=2))
    return int(growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
