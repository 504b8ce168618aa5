"""A document's id is `<tag>.json.gz/<row number>`."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from shardwell.errors import DataError
from shardwell.model.text import one_line


def document_ids(tag: str, numbers: npt.NDArray[np.int64]) -> pa.Array:
    return pa.array([f"{tag}.json.gz/{number}" for number in numbers.tolist()], pa.string())


def row_numbers(tag: str, ids: pa.Array, file: str) -> npt.NDArray[np.int64]:
    """Raises unless every id is one of this shard's."""
    prefix = f"{tag}.json.gz/"
    numbers = []
    for name in ids.to_pylist():
        digits = name.removeprefix(prefix) if isinstance(name, str) else ""
        if digits == name or not (digits.isascii() and digits.isdigit() and len(digits) < 19):
            raise DataError(
                f"{file} is not of the shard {tag}: it has the id {one_line(str(name), 100)}, "
                f"where {prefix}<row> was expected."
            )
        numbers.append(int(digits))
    return np.array(numbers, np.int64)
