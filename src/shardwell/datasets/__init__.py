"""For datasets written in Python, which register in the entry point group `shardwell.datasets`.

The public API is `__all__`; the modules below are private. Names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shardwell.errors import DataError
    from shardwell.formats.compression import decompressed
    from shardwell.formats.csv import read_csv
    from shardwell.formats.jsonl import read_jsonl
    from shardwell.formats.parquet_reader import read_parquet
    from shardwell.model.columns import json_column, label_column, text_column
    from shardwell.model.dataset import About, Dataset, Input, Pin, Shard, Source, Upstream
    from shardwell.model.ledger import Ledger

__all__ = [
    "About",
    "DataError",
    "Dataset",
    "Input",
    "Ledger",
    "Pin",
    "Shard",
    "Source",
    "Upstream",
    "decompressed",
    "json_column",
    "label_column",
    "read_csv",
    "read_jsonl",
    "read_parquet",
    "text_column",
]

_HOMES = {
    **dict.fromkeys(("About", "Dataset", "Input", "Pin", "Shard", "Source", "Upstream"), "model.dataset"),
    **dict.fromkeys(("json_column", "label_column", "text_column"), "model.columns"),
    "DataError": "errors",
    "Ledger": "model.ledger",
    "decompressed": "formats.compression",
    "read_csv": "formats.csv",
    "read_jsonl": "formats.jsonl",
    "read_parquet": "formats.parquet_reader",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shardwell.datasets' has no attribute {name!r}")
    return getattr(import_module(f"shardwell.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
