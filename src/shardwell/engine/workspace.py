"""The store as a running step sees it: verified files in, files named by their hash out."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_64

from shardwell.info.statistics import Collector
from shardwell.model.receipt import OutputFile, OutputKind
from shardwell.model.stage import IntermediateLost
from shardwell.store.shelf import WORK

if TYPE_CHECKING:
    import pyarrow as pa

    from shardwell.engine.job import Job
    from shardwell.model.work import Site

_FOLDERS: dict[OutputKind, str] = {
    "data": "data",
    "asset": "data",
    "rejects": "rejects",
    "statistics": "receipts/statistics",
    "work": f"../{WORK}/data",
}


class StepWorkspace:
    def __init__(self, job: Job, scratch: Path, site: Site) -> None:
        self.scratch = scratch
        self.check = site.check
        self._files = job.shelf.files
        self._schema = job.dataset.schema
        self._collector: Collector | None = None
        self._observing = threading.Lock()

    def fetch(self, file: OutputFile) -> Path:
        self.check()
        url = self._files.url(file.path)
        path = Path(url) if self._files.is_local else self._copy_of(file)
        try:
            if not self._files.is_local:
                self._files.get(file.path, path)
            found = _digest(path, xxh3_64 if file.kind == "work" else hashlib.sha256)
        except FileNotFoundError:
            raise IntermediateLost(f"{url} is gone. Run the sync again to rebuild it.") from None
        if not (found in file.path if file.kind == "work" else found == file.sha256):
            self._files.delete([file.path])
            raise IntermediateLost(
                f"{url} was damaged, and is now removed. Run the sync again to rebuild it."
            )
        return path

    def release(self, file: OutputFile) -> None:
        self._copy_of(file).unlink(missing_ok=True)

    def keep(
        self, source: Path, kind: OutputKind = "work", *, split: str = "", rows: int = 0, group: str = ""
    ) -> OutputFile:
        self.check()
        size, sha256 = source.stat().st_size, _digest(source, hashlib.sha256)
        stem, dot, suffix = source.name.partition(".")
        # An intermediate is checked each time it is read, so its name has a hash that is quick to check.
        mark = _digest(source, xxh3_64) if kind == "work" else sha256[:16]
        name = f"{group}/{source.name}" if group else f"{stem}-{mark}{dot}{suffix}"
        path = f"{_FOLDERS[kind]}/{name}"
        # For the same reason it is not flushed: one that a power cut tears is built again.
        self._files.put(source, path, durable=kind != "work")
        return OutputFile(path, size, sha256, kind, split, rows)

    def observe(self, split: str, batch: pa.RecordBatch) -> None:
        with self._observing:
            self._collector = self._collector or Collector(self._schema)
            self._collector.add(split, batch)

    def keep_statistics(self) -> tuple[OutputFile, ...]:
        """What was observed, if anything was."""
        if self._collector is None:
            return ()
        path = self.scratch / "step.bin"
        path.write_bytes(self._collector.serialize())
        return (self.keep(path, "statistics"),)

    def _copy_of(self, file: OutputFile) -> Path:
        return self.scratch / f"fetched-{file.sha256}"


def _digest(path: Path, algorithm: Callable[[], Any]) -> str:
    with path.open("rb", buffering=0) as stream:
        return str(hashlib.file_digest(stream, algorithm).hexdigest())
