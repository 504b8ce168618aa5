"""Statistics that are collected per shard and merged per revision."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa


class Collector:
    def __init__(self, schema: pa.Schema) -> None:
        self._present = dict.fromkeys(schema.names, 0)

    def add(self, split: str, batch: pa.RecordBatch) -> None:
        for name in self._present:
            self._present[name] += batch.num_rows - batch[name].null_count

    def serialize(self) -> bytes:
        return json.dumps(self._present).encode()


def merge(blobs: Iterable[bytes]) -> bytes:
    present: Counter[str] = Counter()
    for blob in blobs:
        present.update(json.loads(blob))
    return json.dumps(present).encode()
