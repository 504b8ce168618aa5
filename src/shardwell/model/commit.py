"""What the store records about a revision and about how to keep it fresh. Part of the store's format."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, field

from shardwell.model.receipt import Rows
from shardwell.model.result import Changes, Failure

FORMAT = 2
"""The highest that this release reads. A commit has the lowest that describes it."""


class Selection(Struct, frozen=True):
    """The first `limit` shards that match. With neither, all of them."""

    limit: int | None = None
    match: tuple[str, ...] = ()


class Definition(Struct, frozen=True, kw_only=True):
    """Which rows a config holds: enough to make its dataset again on any machine."""

    name: str
    base: str
    """The dataset's own config, before anything below changed its rows."""
    declaration: str | None = None
    """A user's declaration, with its paths made absolute."""
    filters: tuple[str, ...] = ()
    where: str | None = None
    dedup: bool = False
    columns: tuple[str, ...] = ()
    settings: dict[str, str] = {}


class Tracking(Struct, frozen=True, kw_only=True):
    """How a config was last synced, which is how a refresh syncs it."""

    definition: Definition = field(name="recipe")
    mirror: str | None = None
    selections: tuple[Selection, ...] = ()
    checksums: str | None = None
    """The store's copy of the pins, relative to the config's folder."""
    max_failed_shards: str = "0"
    max_rejected_rows: str = "0.1%"
    max_connections: int = 8
    audit: int = 10_000
    keep_downloads: bool = False
    refresh: bool = True
    synced_revision: int = 0
    """The newest revision that a sync made or saw. A rollback after it is a hold."""


class DataFile(Struct, frozen=True, array_like=True):
    """One entry of `files.json`, which spares readers the manifest."""

    path: str
    kind: str
    """Either "data" or "asset"."""
    split: str
    rows: int
    size: int


class Commit(Struct, frozen=True, kw_only=True):
    """`commits/<number>.json`. Creating it is what publishes a revision."""

    format: int = 1
    number: int
    directory: str
    """`revisions/<id>`."""
    documents: dict[str, str] = {}
    """The sha256 of each file in that folder."""
    created: str
    """ISO 8601, in UTC."""
    fingerprint: str
    about: str
    """A hash of the static info, so that a new description is a new revision."""
    file_format: str = "parquet"
    shards: int
    size: int
    """Bytes of data files."""
    rows: Rows
    dropped: dict[str, int] = {}
    changes: Changes = Changes()
    failures: tuple[Failure, ...] = ()
    metadata: dict[str, Any] = {}
    """The dataset's own facts, as in `metadata.json`."""
    tracking: Tracking
    rollback_of: int | None = None
