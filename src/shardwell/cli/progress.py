"""The progress bar, on standard error. In a log file it becomes a line every half minute."""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shardwell.model.text import one_line, size
from shardwell.model.work import Progress

_STAGES = {
    "start": "starting Prefect and Dask",
    "plan": "planning",
    "gate": "checking",
    "publish": "publishing",
}
_RATE_WINDOW = 600.0
"""Longer than a shard takes: a file on a disk counts in a burst, and is then parsed for long."""
_LOG_EVERY = 30.0


class Meter:
    """Turns a run's counters into a speed and the time left."""

    def __init__(self, progress: Progress, clock: Callable[[], float] = time.monotonic) -> None:
        self._progress = progress
        self._clock = clock
        self._samples: deque[tuple[float, int]] = deque()
        self._started = clock()

    @property
    def done(self) -> int | None:
        """Of the progress's total. None in a stage whose length is unknown."""
        progress = self._progress
        return {"build": progress.done, "keys": progress.done, "verify": progress.received}.get(
            progress.stage
        )

    def describe(self) -> str:
        progress, now, done = self._progress, self._clock(), self.done
        if done is None:
            self._samples.clear()
            self._started = now
            return _STAGES.get(progress.stage, progress.stage)
        self._samples.append((now, progress.received))
        while len(self._samples) > 2 and self._samples[0][0] < now - _RATE_WINDOW:
            self._samples.popleft()
        then, received = self._samples[0]
        in_shards = progress.stage != "verify"
        parts = [
            f"{done:,}/{progress.total:,} shards" if in_shards else f"{size(done)} of {size(progress.total)}",
            f"{size((progress.received - received) / max(now - then, 0.1))}/s",
        ]
        if done:
            left = round((now - self._started) / done * (progress.total - done))
            parts.append(f"{left // 3600}:{left // 60 % 60:02}:{left % 60:02} left")
        return "  ".join(parts)


@contextmanager
def showing(dataset: str = "", stage: str = "start") -> Iterator[Progress]:
    progress = Progress(dataset, stage)
    with (_bar if sys.stderr.isatty() else _log)(progress, Meter(progress)):
        yield progress


@contextmanager
def _bar(progress: Progress, meter: Meter) -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    console = Console(stderr=True)

    def render() -> Table:
        name, text, done = one_line(progress.dataset, 36), meter.describe(), meter.done
        # In a narrow terminal the bar gives way, so that all stays on one line.
        width = min(max(console.width - len(name) - len(text) - 4, 4), 18)
        bar = ProgressBar(None if done is None else progress.total, done or 0, width=width)
        grid = Table.grid(padding=(0, 2))
        grid.add_row(Text(name, "bold"), bar, Text(text))
        return grid

    with Live(console=console, get_renderable=render, transient=True, redirect_stdout=False):
        yield


@contextmanager
def _log(progress: Progress, meter: Meter) -> Iterator[None]:
    stop = threading.Event()

    def report() -> None:
        last = time.monotonic()
        while not stop.wait(1):
            line = meter.describe()
            if time.monotonic() - last >= _LOG_EVERY:
                last = time.monotonic()
                print(f"{progress.dataset}  {line}", file=sys.stderr, flush=True)

    threading.Thread(target=report, name="progress", daemon=True).start()
    try:
        yield
    finally:
        stop.set()
