"""What is known about a dataset, in TFDS's format."""

from __future__ import annotations

import json
from typing import Any

from shardwell.store.files import Files


class DatasetInfo:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.name = fields["name"]
        self.as_json = json.dumps(fields)

    @classmethod
    def from_directory(cls, directory: str) -> DatasetInfo:
        return cls(json.loads(Files(str(directory)).read("dataset_info.json")))
