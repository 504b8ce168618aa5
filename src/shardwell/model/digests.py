"""Hashes of values and files. Stores hold them, so they must never change."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    import pyarrow as pa


def digest(value: object) -> str:
    """Of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def sha256_of(content: Path | bytes) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def spelled_out(schema: pa.Schema) -> list[list[object]]:
    """A schema as a JSON value."""
    return [
        [
            one.name,
            str(one.type),
            one.nullable,
            {k.decode(): v.decode() for k, v in (one.metadata or {}).items()},
        ]
        for one in schema
    ]
