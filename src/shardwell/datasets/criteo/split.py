"""Which records go to the test split."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from shardwell.datasets.criteo.settings import Settings
from shardwell.model.receipt import OutputFile
from shardwell.model.stage import Outcome, Workspace

_PIECE = 1 << 20


def draw_split(rows: int, settings: Settings, workspace: Workspace) -> Outcome:
    """A record goes to test when its last row is among the first of NumPy's legacy shuffle of all rows.

    The rows after the last full record count as one more, short record.
    """
    length = settings.line_per_sample
    order = np.arange(rows, dtype=np.uint32)
    np.random.RandomState(settings.seed).shuffle(order)
    drawn = order[: int(rows * settings.test_size)]
    in_test = np.zeros(-(-rows // length), np.bool_)
    for start in range(0, len(drawn), _PIECE):
        piece = drawn[start : start + _PIECE]
        in_test[piece[(piece % length == length - 1) | (piece == rows - 1)] // length] = True
    path = workspace.scratch / "split.npy"
    np.save(path, in_test)
    counts = {"full": int(in_test[: rows // length].sum()), "all": int(in_test.sum())}
    return Outcome((workspace.keep(path),), metadata=counts)


def read_split(file: OutputFile, workspace: Workspace) -> NDArray[np.bool_]:
    in_test: NDArray[np.bool_] = np.load(workspace.fetch(file))
    return in_test
