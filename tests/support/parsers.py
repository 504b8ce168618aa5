"""A dataset's listing and rows from a mirror folder, without a sync around them."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from shardwell.formats.listing import parse_listing
from tests.support.inputs import LocalInput, recording_ledger


@dataclass(frozen=True)
class Folder:
    """The part of an `Upstream` that a dataset with listings needs."""

    root: Path

    def lines(self, source):
        return parse_listing((self.root / source.path).read_bytes(), source.path)


def read_mirror(dataset, root):
    """Every shard's rows, the ledger and the rejected lines."""
    ledger, rejects = recording_ledger()
    batches = []
    for shard in dataset.list_shards(Folder(root)):
        files = {role: LocalInput(root / source.path) for role, source in dataset.sources(shard).items()}
        batches += dataset.read(shard, files, ledger)
    assert all(batch.schema.equals(dataset.schema, check_metadata=True) for batch in batches)
    rows = pa.Table.from_batches(batches, dataset.schema).to_pylist()
    assert ledger.read == len(rows) + ledger.rejected
    return rows, ledger, rejects
