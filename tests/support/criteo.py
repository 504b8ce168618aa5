"""Generated rows in the layout of Criteo's train.txt."""

import numpy as np

_DISTINCT = [3, 10, 25, 300, 1500, 12_000, 90_000, 2_000_000, 10_000_000]


def criteo_rows(rows, seed=0):
    """Lists of 40 strings, with empty cells, negative numbers and a long tail of rare categories."""
    rng = np.random.default_rng(seed)
    clicked = rng.random(rows) < 0.25
    columns = [clicked.astype(int).astype(str)]
    for column in range(13):
        values = rng.lognormal(1, 1.8, rows).astype(int) - (3 if column == 1 else 0)
        columns.append(np.where(rng.random(rows) < column % 4 * 0.15, "", values.astype(str)))
    for column in range(26):
        ranks = (_DISTINCT[column % len(_DISTINCT)] ** rng.random(rows) ** 2).astype(np.int64)
        if column == 0:
            ranks += clicked  # Something for a model to learn.
        hashed = ((ranks * 2654435761 + column) % 2**32).astype(">u4")
        words = np.frombuffer(hashed.tobytes().hex().encode(), "S8").astype(str)
        columns.append(np.where(rng.random(rows) < (0.45 if column % 5 == 0 < column else 0), "", words))
    return np.stack(columns, axis=1).tolist()


def as_text(rows, separator="\t", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def write_criteo_mirror(root, rows, seed=0):
    """`root/train.txt`, and a `root/test.txt` a tenth as long.

    With the default settings both splits need a record of 1,000 rows: 20,617 rows are enough.
    """
    root.mkdir(parents=True, exist_ok=True)
    (root / "train.txt").write_text(as_text(criteo_rows(rows, seed)))
    (root / "test.txt").write_text(as_text(row[1:] for row in criteo_rows(max(rows // 10, 1), seed + 1)))
    return root
