"""Whether one of Criteo's 39 fields has moved between two revisions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from shardwell.info.wording import number, percent
from shardwell.model.dataset import FIELD_STATISTICS
from shardwell.report.contents import Contents
from shardwell.report.shifts import LARGE, Shift, share_has_moved

_CHANCE = 3.3
"""Standard errors. Two samples of one distribution are further apart once in a thousand times."""


def field_shifts(old: Contents, new: Contents) -> Iterator[Shift]:
    before = old.commit.metadata.get(FIELD_STATISTICS, {})
    for split, fields in new.commit.metadata.get(FIELD_STATISTICS, {}).items():
        for name, figures in fields.items() if split in before else ():
            rows = old.info.splits[split].num_examples, new.info.splits[split].num_examples
            yield from _shifts(split, name, before[split][name], figures, rows)


def _shifts(
    split: str, name: str, old: Mapping[str, Any], new: Mapping[str, Any], rows: tuple[int, int]
) -> Iterator[Shift]:
    for kind in ("missing", "unknown"):
        if share_has_moved(old[kind], new[kind], *rows):
            text = f"{kind} {percent(old[kind])} → {percent(new[kind])}"
            yield Shift(split, name, kind, abs(new[kind] - old[kind]), text)
    if "mean" in old and "mean" in new:
        gap, spread = abs(new["mean"] - old["mean"]), min(old["deviation"], new["deviation"])
        sides = zip((old, new), rows, strict=True)
        error = sum(it["deviation"] ** 2 / max(count * (1 - it["missing"]), 1) for it, count in sides) ** 0.5
        if gap > max(LARGE * spread, _CHANCE * error):
            text = f"mean {number(old['mean'])} → {number(new['mean'])}"
            yield Shift(split, name, "distribution", gap / (gap + spread), text)
