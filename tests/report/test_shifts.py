import numpy as np
import pyarrow as pa
import pytest

from shardwell.info.statistics import Collector
from shardwell.info.statistics.profile import profiles
from shardwell.report.charts import chart_of
from shardwell.report.shifts import shifts


def profile(values):
    batch = pa.record_batch({"x": values})
    collector = Collector(batch.schema)
    collector.add("train", batch)
    return profiles(collector.serialize(), batch.schema)["train"].features[0]


def moves(old, new):
    return {shift.kind: shift.description for shift in shifts("train", profile(old), profile(new))}


@pytest.mark.parametrize("size", [30, 3_000, 100_000])
def test_another_sample_of_the_same_values_has_not_moved(size):
    rng = np.random.default_rng(0)
    for draw in (lambda: rng.normal(size=size), lambda: rng.zipf(1.5, size).astype(str)):
        assert moves(draw(), draw()) == {}


def test_each_kind_of_move_is_named():
    numbers = np.arange(1000.0)
    assert moves(numbers, numbers + 500) == {"distribution": "median 499.5 → 999.5"}
    assert moves(numbers - 499.5, (numbers - 499.5) * 3) == {"distribution": "deviation 288.7 → 866"}
    assert moves(numbers, pa.array(numbers, mask=numbers % 4 == 0)) == {"missing": "missing 0% → 25.0%"}
    assert moves(["en"] * 900 + ["de"] * 100, ["en", "de"] * 500) == {"value": '"de" 10.0% → 50.0%'}
    assert moves(["a" * 200] * 99, ["a" * 900] * 99) == {"length": "length in bytes, median 200 → 900"}


@pytest.mark.parametrize(
    "values",
    [
        [5],
        [0.1],
        list(range(7)),
        [1e308, -1e308, 0, 1, 2, 3],
        [5e-324, 0.0],
        [2**63 - 1, 2**63 - 2, -(2**63)],
        [*range(1000), 10**12],
        pa.array([0, 2**62], pa.timestamp("s")),
        np.random.default_rng(0).lognormal(0, 3, 50_000),
    ],
)
def test_a_histogram_holds_every_value(values):
    bars = chart_of(profile(values), "").histogram
    shares = [float(bar.share.strip("<>%")) for bar in bars]
    assert sum(shares) == pytest.approx(100, abs=1.5)
    assert max(bar.length for bar in bars) == 100


def test_a_far_value_does_not_squeeze_the_others_into_one_bar():
    chart = chart_of(profile([*range(1000), 10**12]), "")
    assert (len(chart.histogram), chart.histogram[-1].tail, chart.axis[2]) == (24, True, "983+")
