import io
import pickle
from collections import defaultdict

import pytest

from shardwell.datasets.criteo.pickles import PROTOCOL, dump_counts


def column(size, width=8):
    # Through `split`, as a script gets them: that decides which strings are one object.
    values = "\t".join(["", "a", "é", "€", "x" * 300, *(f"{n:0{width}x}" for n in range(size))]).split("\t")
    return defaultdict(
        int, {value: (1, 255, 256, 65_536, 2**31)[n % 5] for n, value in enumerate(values[:size])}
    )


def both(columns):
    counts = {f"cat_{number}": counter for number, counter in enumerate(columns)}
    sink = io.BytesIO()
    dump_counts(sink, ((name, counter.items()) for name, counter in counts.items()))
    return sink.getvalue(), pickle.dumps(counts, PROTOCOL)


@pytest.mark.parametrize("size", [1, 2, 999, 1000, 1001, 2000, 30_000])
def test_the_bytes_are_pickles_own(size):
    ours, theirs = both([column(size), column(7), column(size, 3)])
    assert ours == theirs


def test_a_string_recurs_after_many_others():
    late = column(5000)
    late["b"] = 1
    ours, theirs = both([late, defaultdict(int, {"b": 2, "cd": 3})])
    assert ours == theirs


def test_also_wherever_a_frame_ends():
    for padding in range(120):
        first = defaultdict(int, {"y" * 65_000: 1, "z" * (400 + padding): 1})
        for rest in ([column(2), column(3)], [defaultdict(int, {"": 1})]):
            ours, theirs = both([first, *rest])
            assert ours == theirs, padding
