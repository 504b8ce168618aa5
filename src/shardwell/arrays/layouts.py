"""From a split's columns to the tuple that NumPyro's loader gives for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwell.arrays.stored import read_rows, stored_revision
from shardwell.datasets.numpyro.particles import train_rows
from shardwell.errors import UsageError
from shardwell.reading.refs import Location
from shardwell.reading.revision import Revision

Arrays = tuple[NDArray[Any], ...]
Columns = Mapping[str, NDArray[Any]]


def _as_stored(columns: Columns) -> Arrays:
    return tuple(columns.values())


def _captures(columns: Columns) -> Arrays:
    return _as_stored(columns) if "sex" in columns else (columns["capture_history"].astype(np.float64),)


_LAYOUTS: dict[str, Callable[[Columns], Arrays]] = {
    # NumPyro's loader takes each row for an array of its own, and its example relies on that.
    "9mers": lambda c: tuple(c["angles"]),
    "baseball": lambda c: (np.column_stack([c["at_bats"], c["hits"]]), c["player"]),
    "dipper_vole": _captures,
    "jsb_chorales": lambda c: (c["length"], c["piano_roll"].astype(np.int32)),
    "mnist": lambda c: (c["image"] / np.float32(255), c["label"].astype(np.int8)),
    **dict.fromkeys(
        ("boston_housing", "covtype", "higgs", "lynxhare", "mortality", "SP500", "ucbadmit"), _as_stored
    ),
}


def split_arrays(name: str, split: str, limit: int | None, store: Location, mirror: Location) -> Arrays:
    if name not in _LAYOUTS:
        raise UsageError(
            f"Dataset - {name} not found. There are {', '.join(sorted(_LAYOUTS, key=str.lower))}."
        )
    revision = stored_revision(name, split, store, mirror)
    if name == "higgs" and split in ("train", "test"):
        return _higgs(revision, split, limit)
    files = revision._data_files(split)
    batches = read_rows(revision, files, range(sum(file.rows for file in files)))
    table = pa.Table.from_batches(batches, revision.schema)
    columns = {column: table[column].combine_chunks() for column in table.column_names}
    # The voles have no sex: a column with nulls is no part of its split.
    return _LAYOUTS[name](
        {key: _to_numpy(column) for key, column in columns.items() if not column.null_count}
    )


def _higgs(revision: Revision, split: str, limit: int | None) -> Arrays:
    """NumPyro splits the first `limit` rows of the file anew. Rows after them are not read."""
    files = sorted(revision._data_files(None), key=lambda file: file.split == "test")
    total = sum(file.rows for file in files)
    total = min(total, limit) if limit and limit > 0 else total
    rows = range(train_rows(total)) if split == "train" else range(train_rows(total), total)
    # Filled as the rows come, so that 2.5 GB are in memory only once.
    features, labels = np.empty((len(rows), 28)), np.empty(len(rows), np.int64)
    at = 0
    for batch in read_rows(revision, files, rows):
        features[at : at + len(batch)] = _to_numpy(batch["features"])
        labels[at : at + len(batch)] = _to_numpy(batch["label"])
        at += len(batch)
    return features, labels


def _to_numpy(column: pa.Array) -> NDArray[Any]:
    """Lists become dimensions. Those of varying length are padded with zeros to the longest."""
    if pa.types.is_string(column.type):
        return np.array(column.to_pylist(), str)
    if pa.types.is_fixed_size_list(column.type):
        items = _to_numpy(column.flatten())
        return items.reshape(len(column), column.type.list_size, *items.shape[1:])
    if pa.types.is_list(column.type):
        items, lengths = _to_numpy(column.flatten()), _to_numpy(column.value_lengths())
        padded = np.zeros((len(column), lengths.max(initial=0), *items.shape[1:]), items.dtype)
        padded[np.arange(padded.shape[1]) < lengths[:, None]] = items
        return padded
    if pa.types.is_boolean(column.type):
        return _to_numpy(column.cast(pa.uint8())).astype(bool)
    # Arrow's `to_numpy` imports pandas, which takes longer than all the rest.
    return np.from_dlpack(column)
