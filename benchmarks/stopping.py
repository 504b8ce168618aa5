"""How long a sync takes to stop, with all the processes that it started, while its downloads stall."""

from __future__ import annotations

import signal
import time
from collections.abc import Iterator
from functools import partial

from benchmarks import inputs
from benchmarks.bench import SHARDWELL, Bench, Row, expect
from shardwell.cli.main import INTERRUPTED
from tests.support.host import serving, stall
from tests.support.platform import environment, is_alive, started, wait_for


def stopping(bench: Bench) -> Iterator[Row]:
    mirror = inputs.one_row_shards(bench.inputs, 2)

    def stop(how: signal.Signals) -> float:
        with bench.fresh() as folder, serving(mirror) as host:
            host.always("*.gz", stall())
            command = [SHARDWELL, "sync", "dolma", "--mirror", host.url]
            with started(command, environment(folder), folder) as sync:
                wait_for(lambda: host.gets("*.gz"))
                family, start = sync.family(), time.monotonic()
                sync.process.send_signal(how)
                expect("The exit status", sync.wait(), INTERRUPTED)
                wait_for(lambda: not any(map(is_alive, family)))
                return time.monotonic() - start

    for how in (signal.SIGINT, signal.SIGTERM):
        [seconds] = bench.medians(partial(stop, how))
        yield Row(f"From {how.name} until no process is left", f"{seconds:.1f} s")
