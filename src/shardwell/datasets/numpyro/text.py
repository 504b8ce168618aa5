"""Text files of numbers with no header."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwell.datasets.numpyro.declare import required
from shardwell.formats.csv import read_csv
from shardwell.model.dataset import Input
from shardwell.model.ledger import Ledger


def read_matrix(file: Input, ledger: Ledger, width: int, delimiter: str) -> Iterator[NDArray[np.float64]]:
    schema = required({f"column {number + 1}": pa.float64() for number in range(width)})
    for batch in read_csv(file, schema, ledger, delimiter=delimiter, header=False):
        yield np.column_stack([column.to_numpy() for column in batch.columns])
