"""The end of a file without the rest of it, which is where Parquet keeps its schema."""

from __future__ import annotations

import re

from shardwell.model.settings import absolute, is_http
from shardwell.transfer import bucket
from shardwell.transfer.filesystems import filesystem_of, reading
from shardwell.transfer.local_site import LocalSite
from shardwell.transfer.retry import HostAccess, persist


def last_bytes(location: str, limit: int) -> bytes:
    """At most `limit` bytes, and none from a host that sends only whole files."""
    url = absolute(location)
    read = _by_range if is_http(url) else _by_seeking
    return persist(url, HostAccess(LocalSite()), lambda: read(url, limit))


def _by_range(url: str, limit: int) -> bytes:
    from shardwell.transfer.client import check_status, request  # httpx is slow to import.

    with request("GET", url, {"Range": f"bytes=-{limit}"}) as response:
        if response.status_code in (400, 416, 501):
            return b""
        check_status(response, url)
        length = response.headers.get("content-length", "")
        if not re.fullmatch(r"\d{1,19}", length) or int(length) > limit:
            return b""
        return b"".join(response.iter_raw())


def _by_seeking(url: str, limit: int) -> bytes:
    length = bucket.probe(url).length or 0
    with reading(url):
        files, path = filesystem_of(url)
        return bytes(files.cat_file(path, start=max(length - limit, 0), end=length))
