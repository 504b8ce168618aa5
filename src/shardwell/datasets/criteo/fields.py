"""The shape of a Criteo row, and of an encoded example."""

from __future__ import annotations

import pyarrow as pa

INTEGERS = 13
CATEGORIES = 26
NUMBERS = 1 + INTEGERS
"""The label and the integers."""
FIELDS = INTEGERS + CATEGORIES
"""Also the first id of the vocabulary: those below stand for the integers and for rare values."""

MOST_ROWS = 2**31

INTEGER_NAMES = tuple(f"val_{number + 1}" for number in range(INTEGERS))
CATEGORY_NAMES = tuple(f"cat_{number + 1}" for number in range(CATEGORIES))

WORD = 1 << 32
"""A category's key is its value if that is eight hex digits, else this plus its place in a list of words."""

VOCABULARY, COUNTS, RANGES = "vocabulary.parquet", "counts.parquet", "ranges.json"
"""The side files of a revision, before their hash goes into their names."""

SCHEMA = pa.schema(
    [
        pa.field("label", pa.float32()),
        pa.field("feat_vals", pa.list_(pa.float32(), FIELDS), nullable=False),
        pa.field("feat_ids", pa.list_(pa.int32(), FIELDS), nullable=False),
    ]
)
