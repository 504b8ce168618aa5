"""Hashing whole arrays, and counting distinct hashes with HyperLogLog.

datasketches' HyperLogLog takes one Python call a value, which alone would cost a sync more than all
statistics may. The hashes are stored, so these functions must never change their results.
"""

from __future__ import annotations

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from shardwell.info.statistics.moments import Array

SHORT = 128
"""Bytes. Strings up to this long are hashed side by side, and only they can be top values."""

_INDEX_BITS = 13
_RANK_BITS = 64 - _INDEX_BITS
REGISTERS = 1 << _INDEX_BITS


def hash_numbers(values: Array) -> Array:
    if values.dtype.kind == "f":
        # Adding zero turns -0.0 into 0.0.
        return _mix((values.astype(np.float64) + 0.0).view(np.uint64))
    return _mix(values.astype(np.uint64))


def hash_short(strings: pa.Array, lengths: Array) -> Array:
    """Hashes of a `large_binary` array with no nulls, as a sum over each string's 8-byte words."""
    words = max(1, -(-int(lengths.max()) // 8))
    padded = pc.ascii_rpad(strings.view(pa.large_string()), width=words * 8, padding="\0")
    matrix = np.frombuffer(padded.buffers()[2], "<u8", len(strings) * words).reshape(-1, words)
    # A word of padding stays 0, so a hash does not depend on the longest string beside it.
    mixed = matrix * _BY_POSITION[0, :words]
    mixed ^= mixed >> np.uint64(29)
    return _mix(np.einsum("ij,j->i", mixed, _BY_POSITION[1, :words]) + _mix(lengths.astype(np.uint64)))


def hash_each(strings: pa.Array, starts: Array, ends: Array) -> Array:
    """Hashes of long strings, where they lie. The call costs less than the bytes do."""
    data = memoryview(strings.buffers()[2] or b"")
    pieces = map(data.__getitem__, map(slice, starts.tolist(), ends.tolist()))
    return np.fromiter(map(xxh3_64_intdigest, pieces), np.uint64, len(starts))


def offsets_of(strings: pa.Array) -> Array:
    """Where each string starts in its array's buffer, and where the last one ends."""
    width = 8 if pa.types.is_large_binary(strings.type) else 4
    return np.frombuffer(strings.buffers()[1], f"<i{width}", len(strings) + 1, strings.offset * width)


def observe(registers: Array, hashes: Array) -> None:
    _, bits = np.frexp((hashes & np.uint64((1 << _RANK_BITS) - 1)).astype(np.float64))
    index = (hashes >> np.uint64(_RANK_BITS)).astype(np.intp)
    np.maximum.at(registers, index, (_RANK_BITS + 1 - bits).astype(np.uint8))


def estimate(registers: Array) -> int:
    """Otmar Ertl's improved estimator, which needs no correction for small counts."""
    seen = np.bincount(registers).tolist()
    empty = seen[0] / REGISTERS
    sigma = empty + sum(empty ** (2**k) * 2 ** (k - 1) for k in range(1, 32))
    total = REGISTERS * sigma + sum(count / 2**rank for rank, count in enumerate(seen) if rank)
    return round(REGISTERS**2 / (2 * math.log(2)) / total)


def _mix(bits: Array) -> Array:
    """SplitMix64's step, in place."""
    bits += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


_BY_POSITION = (_mix(np.arange(2 * SHORT // 8, dtype=np.uint64)) | np.uint64(1)).reshape(2, -1)
