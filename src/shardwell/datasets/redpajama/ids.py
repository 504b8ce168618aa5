"""A document's id is `<tag>.json.gz/<row number>`."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from shardwell.errors import DataError
from shardwell.model.text import one_line


def document_ids(tag: str, numbers: npt.NDArray[np.int64]) -> pa.Array:
    return pc.binary_replace_slice(pa.array(numbers).cast(pa.string()), 0, 0, _prefix(tag))


def row_numbers(tag: str, ids: pa.Array, file: str) -> npt.NDArray[np.int64]:
    """Raises unless every id is one of this shard's."""
    prefix, names = _prefix(tag), ids.cast(pa.string())
    digits = pc.utf8_slice_codeunits(names, len(prefix))
    ours = pc.and_(pc.starts_with(names, prefix), pc.match_substring_regex(digits, r"^[0-9]{1,18}$"))
    if (wrong := pc.index(ours.fill_null(False), False).as_py()) >= 0:
        raise DataError(
            f"{file} is not of the shard {tag}: it has the id {one_line(str(names[wrong].as_py()), 100)}, "
            f"where {prefix}<row> was expected."
        )
    return np.asarray(digits.cast(pa.int64()))


def _prefix(tag: str) -> str:
    return f"{tag}.json.gz/"
