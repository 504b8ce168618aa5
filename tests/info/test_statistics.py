"""Merged statistics against NumPy on the whole data, within the errors that the docs state."""

from collections import Counter
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwell.errors import StoreError
from shardwell.info.statistics import Collector, merge
from shardwell.info.statistics.distinct import SHORT, hash_one, hash_short
from shardwell.info.statistics.profile import profiles
from shardwell.model.columns import label_column, text_column

EXACT_UP_TO = 1024
RANK_ERROR = 0.02
DISTINCT_ERROR = 0.05
SHARES = np.linspace(0, 1, 21).tolist()

cuts = st.lists(st.floats(0, 1), max_size=12)


def collected(table, batch_rows=None):
    collector = Collector(table.schema)
    for batch in table.to_batches(batch_rows) or [pa.RecordBatch.from_pylist([], table.schema)]:
        collector.add("train", batch)
    return collector.serialize()


def figures(table, shares=(), batch_rows=None):
    """By feature, after cutting the rows into shards and merging those in groups of three."""
    ends = [0, *sorted(round(share * len(table)) for share in shares), len(table)]
    shards = [collected(table[start:end], batch_rows) for start, end in pairwise(ends)]
    merged = merge(merge(shards[at : at + 3]) for at in range(0, len(shards), 3))
    split = profiles(merged, table.schema)["train"]
    assert split.rows == len(table)
    return {profile.leaf.name: profile for profile in split.features}


def check_numbers(profile, values):
    moments, finite = profile.moments, np.sort(values[np.isfinite(values)])
    assert (moments.nans, moments.infinities) == (np.isnan(values).sum(), np.isinf(values).sum())
    assert (moments.count, moments.zeros) == (len(finite), (finite == 0).sum())
    if not len(finite):
        assert profile.distribution is None
        return
    assert (moments.minimum, moments.maximum) == (finite[0].item(), finite[-1].item())
    wide = finite.astype(np.float64)
    rounding = 1e-12 * np.abs(wide).max() + 1e-150
    assert moments.mean == pytest.approx(wide.mean(), rel=1e-9, abs=rounding)
    assert moments.deviation == pytest.approx(wide.std(), rel=1e-9, abs=rounding)

    found, edges = profile.distribution.quantiles(SHARES), np.linspace(wide[0], wide[-1], 11)
    below = profile.distribution.below(edges)
    if profile.distribution.exact:
        assert found == pytest.approx(np.quantile(wide, SHARES).tolist(), rel=1e-9, abs=rounding)
        assert below == pytest.approx(np.searchsorted(wide, edges))
        return
    slack = RANK_ERROR * len(wide) + 1
    ranks = np.multiply(SHARES, len(wide))
    assert (np.searchsorted(wide, found - 1e-14 * np.abs(found), "left") - slack <= ranks).all()
    assert (np.searchsorted(wide, found + 1e-14 * np.abs(found), "right") + slack >= ranks).all()
    assert below == pytest.approx(np.searchsorted(wide, edges), abs=slack)


def check_counts(profile, texts):
    counts = Counter(texts)
    if len(counts) <= EXACT_UP_TO:
        assert (profile.distinct, profile.top, profile.undercount) == (len(counts), counts, 0)
        return
    assert profile.distinct == pytest.approx(len(counts), rel=DISTINCT_ERROR)
    assert 0 < profile.undercount <= len(texts) / 1000
    assert set(profile.top) <= set(counts)
    for text, count in counts.most_common(50):
        assert count - profile.undercount <= profile.top.get(text, 0) <= count


@settings(max_examples=60)
@given(st.lists(st.none() | st.floats(width=32) | st.floats(-1e100, 1e100), max_size=300), cuts)
def test_floats_of_any_kind_give_numpys_figures(values, shares):
    profile = figures(pa.table({"x": pa.array(values, pa.float64())}), shares)["x"]
    present = np.array([value for value in values if value is not None], np.float64)
    assert (profile.present, profile.missing) == (len(present), values.count(None))
    assert profile.distribution is None or profile.distribution.exact
    assert profile.distinct == len(set(present[np.isfinite(present)].tolist()))
    check_numbers(profile, present)


@settings(max_examples=40)
@given(st.sampled_from(["int8", "uint16", "int32", "int64", "uint64"]), cuts, st.data())
def test_integers_keep_every_digit_of_their_extremes(dtype, shares, data):
    limits = np.iinfo(dtype)
    values = np.array(data.draw(st.lists(st.integers(limits.min, limits.max), max_size=200)), dtype)
    profile = figures(pa.table({"x": values}), shares)["x"]
    check_numbers(profile, values)
    check_counts(profile, list(map(str, values.tolist())))


