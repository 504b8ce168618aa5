"""Opening small files before they are needed, so that a reader does not wait for each in turn."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from weakref import WeakValueDictionary

from shardwell.model.commit import DataFile
from shardwell.reading.row_groups import RowGroups
from shardwell.store.shelf import Shelf

_FILES_AHEAD = 64
_BYTES_AHEAD = 32 << 20
"""Both are for all lanes together. A lane inside a larger file opens nothing: it is busy for long."""
_THREADS = 16


class Opener:
    """For one pass in one process. Its threads end when it is dropped."""

    def __init__(self, shelf: Shelf, lanes: int) -> None:
        self._shelf = shelf
        self._most_files, self._most_bytes = 1 + max(_FILES_AHEAD // lanes, 1), _BYTES_AHEAD // lanes
        self._pool = ThreadPoolExecutor(_THREADS, "shardwell-reader")
        self._opening: WeakValueDictionary[str, Future[RowGroups]] = WeakValueDictionary()

    def in_order(self, files: Iterable[DataFile]) -> Iterator[RowGroups]:
        """A file that cannot be opened raises its error only in its turn."""
        coming, size = deque[tuple[DataFile, Future[RowGroups]]](), 0
        for file in files:
            coming.append((file, self._open(file)))
            size += file.size
            while coming and (len(coming) >= self._most_files or size > self._most_bytes):
                size -= coming[0][0].size
                yield from self._opened(*coming.popleft())
        while coming:
            yield from self._opened(*coming.popleft())

    def _open(self, file: DataFile) -> Future[RowGroups]:
        opening = self._opening.get(file.path)
        if opening is None:
            opening = self._opening[file.path] = self._pool.submit(RowGroups, self._shelf, file)
        return opening

    def _opened(self, file: DataFile, opening: Future[RowGroups]) -> Iterator[RowGroups]:
        """It holds the future meanwhile, for other lanes to find. An early failure may have passed."""
        yield RowGroups(self._shelf, file) if opening.exception() else opening.result()
