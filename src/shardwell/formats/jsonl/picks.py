"""Which value of a line fills which column."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa


@dataclass(frozen=True)
class Pick:
    field: pa.Field
    """A field that is not nullable is required."""
    path: tuple[str, ...]
    """The keys that lead from the line's object to the value."""
    score: Literal["first", "sum"] | None = None
    """For a list of `[start, end, score]` spans: how its scores make one float64."""
