"""The keys of `dedup-exact`: a hash of each value."""

from __future__ import annotations

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_digest

_NULL = bytes(16)


def value_keys(values: pa.Array) -> pa.Table:
    """Keys of 128 bits. Among 100 billion different values, two share one with a chance of 1 in 10**16."""
    digests = [_NULL if value is None else xxh3_128_digest(value) for value in _as_bytes(values)]
    key, check = np.frombuffer(b"".join(digests), "<u8").reshape(-1, 2).T
    return pa.table({"key": key, "check": check, "row": np.arange(len(values))})


def comparable(one: pa.DataType, other: pa.DataType) -> bool:
    """Whether equal values of the two types have equal keys."""
    if pa.types.is_list(one) and pa.types.is_list(other):
        return comparable(one.value_type, other.value_type)
    families = (pa.types.is_integer, pa.types.is_floating, (pa.string(), pa.large_string()).__contains__)
    return one == other or any(has(one) and has(other) for has in families)


def _as_bytes(values: pa.Array) -> list[bytes | None]:
    """Whatever the width of the type, so that another dataset's column can be compared."""
    kind = values.type
    if pa.types.is_nested(kind):
        return list(map(msgspec.msgpack.Encoder(enc_hook=str).encode, values.to_pylist()))
    if pa.types.is_floating(kind):
        values = pc.add(values.cast(pa.float64()), 0.0)  # Makes 0.0 of -0.0.
    if not (kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)):
        values = values.cast(pa.large_string())
    return list(values.cast(pa.large_binary()).to_pylist())
