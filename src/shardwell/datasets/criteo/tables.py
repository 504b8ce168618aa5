"""Compiled hash tables of category keys: counting them, and looking up their ids."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from shardwell.datasets.criteo.fields import CATEGORIES, FIELDS, INTEGERS, WORD

u64 = np.uint64
_SPREAD = u64(0x9E3779B97F4A7C15)
_COLUMN_SHIFT = 40
_TILE = 256


class Table(NamedTuple):
    """Open addressing. Entries stay in the order of their first appearance, which decides the ids."""

    slots: NDArray[np.uint32]
    """One more than the place of an entry, or 0."""
    shift: np.uint64
    keys: NDArray[np.uint64]
    counts: NDArray[np.uint32]


def tally(keys: NDArray[np.uint64], counts: NDArray[np.uint32]) -> Table:
    """Add up the counts of equal keys. It works in place, so both arrays are used up."""
    bits = max(2 * len(keys), 2).bit_length()
    slots, shift = np.zeros(1 << bits, np.uint32), u64(64 - bits)
    distinct = _tally(slots, shift, keys, counts)
    return Table(slots, shift, keys[:distinct], counts[:distinct])


def id_table(columns: list[NDArray[np.uint64]]) -> Table:
    """One table for all columns, in which an entry's place is its id less `FIELDS`."""
    keys = np.concatenate([keys | u64(column << _COLUMN_SHIFT) for column, keys in enumerate(columns)])
    return tally(keys, np.zeros(len(keys), np.uint32))


@njit(nogil=True, cache=True)
def _tally(
    slots: NDArray[np.uint32], shift: np.uint64, keys: NDArray[np.uint64], counts: NDArray[np.uint32]
) -> int:
    distinct, mask = 0, u64(slots.size - 1)
    for i in range(keys.size):
        key, count = keys[i], counts[i]
        at = (key * _SPREAD) >> shift
        while slots[at] and keys[u64(slots[at]) - u64(1)] != key:
            at = (at + u64(1)) & mask
        if slots[at]:
            counts[u64(slots[at]) - u64(1)] += count
        else:
            keys[distinct], counts[distinct] = key, count
            distinct += 1
            slots[at] = distinct
    return distinct


@njit(nogil=True, cache=True)
def column_keys(
    cells: NDArray[np.uint32],
    is_word: NDArray[np.uint32],
    column: int,
    words: NDArray[np.uint64],
    out: NDArray[np.uint64],
) -> None:
    """`words` gives the place of each of the chunk's words in the caller's own list."""
    for row in range(cells.size):
        flag = u64((is_word[row] >> column) & 1)
        word = u64(WORD) + words[u64(cells[row]) * flag]
        out[row] = word if flag else u64(cells[row])


@njit(nogil=True, cache=True, error_model="numpy")
def encode(
    numbers: NDArray[np.floating],
    cells: NDArray[np.uint32],
    is_word: NDArray[np.uint32],
    words: NDArray[np.uint64],
    rows: NDArray[np.int64],
    maximum: NDArray[np.float64],
    slots: NDArray[np.uint32],
    shift: np.uint64,
    keys: NDArray[np.uint64],
    weights: NDArray[np.float32],
    ids: NDArray[np.int32],
) -> None:
    """The weights and ids of a chunk's `rows`. A tile of them stays in the cache while columns go by."""
    mask = u64(slots.size - 1)
    for tile in range(0, rows.size, _TILE):
        first, stop = u64(tile), u64(min(tile + _TILE, rows.size))
        for column in range(INTEGERS):
            top = maximum[column]
            for i in range(first, stop):
                weight = np.float64(numbers[column + 1, u64(rows[i])]) / top
                weights[i, column] = weight if (top != 0) & (weight == weight) else 0.0
                ids[i, column] = column
        for column in range(CATEGORIES):
            for i in range(first, stop):
                cell = u64(cells[column, u64(rows[i])])
                flag = u64((is_word[u64(rows[i])] >> column) & 1)
                word = u64(WORD) + words[cell * flag]
                key = (word if flag else cell) | u64(column << _COLUMN_SHIFT)
                at = (key * _SPREAD) >> shift
                while slots[at] and keys[u64(slots[at]) - u64(1)] != key:
                    at = (at + u64(1)) & mask
                ids[i, INTEGERS + column] = FIELDS - 1 + slots[at] if slots[at] else INTEGERS + column
                weights[i, INTEGERS + column] = 1.0
