"""The running statistics of the 39 fields, taken from the raw values while rows are encoded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shardwell.datasets.criteo.fields import FIELD_NAMES, FIELDS, INTEGERS, WORD
from shardwell.datasets.criteo.hashes import Hashes, number_key, scattered
from shardwell.formats.compiled import kernel

EXACT_DISTINCT = 4096
"""Past this many, the number of a field's distinct values is an estimate, with an error of 1.6%."""

Group = tuple[str, str]
"""A split and a day."""

u64 = np.uint64
_RECENT = 1 << 13
_ALL = u64(2**64 - 1)
_EMPTY, _UNKNOWN, _SUM, _SQUARES, _LEAST, _MOST = range(6)
_DIGITS = 6


class Distinct:
    """The smallest hashes of a field's values. How small they are tells how many values there were."""

    def __init__(self) -> None:
        self._held = [np.empty(0, u64)]
        self._count = 0
        self._limit = _ALL
        self._recent: Hashes | None = None

    def see(self, keys: Hashes) -> None:
        """Overwrites `keys`."""
        if self._recent is None:
            self._recent = np.full(_RECENT, _ALL)
        self.add(keys[: _sift(keys, self._limit, self._recent)])

    def add(self, hashes: Hashes) -> None:
        self._held.append(hashes[hashes <= self._limit])
        self._count += len(self._held[-1])
        if self._count > 2 * EXACT_DISTINCT or len(self._held) > 256:
            self.smallest()

    def smallest(self) -> Hashes:
        ordered = np.sort(np.concatenate(self._held))
        ordered = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])[: EXACT_DISTINCT + 1]
        self._held, self._count = [ordered], 0
        if len(ordered) > EXACT_DISTINCT:
            self._limit = ordered[-1]
        return ordered

    def count(self) -> int:
        hashes = self.smallest()
        if len(hashes) <= EXACT_DISTINCT:
            return len(hashes)
        return max(round(EXACT_DISTINCT * 2**64 / int(hashes[-1])), len(hashes))


class Tally:
    def __init__(self) -> None:
        self.rows = 0
        self._sums = np.tile([0, 0, 0, 0, np.inf, -np.inf], (FIELDS, 1))
        self._distinct = [Distinct() for _ in range(FIELDS)]

    def see_integers(
        self, field: int, values: NDArray[np.floating], rows: NDArray[np.uint32], maximum: float, room: Hashes
    ) -> None:
        _measure(values, rows, maximum, self._sums[field], room)
        self._distinct[field].see(room)

    def see_categories(self, field: int, keys: Hashes, ids: NDArray[np.int32]) -> None:
        """A key must mean the same in every task. Overwrites them."""
        self._sums[field, _EMPTY] += np.count_nonzero(keys == u64(WORD))
        self._sums[field, _UNKNOWN] += np.count_nonzero(ids == field)
        self._distinct[field].see(keys)

    def merge(self, stored: Stored) -> None:
        sums = np.frombuffer(stored.sums).reshape(FIELDS, -1)
        self.rows += stored.rows
        self._sums[:, :_LEAST] += sums[:, :_LEAST]
        np.minimum(self._sums[:, _LEAST], sums[:, _LEAST], out=self._sums[:, _LEAST])
        np.maximum(self._sums[:, _MOST], sums[:, _MOST], out=self._sums[:, _MOST])
        for distinct, hashes in zip(self._distinct, stored.hashes, strict=True):
            distinct.add(np.frombuffer(hashes, u64))

    def stored(self, group: Group) -> Stored:
        hashes = [distinct.smallest().tobytes() for distinct in self._distinct]
        return Stored(group, self.rows, self._sums.tobytes(), hashes)

    def figures(self) -> dict[str, dict[str, Any]]:
        """By field. The shares are of all rows."""
        found = {}
        for field, name in enumerate(FIELD_NAMES):
            empty, unknown, total, squares, least, most = self._sums[field].tolist()
            filled = self.rows - int(empty)
            figures = found[name] = {
                "missing": _rounded(empty / self.rows),
                "distinct": min(self._distinct[field].count() - bool(empty), filled),
                "unknown": _rounded(unknown / self.rows),
            }
            if field < INTEGERS and filled:
                mean = total / filled
                deviation = max(squares / filled - mean**2, 0) ** 0.5 if least < most else 0.0
                figures |= {"minimum": least, "maximum": most}
                figures |= {"mean": _rounded(mean), "deviation": _rounded(deviation)}
        return found


class Stored(msgspec.Struct, array_like=True):
    group: Group
    rows: int
    sums: bytes
    hashes: list[bytes]


def write_tallies(path: Path, tallies: Mapping[Group, Tally]) -> None:
    path.write_bytes(msgspec.msgpack.encode([tally.stored(group) for group, tally in tallies.items()]))


def read_tallies(path: Path) -> Iterator[Stored]:
    yield from msgspec.msgpack.decode(path.read_bytes(), type=list[Stored])


def _rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")


@kernel
def _measure(
    values: NDArray[np.floating],
    rows: NDArray[np.uint32],
    maximum: float,
    sums: NDArray[np.float64],
    keys: Hashes,
) -> None:
    empty = above = 0
    total = squares = 0.0
    least, most = sums[_LEAST], sums[_MOST]
    for i in range(rows.size):
        keys[i] = number_key(np.float64(values[rows[i]]))
    for i in range(rows.size):
        value = np.float64(values[rows[i]])
        # Every comparison with the NaN of an empty field is false.
        least = value if value < least else least
        most = value if value > most else most
        above += value > maximum
        empty += value != value
        # Through its bits, because a branch would often be guessed wrong.
        value = u64(np.float64(value).view(u64) & (u64(0) - u64(value == value))).view(np.float64)
        total += value
        squares += value * value
    sums[_EMPTY] += empty
    sums[_UNKNOWN] += above
    sums[_SUM] += total
    sums[_SQUARES] += squares
    sums[_LEAST], sums[_MOST] = least, most


@kernel
def _sift(keys: Hashes, limit: np.uint64, recent: Hashes) -> int:
    """Put first the keys' hashes up to `limit`, without most repeats, and count them."""
    count = u64(0)
    for i in range(keys.size):
        hashed = scattered(keys[i] + u64(1))
        keys[count] = hashed
        count += u64(hashed <= limit)
    small, count = count, u64(0)
    for i in range(small):
        hashed = keys[i]
        slot = hashed & u64(_RECENT - 1)
        keys[count] = hashed
        count += u64(recent[slot] != hashed)
        recent[slot] = hashed
    return np.int64(count)  # type: ignore[return-value]
