from collections import Counter

import numpy as np
import pytest

from shardwell.datasets.criteo import tables
from shardwell.datasets.criteo.fields import FIELDS, MOST_ROWS, WORD

EDGES = [0, WORD - 1, WORD, WORD + MOST_ROWS - 1]


@pytest.mark.parametrize("sparse_slots", [1 << 10, 1 << 22])
def test_a_tally_keeps_counts_and_order_as_it_grows(monkeypatch, sparse_slots):
    monkeypatch.setattr(tables, "_FIRST_SLOTS", 4)
    monkeypatch.setattr(tables, "_SPARSE_SLOTS", sparse_slots)
    keys = np.concatenate([EDGES, np.random.default_rng(0).integers(20_000, size=50_000) << 17, EDGES])
    tally = tables.KeyCounts()
    for part in np.array_split(keys.astype(np.uint64), 7):
        tally.add(part, np.ones(len(part), np.uint32))
    found, counts = tally.result()
    assert list(zip(found.tolist(), counts.tolist(), strict=True)) == list(Counter(keys.tolist()).items())


def test_a_count_may_reach_the_limit_of_rows():
    tally = tables.KeyCounts()
    tally.add(np.array([5, 6, 5], np.uint64), np.array([MOST_ROWS - 1, 1, 1], np.uint32))
    assert [array.tolist() for array in tally.result()] == [[5, 6], [MOST_ROWS, 1]]


def test_ids_run_on_from_column_to_column():
    keys, found = np.array([*EDGES, 9], np.uint64), np.empty(5, np.int32)
    wanted = [[FIELDS + 1, FIELDS, 13, 13, 13], [13] * 5, [*range(FIELDS + 2, FIELDS + 6), 13]]
    for table, ids in zip(tables.id_tables([keys[1::-1], keys[:0], keys[:4]]), wanted, strict=True):
        tables.look_up(table, keys, 13, found)
        assert found.tolist() == ids