_DRAWS = {
    "normal": lambda rng, size: rng.normal(5, 3, size),
    "sorted": lambda rng, size: np.sort(rng.exponential(1, size)).astype(np.float32),
    "long tail": lambda rng, size: rng.zipf(1.3, size),
    "half zeros": lambda rng, size: rng.integers(0, 2, size) * rng.integers(1, 10**6, size),
    "close together": lambda rng, size: 1_700_000_000_000_000 + rng.integers(0, 10**9, size),
    "few": lambda rng, size: rng.integers(-500, 524, size).astype(np.int16),
}


@pytest.mark.parametrize("draw", _DRAWS)
@settings(max_examples=6)
@given(st.sampled_from([1_500, 40_000, 200_000]), cuts, st.sampled_from([None, 700]))
def test_many_numbers_stay_within_the_stated_errors(draw, size, shares, batch_rows):
    values = _DRAWS[draw](np.random.default_rng(size), size)
    profile = figures(pa.table({"x": values}), shares, batch_rows)["x"]
    assert profile.distribution.exact == (len(np.unique(values)) <= EXACT_UP_TO)
    check_numbers(profile, values)
    check_counts(profile, values.astype(str).tolist())


@pytest.mark.parametrize("dtype", ["float64", "int64", "U12"])
def test_a_value_that_turns_frequent_late_in_a_scattered_column_is_found(dtype):
    numbers = np.random.default_rng(0).integers(0, 10**9, 600_000)
    numbers[400_000:410_000:2] = 7
    numbers[::3000] = 8
    values = numbers.astype(dtype)
    profile = figures(pa.table({"x": values}), batch_rows=50_000)["x"]
    assert 5_000 - profile.undercount <= profile.top["7"] <= 5_000
    assert profile.undercount <= 600
    assert profile.distinct == pytest.approx(len(np.unique(numbers)), rel=DISTINCT_ERROR)
    if dtype != "U12":
        check_numbers(profile, values)


def test_thousands_of_one_row_shards_merge_like_one():
    numbers = np.random.default_rng(0).zipf(1.1, 3000)
    table = pa.table({"x": numbers, "s": numbers.astype(str)})
    shards = [collected(table[at : at + 1]) for at in range(len(table))]
    merged = merge(merge(shards[at : at + 200]) for at in range(0, len(shards), 200))
    of_numbers, of_strings = profiles(merged, table.schema)["train"].features
    check_numbers(of_numbers, numbers)
    check_counts(of_strings, numbers.astype(str).tolist())


@settings(max_examples=60)
@given(st.lists(st.none() | st.text(max_size=12) | st.sampled_from(["a", "a\0", ""]), max_size=300), cuts)
def test_strings_are_counted_and_measured_in_bytes(values, shares):
    profile = figures(pa.table({"s": pa.array(values, pa.string())}), shares)["s"]
    present = [value for value in values if value is not None]
    assert profile.missing == values.count(None)
    check_numbers(profile, np.array([len(value.encode()) for value in present], np.int64))
    check_counts(profile, present)


@settings(max_examples=10)
@given(st.sampled_from([3_000, 90_000]), cuts, st.sampled_from([None, 100]), st.booleans())
def test_frequent_strings_are_found_among_many(size, shares, batch_rows, ordered):
    texts = [f"site{number}.example" for number in np.random.default_rng(size).zipf(1.15, size)]
    texts = sorted(texts) if ordered else texts
    check_counts(figures(pa.table({"s": texts}), shares, batch_rows)["s"], texts)


@given(st.lists(st.binary(max_size=SHORT), min_size=1))
def test_one_string_hashes_as_it_does_among_many(values):
    lengths = np.array(list(map(len, values)))
    assert hash_short(pa.array(values, pa.large_binary()), lengths).tolist() == list(map(hash_one, values))


@pytest.mark.parametrize("count", [2_000, 20_000, 1_500_000])
@pytest.mark.parametrize("step", [1, 1 << 32, 0.5, 1e-3])
def test_values_in_a_regular_pattern_are_counted_as_well_as_random_ones(count, step):
    profile = figures(pa.table({"x": np.arange(count) * step}), [0.9], 50_000)["x"]
    assert profile.distinct == pytest.approx(count, rel=DISTINCT_ERROR)


