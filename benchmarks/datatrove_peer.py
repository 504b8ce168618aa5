"""`python datatrove_peer.py MIRROR OUT`, in the peers' environment: Dolma to Parquet with datatrove."""

import json
import os
import sys
import time
from pathlib import Path

import pyarrow.dataset
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import readers, writers


def main(mirror: str, out: str) -> None:
    steps = [
        readers.JsonlReader(mirror, glob_pattern="**/*.json.gz"),
        writers.ParquetWriter(out, compression="zstd"),
    ]
    shards = sum(1 for _ in Path(mirror).rglob("*.json.gz"))
    executor = LocalPipelineExecutor(
        steps, tasks=shards, workers=os.cpu_count(), logging_dir=f"{out}-logs", start_method="fork"
    )
    before = time.monotonic()
    executor.run()
    took = time.monotonic() - before
    print(json.dumps({"seconds": took, "rows": pyarrow.dataset.dataset(out).count_rows()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
