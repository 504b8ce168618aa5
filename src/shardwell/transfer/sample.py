"""Looking into a file outside any sync."""

from __future__ import annotations

from pathlib import Path

from shardwell.model.dataset import Source
from shardwell.model.settings import absolute
from shardwell.transfer import remote
from shardwell.transfer.fetch import Fetch, Wanted
from shardwell.transfer.local_site import LocalSite
from shardwell.transfer.retry import Link


def first_bytes(location: str, limit: int) -> bytes:
    """At most `limit` bytes, as the host sends them: they may be compressed."""
    return remote.first_bytes(absolute(location), limit, Link(LocalSite()))


def whole_file(location: str, folder: Path) -> Path:
    """The file on local disk: in place, or downloaded into `folder`."""
    fetch = Fetch(Wanted("file", Source(""), (absolute(location),)), folder, Link(LocalSite()))
    try:
        return fetch.path()
    finally:
        fetch.close(keep=True)