@settings(max_examples=10)
@given(cuts, st.sampled_from([None, 1, 90]))
def test_a_string_counts_once_whatever_its_length_and_its_neighbours(shares, batch_rows):
    texts = [f"{length}".ljust(length, "x") for length in (*range(3, 300), 5_000, 600_000)] * 2
    profile = figures(pa.table({"s": [*texts, None]}), shares, batch_rows)["s"]
    assert (profile.distinct, profile.missing) == (len(texts) // 2, 1)
    check_numbers(profile, np.array(list(map(len, texts))))


def test_free_text_leaves_no_value_behind():
    table = pa.table([["private"] * 9, ["long " * 30] * 9], pa.schema([text_column("a"), ("b", pa.string())]))
    for profile in figures(table).values():
        assert (profile.top, profile.distinct) == ({}, 1)
    stored = zstandard.decompress(collected(table)[5:])
    assert b"private" not in stored
    assert b"long" not in stored


@settings(max_examples=5)
@given(cuts)
def test_the_elements_of_tensors_are_sampled_within_the_stated_error(shares):
    values = np.random.default_rng(0).gamma(2, 1, (30_000, 39)).astype(np.float32)
    values[:, 13:] = 1
    values[20_000:] *= 3
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(values.ravel(), 39)})
    profile = figures(table, shares, 4_000)["x"]
    assert (profile.sizes, profile.distinct) == ((39, 39, values.size), None)
    check_numbers(profile, values.ravel())


@settings(max_examples=40)
@given(st.lists(st.none() | st.lists(st.none() | st.lists(st.integers(0, 9), max_size=3), max_size=3)), cuts)
def test_nested_lists_count_rows_and_values_apart(rows, shares):
    profile = figures(pa.table({"x": pa.array(rows, pa.list_(pa.list_(pa.int32())))}), shares)["x"]
    flat = [[value for inner in row for value in inner or ()] for row in rows if row is not None]
    sizes = list(map(len, flat))
    assert profile.missing == rows.count(None)
    assert profile.sizes == ((min(sizes), max(sizes), sum(sizes)) if flat else None)
    check_numbers(profile, np.array([value for row in flat for value in row], np.int32))


@pytest.mark.parametrize("copies", [1, 100])
def test_every_arrow_type_is_described(copies):
    def column(values, type=None):
        return pa.array([*values, None] * copies, type)

    table = pa.table(
        {
            "bool": column([True, False]),
            "half": column([np.float16(1.5), np.float16(2.5)], pa.float16()),
            "decimal": column([Decimal("1.25"), Decimal("2.75")]),
            "date": column([date(1970, 1, 2), date(1970, 1, 4)]),
            "time": column([time(0, 0, 1), time(0, 0, 3)], pa.time32("s")),
            "duration": column([timedelta(seconds=1), timedelta(seconds=3)], pa.duration("s")),
            "binary": column([b"\xff", b"\x00\x01\x02"]),
            "fixed": column([b"ab", b"cd"], pa.binary(2)),
            "large": column(["a", "bcd"], pa.large_string()),
            "view": column(["a", "bcd"], pa.string_view()),
            "dictionary": column(["a", "bcd"]).dictionary_encode(),
            "struct": column([{"a": 1, "b": ["x"]}, {"a": 3, "b": []}]),
            "map": column([[("k", 1)], [("k", 3)]], pa.map_(pa.string(), pa.int8())),
            "null": column([None, None]),
        }
    )
    found = figures(table, [0.4])
    means = {name: profile.moments.mean for name, profile in found.items() if profile.moments.count}
    twos = "half decimal date time duration binary fixed large view dictionary struct/a map/value".split()  # noqa: SIM905
    assert means == pytest.approx(dict.fromkeys(twos, 2) | {"bool": 0.5, "struct/b": 1, "map/key": 1})
    assert found["null"].missing == 3 * copies
    assert {found[name].missing for name in table.column_names[:-1]} == {copies}
    assert found["bool"].top == {"false": copies, "true": copies}


def test_labels_are_named_and_splits_kept_apart():
    schema = pa.schema([label_column("y", ["cat", "dog"])])
    collector = Collector(schema)
    for split, labels in (("train", [1, 1]), ("test", [0]), ("train", [0])):
        collector.add(split, pa.record_batch([labels], schema))
    found = profiles(collector.serialize(), schema)
    assert {name: split.features[0].top for name, split in found.items()} == {
        "train": {"dog": 2, "cat": 1},
        "test": {"cat": 1},
    }


def test_the_largest_floats_overflow_nothing():
    profile = figures(pa.table({"x": [1.7e308, -1.7e308] * 200}), [0.4])["x"]
    assert profile.moments.deviation == pytest.approx(1.7e308)
    assert profile.distribution.quantiles([0.25, 0.5]) == [-1.7e308, 0]


def test_stored_statistics_do_not_grow_with_the_rows():
    rng = np.random.default_rng(0)
    assert (
        len(collected(pa.table({"x": rng.random(500_000), "s": rng.random(500_000).astype("S9")}))) < 60_000
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda blob: b"", "damaged"),
        (lambda blob: blob[:-9], "damaged"),
        (lambda blob: blob[:20] + b"\0\0\0" + blob[23:], "damaged"),
        (lambda blob: blob[:4] + b"\x63" + blob[5:], "Upgrade Shardwell"),
    ],
)
def test_damaged_or_newer_statistics_are_refused(damage, message):
    with pytest.raises(StoreError, match=message):
        merge([damage(collected(pa.table({"x": range(50)})))])
