"""Asking any URL for its validators or its bytes, with retries."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from shardwell.errors import CorruptFile, DataError, HostDown, MissingFile, ShardwellError, TransientError
from shardwell.model.receipt import Validators
from shardwell.model.secrets import redact
from shardwell.transfer import bucket
from shardwell.transfer.locate import is_http, is_local
from shardwell.transfer.retry import Link, persist
from shardwell.transfer.spool import Spool

T = TypeVar("T")


def probe(url: str, link: Link) -> Validators:
    """Raises `MissingFile` only when the host says that there is no such file."""
    if is_local(url):
        return bucket.probe(url)
    return persist(url, link, lambda: _protocol(url).probe(url))  # type: ignore[no-any-return]


def first_bytes(url: str, limit: int, link: Link) -> bytes:
    return persist(url, link, lambda: _protocol(url).first_bytes(url, limit))  # type: ignore[no-any-return]


def download(url: str, spool: Spool, link: Link) -> None:
    """Complete the spool. What an earlier run left there is used while the host still has the same."""
    if spool.body.whole:
        known = spool.body.validators
        if (
            (known.etag or known.modified)
            and known.length in (None, spool.size)
            and probe(url, link) == known
        ):
            return
        spool.start_over()
    persist(url, link, lambda: _protocol(url).download(url, spool), lambda: spool.size)
    spool.finish()


def undo_encoding(spool: Spool, url: str, name: str) -> Path | None:
    """The file itself, where the host compressed it in transit. None when the spool holds it as it is."""
    from isal import igzip, isal_zlib

    encoding = spool.body.encoding
    if not encoding or (encoding == "zstd" and name.endswith(".zst")):
        return None
    if encoding != "gzip":
        raise DataError(f"{redact(url)} came with Content-Encoding: {encoding}, which was not asked for.")
    decoded = spool.path.with_name("decoded.part")
    try:
        with igzip.open(spool.path) as source:
            start = source.read(2)
            # Hosts label a stored .gz as gzip-encoded. Only a second layer shows real compression in transit.
            if name.lower().endswith((".gz", ".tgz")) and start != b"\x1f\x8b":
                return None
            with decoded.open("wb") as target:
                target.write(start)
                shutil.copyfileobj(source, target, 1 << 20)
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:
        raise CorruptFile(f"{redact(url)} was damaged in transit: {error}.") from None
    return decoded


def first_that_works(urls: Sequence[str], use: Callable[[str], T]) -> T:
    """Try each URL in turn. The file counts as missing only when every one of them says so."""
    errors: list[ShardwellError] = []
    for url in urls:
        try:
            return use(url)
        except (DataError, HostDown, TransientError) as error:
            errors.append(error)
    if not errors:
        raise DataError("This file has no URL upstream. Give a copy with --mirror.")
    worst = next((error for error in errors if not isinstance(error, MissingFile)), errors[0])
    raise type(worst)(" ".join(dict.fromkeys(map(str, errors))))


def _protocol(url: str) -> ModuleType:
    if not is_http(url):
        return bucket
    from shardwell.transfer import http  # httpx is slow to import, and a folder does not need it.

    return http
