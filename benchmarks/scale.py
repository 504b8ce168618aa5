"""Ten times the documents in a shard, and ten times the shards: time, and a worker's peak memory."""

from __future__ import annotations

import resource
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from distributed import Client

from benchmarks import inputs
from benchmarks.bench import MB, Bench, Row, expect
from shardwell.tasks import local_cluster

_SHARDS = 4


def redpajama(bench: Bench) -> Iterator[Row]:
    documents = 2_500 if inputs.has_tools() else 250
    small = inputs.redpajama(bench.inputs, 10 * _SHARDS, documents)
    large = inputs.redpajama(bench.inputs, 16, 10 * documents)
    yield from _grow(bench, "RedPajama", f"redpajama/{inputs.REDPAJAMA}", documents, small, large)


def dolma(bench: Bench) -> Iterator[Row]:
    small = inputs.dolma_repeated(bench.inputs, inputs.dolma(bench.inputs, _SHARDS, 8_000), 10 * _SHARDS)
    yield from _grow(bench, "Dolma", "dolma/v1_7", 8_000, small, inputs.dolma(bench.inputs, 8, 80_000))


def _grow(bench: Bench, title: str, dataset: str, documents: int, small: Path, large: Path) -> Iterator[Row]:
    peaks: list[int] = []

    def sync(mirror: Path, shards: int, rows: int) -> float:
        # New workers each time, since a process's peak is that of its whole life.
        with local_cluster.starting(None) as cluster, bench.fresh() as store:
            address = cluster.ready()
            on_cluster = replace(bench, env={"SHARDWELL_DASK_ADDRESS": address})
            ran = on_cluster.sync(dataset, mirror, store, "--limit", shards)
            with Client(address) as client:
                usages = client.run(resource.getrusage, resource.RUSAGE_SELF).values()
        expect("The rows read", ran.json["rows"]["read"], rows)
        peaks.append(1024 * max(usage.ru_maxrss for usage in usages))
        return ran.seconds

    rows = _SHARDS * documents
    base, base_peak, *grown = bench.medians(
        *(partial(sync, small, _SHARDS, rows), peaks.pop),
        *(partial(sync, large, _SHARDS, 10 * rows), peaks.pop),
        *(partial(sync, small, 10 * _SHARDS, 10 * rows), peaks.pop),
    )
    for what, (seconds, peak) in {"documents": grown[:2], "shards": grown[2:]}.items():
        yield Row(
            f"{title}, {_SHARDS} shards of {documents:,}, with 10x the {what}",
            f"{base:.1f} to {seconds:.1f} s; {base_peak / MB:.0f} to {peak / MB:.0f} MB",
            f"{seconds / base:.1f}x the time, {peak / base_peak:.2f}x the memory",
            "11x, 1.3x",
            seconds <= 11 * base and peak <= 1.3 * base_peak,
        )
