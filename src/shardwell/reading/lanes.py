"""The rows of a rank's share from any position on, holding one row group for each lane."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwell.model.commit import DataFile
from shardwell.reading.order import Order
from shardwell.reading.row_groups import RowGroups
from shardwell.store.shelf import Shelf

_TURNS = 1024
"""Rows that a lane gives at once, to spread the cost of a call into Arrow."""


@dataclass
class _Piece:
    """What a lane has left of one row group."""

    group: pa.RecordBatch
    rows: NDArray[np.intp]

    def pop(self, count: int) -> pa.RecordBatch:
        taken, self.rows = self.rows[:count], self.rows[count:]
        return self.group.take(taken)


class RankRows:
    """The sequence of all rows: files, the row groups of each, and the rows of each, all in `order`."""

    def __init__(self, shelf: Shelf, files: Sequence[DataFile], schema: pa.Schema, order: Order) -> None:
        self._shelf, self._files, self._schema, self._order = shelf, files, schema, order
        self._sequence = order.shuffled(len(files))
        self._ends = np.array([file.rows for file in files], np.int64)[self._sequence].cumsum()
        # In a small dataset several lanes run through one row group.
        self._held: WeakValueDictionary[tuple[int, int], pa.RecordBatch] = WeakValueDictionary()

    def after(self, position: int) -> Iterator[pa.RecordBatch]:
        """This rank's rows but for the first `position`, in batches of any size."""
        lanes = self._order.lanes(int(self._ends[-1]))
        turns, turn = divmod(position, len(lanes))
        left = [lane[turns + 1 :] for lane in lanes[:turn]]
        left = [lane[turns:] for lane in lanes[turn:]] + left
        if self._order.seed is None:
            return (piece.group.slice(piece.rows[0], len(piece.rows)) for piece in self._pieces(left[0]))
        return _in_turn([self._pieces(lane) for lane in left])

    def _pieces(self, lane: range) -> Iterator[_Piece]:
        at = lane.start
        while at < lane.stop:
            place = int(self._ends.searchsorted(at, side="right"))
            number = int(self._sequence[place])
            groups = RowGroups(self._shelf, self._files[number])
            start = int(self._ends[place]) - self._files[number].rows
            for index in self._order.shuffled(len(groups.rows), number).tolist():
                stop = min(start + groups.rows[index], lane.stop)
                if at < stop:
                    rows = self._order.shuffled(groups.rows[index], number, index)[at - start : stop - start]
                    yield _Piece(self._group(groups, number, index), rows)
                    at = stop
                start += groups.rows[index]

    def _group(self, groups: RowGroups, number: int, index: int) -> pa.RecordBatch:
        group = self._held.get((number, index))
        if group is None:
            group = self._held[number, index] = groups.read(index, self._schema)
        return group


def _in_turn(lanes: list[Iterator[_Piece]]) -> Iterator[pa.RecordBatch]:
    """One row from each lane, again and again."""
    pieces: list[_Piece | None] = [None] * len(lanes)
    while True:
        for at, lane in enumerate(lanes):
            pieces[at] = pieces[at] or next(lane, None)
        count = min((min(len(piece.rows), _TURNS) for piece in pieces if piece), default=0)
        if not count:
            return
        block = pa.concat_batches([piece.pop(count) for piece in pieces if piece])
        # A used-up row group is freed before the next is read.
        pieces = [piece if piece and len(piece.rows) else None for piece in pieces]
        yield block.take(np.arange(len(block)).reshape(-1, count).T.ravel())
