"""The store as a running unit sees it: verified files in, files named by their hash out."""

from __future__ import annotations

import hashlib
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from xxhash import xxh3_64

from shardwell.errors import DataError
from shardwell.info.statistics import Collector
from shardwell.model.receipt import OutputFile, OutputKind
from shardwell.model.stage import IntermediateLost
from shardwell.store.files import Files
from shardwell.store.outputs import FOLDERS, IN_WORK, place

if TYPE_CHECKING:
    import pyarrow as pa

    from shardwell.engine.job import Job
    from shardwell.model.work import Site


class SourceDamaged(DataError):
    """A file of another config is missing or wrong. That is its own refresh's to mend."""


class UnitWorkspace:
    """With a `shard`, files are named after it. Unless it is `last`, they are all intermediates."""

    def __init__(self, job: Job, scratch: Path, site: Site, shard: str = "", *, last: bool = True) -> None:
        self.scratch = scratch
        self.check = site.check
        self._received = site.received
        self._job, self._shard, self._last = job, shard, last
        self._kept = Counter[str]()
        self._collector: Collector | None = None
        self._lock = threading.Lock()

    def fetch(self, file: OutputFile) -> Path:
        self.check()
        files = self._holder(file)
        path = Path(files.url(file.path)) if files.is_local else self._copy_of(file)
        try:
            if not files.is_local:
                files.get(file.path, path)
            found = self._digest(path, xxh3_64 if file.kind == "work" else hashlib.sha256)
        except FileNotFoundError:
            self.lost(file)
        if not (found in file.path if file.kind == "work" else found == file.sha256):
            self.lost(file)
        self._received(file.size)
        return path

    def read(self, file: OutputFile, start: int, size: int) -> bytes:
        self.check()
        try:
            return self._holder(file).read_range(file.path, start, size)
        except FileNotFoundError:
            self.lost(file)

    def lost(self, file: OutputFile) -> NoReturn:
        files = self._holder(file)
        if file.path.startswith("../../"):
            owner = "/".join(file.path.split("/")[2:4])
            raise SourceDamaged(
                f"{files.url(file.path)} is missing or damaged. Run `shardwell verify {owner}` and then "
                f"`shardwell refresh {owner}` to mend it."
            ) from None
        files.delete([file.path])
        raise IntermediateLost(
            f"{files.url(file.path)} was missing or damaged. Run the sync again to rebuild it."
        ) from None

    def release(self, file: OutputFile) -> None:
        self._copy_of(file).unlink(missing_ok=True)

    def keep(
        self,
        source: Path,
        kind: OutputKind = "work",
        *,
        split: str = "",
        rows: int = 0,
        group: str = "",
        sha256: str = "",
    ) -> OutputFile:
        self.check()
        size, sha256 = source.stat().st_size, sha256 or self._digest(source, hashlib.sha256)
        # An intermediate is checked each time it is read, so its name has a hash that is quick to check.
        mark = self._digest(source, xxh3_64) if kind == "work" else sha256[:16]
        path = self._place(source.name, kind, mark, group)
        # For the same reason it is not flushed: one that a power cut tears is built again.
        self._job.home.files.put(source, path, durable=kind != "work")
        return OutputFile(path, size, sha256, kind, split, rows)

    def observe(self, split: str, batch: pa.RecordBatch) -> None:
        with self._lock:
            self._collector = self._collector or Collector(self._job.pipeline.schema)
            self._collector.add(split, batch)

    def keep_statistics(self) -> tuple[OutputFile, ...]:
        """What was observed, if anything was."""
        if self._collector is None:
            return ()
        data, self._collector = self._collector.serialize(), None
        sha256 = hashlib.sha256(data).hexdigest()
        path = self._place("step.bin", "statistics", sha256[:16])
        # Not flushed: its hash is checked when it is merged, and a damaged one is built again.
        self._job.home.files.write(path, data, durable=False)
        return (OutputFile(path, len(data), sha256, "statistics"),)

    def _place(self, name: str, kind: OutputKind, mark: str, group: str = "") -> str:
        if group:
            path = f"{FOLDERS[kind]}/{group}/{name}"
        elif self._shard and kind not in ("work", "asset"):
            with self._lock:
                path = place(kind, self._shard, mark, self._kept[kind])
                self._kept[kind] += 1
        else:
            stem, dot, suffix = name.partition(".")
            path = f"{FOLDERS[kind]}/{stem}-{mark}{dot}{suffix}"
        return path if self._last or kind == "work" else IN_WORK + path

    def _holder(self, file: OutputFile) -> Files:
        """A trial reads other configs where they are."""
        return (self._job.shelf if file.path.startswith("../../") else self._job.home).files

    def _copy_of(self, file: OutputFile) -> Path:
        return self.scratch / f"fetched-{file.sha256}"

    def _digest(self, path: Path, algorithm: Callable[[], Any]) -> str:
        with path.open("rb", buffering=0) as stream:
            return str(hashlib.file_digest(stream, algorithm).hexdigest())
