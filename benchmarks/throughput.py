"""Whole syncs against the loaders that they replace. A peer's time leaves out its imports; ours does not."""

from __future__ import annotations

import json
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from benchmarks import inputs
from benchmarks.bench import MB, ROOT, Bench, Row, expect, run, size_of
from benchmarks.floor import floor_seconds, table_floor_seconds

_PEERS = ROOT / ".tools/peers/bin/python"
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


@dataclass
class _Rival:
    """Timed when called. It keeps the size of its last output."""

    bench: Bench
    job: str
    mirror: Path
    rows: int
    output_bytes: int = 0


class _Ours(_Rival):
    def __call__(self) -> float:
        with self.bench.fresh() as store:
            ran = self.bench.sync(self.job, self.mirror, store)
            expect(f"The row count of {self.job}", ran.json["rows"]["read"], self.rows)
            self.output_bytes = size_of(store, "*.mindrecord*" if self.job == "criteo" else "*.parquet")
        return ran.seconds


class _Peer(_Rival):
    def __call__(self) -> float:
        script = (
            [inputs.TOOLS / "baseline.py", self.job]
            if inputs.has_tools()
            else [ROOT / "benchmarks/datatrove_peer.py"]
        )
        with self.bench.fresh() as out:
            ran = run([_PEERS, *script, self.mirror, out], _OFFLINE)
            self.output_bytes = size_of(out, "*.parquet")
        told = json.loads(ran.output.splitlines()[-1])
        expect(f"The row count of the peer {self.job}", told["rows"], self.rows)
        return float(told["seconds"])


def redpajama(bench: Bench) -> Iterator[Row]:
    shards, documents = 16, 25_000 if inputs.has_tools() else 2_500
    mirror, rows = inputs.redpajama(bench.inputs, shards, documents), shards * documents
    rivals = [_Ours(bench, f"redpajama/{inputs.REDPAJAMA}", mirror, rows), lambda: floor_seconds(mirror)]
    if inputs.has_tools():
        rivals.append(_Peer(bench, "redpajama", mirror, rows))
    ours, floor, *originals = bench.medians(*rivals)
    work = f"RedPajama, {shards} shards of {documents:,}"
    for original in originals:
        ratio = original / ours
        measured = f"{ours:.1f} s; the original {original:.1f} s"
        yield Row(work, measured, f"{ratio:.2f}x as fast", "6x", ratio >= 6)
    yield Row(
        f"{work}, against the floor", f"{ours:.1f} s; floor {floor:.1f} s", f"{ours / floor:.2f}x the time"
    )


def dolma(bench: Bench) -> Iterator[Row]:
    shards, documents = 8, 80_000
    mirror, rows = inputs.dolma(bench.inputs, shards, documents), shards * documents
    sync, peer = _Ours(bench, "dolma/v1_7", mirror, rows), _Peer(bench, "datatrove", mirror, rows)
    ours, theirs, floor = bench.medians(sync, peer, lambda: floor_seconds(mirror))
    work, ratio, size = f"Dolma, {shards} shards of {documents:,}", theirs / ours, sync.output_bytes
    yield Row(work, f"{ours:.1f} s; datatrove {theirs:.1f} s", f"{ratio:.2f}x as fast", "2.8x", ratio >= 2.8)
    yield Row(
        f"{work}, output",
        f"{size / MB:,.0f} MB; datatrove {peer.output_bytes / MB:,.0f} MB",
        f"{size / peer.output_bytes:.3f}x the size",
        "1x",
        size <= peer.output_bytes,
    )
    yield Row(
        f"{work}, against the floor", f"{ours:.1f} s; floor {floor:.1f} s", f"{ours / floor:.2f}x the time"
    )


def criteo(bench: Bench) -> Iterator[Row]:
    rows, fewer = 10_000_000, 1_000_000
    sync, work = _Ours(bench, "criteo", inputs.criteo(bench.inputs, rows), rows), f"Criteo, {rows:,} rows"
    if not inputs.has_tools():
        yield Row(work, f"{bench.medians(sync)[0]:.1f} s")
        return
    peer, cpu = _Peer(bench, "criteo", inputs.criteo(bench.inputs, fewer), fewer), list[float]()

    def with_cpu(rival: Callable[[], float]) -> float:
        before, seconds = _cpu_seconds(), rival()
        cpu.append(_cpu_seconds() - before)
        return seconds

    def floor() -> float:
        with bench.fresh() as output:
            return table_floor_seconds(sync.mirror / "train.txt", output, sync.output_bytes)

    # A first sync compiles the kernels, once for each installation.
    _Ours(bench, "criteo", peer.mirror, fewer)()
    ours, least, theirs = bench.medians(partial(with_cpu, sync), floor, partial(with_cpu, peer))
    ratio = (rows / ours) / (fewer / theirs)
    measured = f"{ours:.1f} s; the original {theirs:.1f} s for {fewer:,}"
    yield Row(work, measured, f"{ratio:.1f}x the rows a second", "30x", ratio >= 30)
    yield Row(
        f"{work}, against the floor", f"{ours:.1f} s; floor {least:.1f} s", f"{ours / least:.2f}x the time"
    )
    ours, theirs = statistics.median(cpu[::2]), statistics.median(cpu[1::2])
    measured = f"{ours:.1f} s; the original {theirs:.1f} s for {fewer:,}"
    yield Row(
        f"{work}, CPU of all processes", measured, f"{rows / ours / (fewer / theirs):.1f}x the rows a second"
    )


def _cpu_seconds() -> float:
    """Of the platform's processes, and of all commands that have ended."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (own, *own.children(recursive=True)))
