"""One download on local disk: appended to and hashed by one thread, followed by another."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import threading
from pathlib import Path

import msgspec
from msgspec import Struct

from shardwell.model.receipt import Validators
from shardwell.model.text import size
from shardwell.model.work import Site
from shardwell.transfer.checks import hash_file


class Body(Struct, frozen=True):
    """Which body the bytes on disk belong to. It is saved beside them, for a resume after a kill."""

    validators: Validators = Validators()
    encoding: str = ""
    whole: bool = False


class Spool:
    def __init__(self, folder: Path, site: Site, changed: threading.Condition) -> None:
        self.path = folder / "download.part"
        self._note = folder / "download.json"
        self._site = site
        self._changed = changed
        self._file = self.path.open("ab", buffering=0)
        self.generation = 0
        """Counts the times that the bytes were thrown away."""
        try:
            self.body = msgspec.json.decode(self._note.read_bytes(), type=Body)
        except (FileNotFoundError, ValueError):
            self.body = Body()
            self._file.truncate(0)
        self.size = self.path.stat().st_size
        self.digest = hash_file(self.path, site) if self.size else hashlib.sha256()

    def start_over(self, body: Body | None = None) -> None:
        with self._changed:
            self.generation += 1
            self.size, self.digest, self.body = 0, hashlib.sha256(), body or Body()
            self._file.truncate(0)
        self._save()
        length = self.body.validators.length or 0
        if length > (free := shutil.disk_usage(self.path).free):
            raise OSError(errno.ENOSPC, f"a download needs {size(length)}, and {size(free)} are free")

    def append(self, data: bytes) -> None:
        self._site.check()
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]
        self.digest.update(data)
        self._site.received(len(data))
        with self._changed:
            self.size += len(data)
            self._changed.notify_all()

    def finish(self) -> None:
        self.body = msgspec.structs.replace(self.body, whole=True)
        self._save()

    def close(self) -> None:
        self._file.close()

    def _save(self) -> None:
        temporary = self._note.with_suffix(".new")
        temporary.write_bytes(msgspec.json.encode(self.body))
        os.replace(temporary, self._note)
