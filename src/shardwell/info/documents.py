"""The files that describe a revision."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardwell.model.commit import Commit, DataFile
from shardwell.model.dataset import Dataset

if TYPE_CHECKING:
    import pyarrow as pa


def describe(
    *,
    dataset: Dataset,
    config: str,
    schema: pa.Schema,
    commit: Commit,
    files: Sequence[DataFile],
    download_size: int,
    statistics: bytes | None,
    prefix: str = "../../",
) -> dict[str, bytes]:
    splits: dict[str, dict[str, Any]] = {}
    for file in files:
        if file.kind == "data":
            split = splits.setdefault(file.split, {"name": file.split, "shardLengths": [], "numBytes": "0"})
            split["shardLengths"].append(str(file.rows))
            split["numBytes"] = str(int(split["numBytes"]) + file.size)
    info = {
        "name": dataset.name,
        "configName": config,
        "version": dataset.about.version,
        "description": dataset.about.description,
        "downloadSize": str(download_size),
        "splits": list(splits.values()),
    }
    return {"dataset_info.json": json.dumps(info).encode(), "metadata.json": json.dumps(commit.metadata).encode()}
