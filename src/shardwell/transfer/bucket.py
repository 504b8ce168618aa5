"""Folders and fsspec URLs: one try at a download or a probe, as `http` has them."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from shardwell.errors import DataError, MissingFile, ShardwellError, UsageError
from shardwell.model.receipt import Validators
from shardwell.model.secrets import redact
from shardwell.model.settings import absolute, is_local
from shardwell.transfer.retry import TryAgain, Unreachable
from shardwell.transfer.spool import Body, Spool

_CHUNK = 8 << 20


def probe(url: str) -> Validators:
    with reading(url):
        if is_local(url):
            found = os.stat(absolute(url))
            if not stat.S_ISREG(found.st_mode):
                raise IsADirectoryError
            return Validators(found.st_size, None, str(found.st_mtime_ns))
        fs, path = _open(url)
        info = fs.info(path)
        if info["type"] != "file":
            raise IsADirectoryError
    etag = info.get("ETag") or info.get("etag")
    modified = next(
        (info[key] for key in ("LastModified", "mtime", "updated", "created") if info.get(key)), None
    )
    return Validators(info["size"], etag, None if modified is None else str(modified))


def first_bytes(url: str, limit: int) -> bytes:
    with reading(url):
        fs, path = _open(url)
        with fs.open(path, "rb") as file:
            return bytes(file.read(limit))


def download(url: str, spool: Spool) -> None:
    validators = probe(url)
    if validators != spool.body.validators or not (validators.etag or validators.modified):
        spool.start_over(Body(validators))
    fs, path = _open(url)
    while spool.size < (validators.length or 0):
        with reading(url):
            # By keyword: s3fs takes a version as its second argument.
            chunk = fs.cat_file(path, start=spool.size, end=min(spool.size + _CHUNK, validators.length or 0))
        if not chunk:
            break
        spool.append(chunk)
    if probe(url) != validators or spool.size != validators.length:
        spool.start_over()
        raise TryAgain("the file changed while it was read")


def glob(pattern: str) -> list[str]:
    with reading(pattern):
        fs, path = _open(pattern)
        found = fs.glob(path, detail=True)
    if is_local(pattern):
        return sorted(name for name in found if os.path.isfile(name))
    return sorted(fs.unstrip_protocol(name) for name, entry in found.items() if entry["type"] == "file")


@contextmanager
def reading(url: str) -> Iterator[None]:
    """Sort a file system's errors into missing, refused and worth another try."""
    try:
        yield
    except ShardwellError:
        raise
    except (FileNotFoundError, NotADirectoryError):
        raise MissingFile(f"{redact(url)} does not exist.") from None
    except IsADirectoryError:
        raise MissingFile(f"{redact(url)} is not a file.") from None
    except Exception as error:  # Bucket clients raise their own classes, not only OSError.
        if is_local(url) or isinstance(error, PermissionError) or "credentials" in str(error):
            raise DataError(
                redact(f"{url} cannot be read: {getattr(error, 'strerror', None) or error}.")
            ) from None
        raise (Unreachable if "connect" in type(error).__name__.lower() else TryAgain)(str(error)) from None


def _open(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        fs, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except ImportError as error:
        hint = "Install it with: pip install 'shardwell[s3]'" if url.startswith("s3") else str(error)
        raise UsageError(f"{redact(url)} needs a package that is not installed. {hint}") from None
    except ValueError as error:
        raise UsageError(redact(f"{url} is not a URL that can be read: {error}.")) from None
    return fs, path
