"""One upstream file on its way to a parser.

A thread downloads, hashes and verifies it while the parser reads what has arrived. What the parser
made of it counts only once `result` has returned.
"""

from __future__ import annotations

import hashlib
import io
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from shardwell.errors import Cancelled, MissingFile, TransientError
from shardwell.model.dataset import Pin, Source
from shardwell.model.receipt import InputFile, Validators
from shardwell.model.secrets import redact
from shardwell.model.settings import absolute
from shardwell.model.work import Site
from shardwell.transfer import bucket, remote
from shardwell.transfer.checks import check_pin, hash_file, refuse_impostor
from shardwell.transfer.claim import Claim, claim, claim_new
from shardwell.transfer.locate import is_local
from shardwell.transfer.retry import Link
from shardwell.transfer.spool import Spool

_SMALL = 1 << 20


@dataclass(frozen=True)
class Wanted:
    role: str
    source: Source
    urls: tuple[str, ...]
    pin: Pin | None = None


class Fetch:
    """An `Input`. Close it when done."""

    def __init__(self, wanted: Wanted, downloads: Path, link: Link) -> None:
        self._wanted = wanted
        self._downloads = downloads
        self._site = _Stoppable(link.site)
        self._link = replace(link, site=self._site)
        self._changed = threading.Condition()
        self._claims: list[Claim] = []
        self._streams: list[BinaryIO] = []
        self._spool: Spool | None = None
        self._file: Path | None = None
        self._outcome: InputFile | BaseException | None = None
        self._keep: bool | None = None
        self.restarted = False
        """The download started over under a parser, which must then parse it again."""
        self.downloaded = 0
        if all(is_local(url) and _is_small(url) for url in wanted.urls):
            self._run()
        else:
            threading.Thread(target=self._run, name="fetch", daemon=True).start()

    @property
    def name(self) -> str:
        return self._wanted.source.path or redact(self._wanted.urls[0]).partition("?")[0].rpartition("/")[2]

    def exists(self) -> bool:
        return not self._wanted.source.optional or self.result().sha256 is not None

    def open(self) -> BinaryIO:
        self._wait(lambda: self._file is not None or self._arrived() > 0)
        if self._outcome is None and self._file is None:
            stream: BinaryIO = io.BufferedReader(_Follower(self._read_at), 1 << 16)
        else:
            stream = (self._file if self._outcome is None and self._file else self.path()).open("rb")
        self._streams.append(stream)
        return stream

    def path(self) -> Path:
        self.result()
        if self._file is None:
            raise MissingFile(f"{self.name} does not exist.")
        return self._file

    def result(self) -> InputFile:
        """Wait for the whole, verified file."""
        self._wait(lambda: False)
        if isinstance(self._outcome, InputFile):
            return self._outcome
        raise self._outcome or Cancelled("The download was stopped.")

    def confirm(self) -> InputFile:
        """`result`, for after parsing: a local file is read in place, so it may have changed meanwhile."""
        file = self.result()
        if file.sha256 and is_local(file.url) and bucket.probe(file.url) != file.validators:
            raise TransientError(f"{file.url} changed while it was read.")
        return file

    def close(self, *, keep: bool) -> None:
        """Stop downloading. With `keep`, a later run can use what is on disk."""
        self._site.stopped = True
        for stream in self._streams:
            stream.close()
        with self._changed:
            self._keep = keep
            # A thread that hangs in a socket is not waited for: it cleans up when it wakes.
            if self._changed.wait_for(lambda: self._outcome is not None, timeout=0.5):
                self._release()

    def _run(self) -> None:
        outcome: InputFile | BaseException
        try:
            outcome = remote.first_that_works(self._wanted.urls, self._get)
        except BaseException as error:
            outcome, self._file = error, None
            if isinstance(error, MissingFile) and self._wanted.source.optional:
                outcome = InputFile(
                    self._wanted.role, self._wanted.source.path, redact(self._wanted.urls[0]), 0, None
                )
        with self._changed:
            self._outcome, self.downloaded = outcome, self._site.total
            self._changed.notify_all()
            if self._keep is not None:
                self._release()

    def _get(self, url: str) -> InputFile:
        file, sha256, validators = self._in_place(url) if is_local(url) else self._download(url)
        refuse_impostor(file, redact(url), may_be_empty=self._wanted.source.optional)
        check_pin(self._wanted.pin, file, sha256, redact(url), self._site)
        self._file = file
        source = self._wanted.source
        return InputFile(self._wanted.role, source.path, redact(url), file.stat().st_size, sha256, validators)

    def _in_place(self, url: str) -> tuple[Path, str, Validators]:
        validators, file = bucket.probe(url), Path(absolute(url))
        if len(self._wanted.urls) == 1:
            with self._changed:
                self._file = file
                self._changed.notify_all()
        with bucket.reading(url):
            return file, hash_file(file, self._site, report=True).hexdigest(), validators

    def _download(self, url: str) -> tuple[Path, str, Validators]:
        slot = hashlib.sha256(redact(url).encode()).hexdigest()[:24]
        held = claim(self._downloads / slot) or claim_new(self._downloads)
        self._claims.append(held)
        spool = Spool(held.folder, self._site, self._changed)
        try:
            with self._changed:
                self._spool = spool
            remote.download(url, spool, self._link)
        finally:
            spool.close()
        if decoded := remote.undo_encoding(spool, url, self.name):
            return decoded, hash_file(decoded, self._site).hexdigest(), spool.body.validators
        return spool.path, spool.digest.hexdigest(), spool.body.validators

    def _arrived(self) -> int:
        return self._spool.size if self._spool and not self._spool.body.encoding else 0

    def _read_at(self, position: int, buffer: memoryview, origin: Any) -> tuple[int, Any]:
        """Read from the growing file. `origin` names the body that the earlier bytes came from."""
        self._wait(lambda: self._arrived() > position)
        if self._outcome is not None:
            self.result()
        with self._changed:
            spool = self._spool
            if spool is None or spool.body.encoding or origin not in (None, (spool, spool.generation)):
                self.restarted = True
                raise TransientError(f"{self.name} started over while it was read.")
            with spool.path.open("rb", buffering=0) as file:
                file.seek(position)
                count = file.readinto(buffer[: max(0, spool.size - position)])
            if not count and self._outcome is None:
                self.restarted = True
                raise TransientError(f"{self.name} started over while it was read.")
            return count, (spool, spool.generation)

    def _wait(self, ready: Callable[[], bool]) -> None:
        with self._changed:
            while self._outcome is None and not ready():
                self._site.check()
                self._changed.wait(0.2)

    def _release(self) -> None:
        while self._claims:
            self._claims.pop().release(keep=bool(self._keep))


class _Follower(io.RawIOBase):
    def __init__(self, read_at: Callable[[int, memoryview, Any], tuple[int, Any]]) -> None:
        self._read_at = read_at
        self._position = 0
        self._origin = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count, self._origin = self._read_at(self._position, memoryview(buffer).cast("B"), self._origin)
        self._position += count
        return count


class _Stoppable:
    """The run's site, which also stops when this one fetch is closed, and counts its bytes."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.stopped = False
        self.total = 0

    def check(self) -> None:
        if self.stopped:
            raise Cancelled("The download was stopped.")
        self._site.check()

    def received(self, size: int) -> None:
        self.total += size
        self._site.received(size)

    def connection(self, host: str, limit: int) -> AbstractContextManager[None]:
        return self._site.connection(host, limit)

    def back_off(self, host: str, seconds: float) -> None:
        self._site.back_off(host, seconds)


def _is_small(url: str) -> bool:
    try:
        return os.stat(absolute(url)).st_size < _SMALL
    except OSError:
        return True
