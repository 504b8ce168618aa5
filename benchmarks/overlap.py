"""One shard from a slow loopback host: downloading and parsing overlap, so their times do not add up."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

import httpx

from benchmarks import inputs
from benchmarks.bench import MB, Bench, Row, expect
from tests.support.host import serving

_DOCUMENTS = 80_000


def overlap(bench: Bench) -> Iterator[Row]:
    mirror = inputs.dolma(bench.inputs, 8, _DOCUMENTS)
    path = httpx.URL((mirror / "urls/v1_7.txt").read_text().split()[0]).path
    size = (mirror / path.lstrip("/")).stat().st_size

    def sync(source: object) -> float:
        with bench.fresh() as store:
            ran = bench.sync("dolma/v1_7", source, store, "--limit", 1, "--inline")
        expect("The rows read", ran.json["rows"]["read"], _DOCUMENTS)
        return ran.seconds

    # A download as long as the build is where overlapping gains most.
    with serving(mirror, bytes_per_second=size / sync(mirror)) as host:

        def download() -> float:
            start = time.monotonic()
            with httpx.stream("GET", host.url + path, trust_env=False) as response:
                expect("The bytes fetched", sum(map(len, response.iter_raw())), size)
            return time.monotonic() - start

        fetch, build, both = bench.medians(download, partial(sync, mirror), partial(sync, host.url))
    yield Row(
        f"One Dolma shard of {size / MB:.0f} MB at {size / fetch / MB:.0f} MB/s",
        f"{both:.1f} s; download alone {fetch:.1f} s, from a folder {build:.1f} s",
        f"{both / (fetch + build):.2f}x their sum",
    )
