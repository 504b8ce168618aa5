"""`load_dataset` once the store has the data, in a new process, on generated input of the real shapes."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import inputs
from benchmarks.bench import Bench, Row, expect, run

_LOAD = """\
import sys
from shardwell.arrays import load_dataset
init, _ = load_dataset(sys.argv[1], 1, store=sys.argv[2], mirror=sys.argv[3])
print(init()[0])
"""


def cached(bench: Bench) -> Iterator[Row]:
    mirror = inputs.numpyro(bench.inputs)

    def load(name: str, store: Path) -> float:
        ran = run([sys.executable, "-c", _LOAD, name, store, mirror])
        expect(f"The row count of {name}", int(ran.output), inputs.NUMPYRO_ROWS[name])
        return ran.seconds

    for name, rows in inputs.NUMPYRO_ROWS.items():
        with bench.fresh() as store:
            load(name, store)
            [seconds] = bench.medians(partial(load, name, store))
        yield Row(f"load_dataset, {rows:,} rows of {name}", f"{seconds:.2f} s", "", "under 1 s", seconds < 1)
