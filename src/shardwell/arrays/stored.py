"""A dataset's rows in the store, which is synced first if it lacks them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from shardwell import api
from shardwell.errors import SyncFailed
from shardwell.model.commit import DataFile
from shardwell.model.settings import store_location
from shardwell.reading.refs import Location
from shardwell.reading.revision import Revision
from shardwell.reading.row_groups import RowGroups
from shardwell.store.shelf import Shelf

_SHARD_PER_SPLIT = {"mnist": ("train", "test")}
"""Of these, only the split that is asked for is downloaded."""


def stored_revision(name: str, split: str, store: Location, mirror: Location) -> Revision:
    shelf = Shelf(store_location(store), name, "default")
    commit = shelf.latest()
    match = [split] if split in _SHARD_PER_SPLIT.get(name, ()) else []
    if commit and (not match or any(file.split == split for file in shelf.data_files(commit))):
        return Revision(shelf, commit)
    if name == "higgs":
        warnings.warn("HIGGS is a 2.8 GB download. It is fetched once, and kept in the store.", stacklevel=4)
    refreshed = commit is not None and shelf.tracking(commit).refresh
    try:
        api.sync(name, store=shelf.store, mirror=mirror, match=match, inline=True, no_refresh=not refreshed)
    except SyncFailed as error:
        # The sync's own message speaks of budgets and flags, which `load_dataset` does not have.
        causes = " ".join(dict.fromkeys(failure.error for failure in error.result.failures)) or error
        advice = "To use a copy of its files, pass mirror= or set SHARDWELL_MIRROR."
        raise SyncFailed(f"{name} cannot be synced: {causes}\n{advice}", error.result) from None
    return api.open(str(shelf), store=shelf.store)


def read_rows(revision: Revision, files: Sequence[DataFile], rows: range) -> Iterator[pa.RecordBatch]:
    """These rows of the files laid end to end. Row groups are decoded side by side: Arrow's own threads
    take a column each, and here nearly all the data is in one."""
    schema, wanted, at = revision.schema, [], 0
    for file in files:
        groups = RowGroups(revision._shelf, file)
        for index, count in enumerate(groups.rows):
            start, stop = max(rows.start - at, 0), min(rows.stop - at, count)
            if start < stop:
                wanted.append((groups, index, slice(start, stop)))
            at += count
    with ThreadPoolExecutor(min(pa.cpu_count(), 8)) as pool:
        yield from pool.map(lambda part: part[0].read(part[1], schema)[part[2]], wanted)
