"""What a revision's metadata says of its tokens."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SHORTEST_BITS = 6


def token_counts(split: str, lengths: NDArray[np.int64]) -> dict[str, Any]:
    from tokenizers import __version__

    total = int(lengths.sum())
    bits = np.maximum(np.frexp(lengths)[1], _SHORTEST_BITS) - _SHORTEST_BITS
    return {
        "tokens": total,
        "tokens_by_split": {split: total},
        # Empty bins too, so that the bins of all batches add up in rising order.
        "rows_by_tokens": {_bin(at): rows for at, rows in enumerate(np.bincount(bits).tolist())},
        # Not a part of the step's identity, or an upgrade would build everything again.
        "rows_by_library": {f"tokenizers {__version__}": len(lengths)},
    }


def _bin(at: int) -> str:
    limit = 1 << (at + _SHORTEST_BITS)
    return f"{limit // 2 if at else 0}-{limit - 1}"
