from pathlib import Path

import pytest

import shardwell
from shardwell.errors import UsageError
from shardwell.model.options import SyncOptions, parse_options


def test_options_are_taken_as_people_give_them():
    given = {
        "store": Path("/s"),
        "match": "a*",
        "columns": ["a, b", "c"],
        "set": "n = 3",
        "as": "x",
        "limit": None,
    }
    assert parse_options(given | {"max_failed_shards": 3, "max_rejected_rows": "1 %"}) == SyncOptions(
        store="/s",
        match=("a*",),
        columns=("a", "b", "c"),
        set={"n": "3"},
        as_="x",
        max_failed_shards="3",
        max_rejected_rows="1%",
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dedup", "false"),
        ("prune", 1),
        ("where", 3),
        ("as_", ["a"]),
        ("match", 3),
        ("columns", ["a", None]),
        ("filter", b"c4"),
        ("set", 3),
        ("set", "threshold"),
        ("mirror", 3),
        ("store", ""),
        ("limit", "2"),
        ("limit", True),
        ("audit", -1),
        ("max_failed_shards", 0.5),
        ("max_rejected_rows", "101%"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused_by_its_flag(name, value):
    with pytest.raises(UsageError, match=f"^--{name.strip('_').replace('_', '-')} "):
        shardwell.sync("dolma", **{"mirror": "nowhere", "inline": True} | {name: value})


def test_a_mistyped_option_gets_the_right_one():
    with pytest.raises(UsageError, match="Did you mean limit"):
        parse_options({"limt": 3})
