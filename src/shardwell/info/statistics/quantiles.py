"""Quantiles of many different numbers, through datasketches' KLL sketch."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from shardwell.info.statistics.moments import Array

_K = 256
_POINTS = 512


class Quantiles:
    def __init__(self, stored: bytes = b"") -> None:
        from datasketches import kll_doubles_sketch

        self._sketch: Any = kll_doubles_sketch.deserialize(stored) if stored else kll_doubles_sketch(_K)

    def add(self, values: Array, counts: Array) -> None:
        """Sorted values, each seen `counts` times.

        An update costs 57 ns a value, so only evenly spaced ranks go in. The sketch takes no weights,
        but merging it with itself doubles them.
        """
        ranks = np.cumsum(counts)
        total = int(ranks[-1])
        doublings = max(0, (total // _POINTS).bit_length() - 1)
        taken = round(total / (1 << doublings))
        picked = np.searchsorted(ranks, (np.arange(taken) + 0.5) * (total / taken))
        part = type(self._sketch)(_K)
        part.update(values[picked].astype(np.float64))
        for _ in range(doublings):
            part.merge(copy.copy(part))
        self._sketch.merge(part)

    def merge(self, other: Quantiles) -> None:
        self._sketch.merge(other._sketch)

    def points(self) -> tuple[Array, Array]:
        """Sorted values with weights, which stand for the whole distribution."""
        values, weights = zip(*sorted(self._sketch), strict=True)
        return np.array(values), np.array(weights)

    def serialize(self) -> bytes:
        return bytes(self._sketch.serialize())
