"""The statistics of each field, from what the write tasks have tallied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from shardwell.datasets.criteo.fields import DAYS, TALLY, side_files
from shardwell.datasets.criteo.tally import FieldStatistics, read_tallies
from shardwell.model.dataset import FIELD_STATISTICS
from shardwell.model.receipt import OutputFile, Receipt
from shardwell.model.stage import Outcome, Unit, Workspace

_BY_DAY = pa.schema(
    {"day": pa.string(), "field": pa.string(), "rows": pa.int64(), "distinct": pa.int64()}
    | dict.fromkeys(("missing", "unknown", "minimum", "maximum", "mean", "deviation"), pa.float64())
)


def field_units(written: Sequence[Receipt], *, by_day: bool) -> list[Unit]:
    """None when the first release wrote some of the files, since it tallied nothing."""
    files = tuple(file for receipt in written for file in side_files(receipt.outputs, TALLY))
    if len(files) < len(written):
        return []
    return [Unit("fields", "fields", partial(_add_up, files), files, shared=not by_day)]


def _add_up(files: Sequence[OutputFile], workspace: Workspace) -> Outcome:
    splits, days = (
        defaultdict[str, FieldStatistics](FieldStatistics),
        defaultdict[str, FieldStatistics](FieldStatistics),
    )
    for file in files:
        for stored in read_tallies(workspace.fetch(file)):
            split, day = stored.group
            splits[split].merge(stored)
            if day:
                days[day].merge(stored)
        workspace.release(file)
    facts = {FIELD_STATISTICS: {split: tally.figures() for split, tally in splits.items()}}
    if not days:
        return Outcome(metadata=facts)
    rows = [
        {"day": day, "field": field, "rows": tally.rows, **figures}
        for day, tally in days.items()
        for field, figures in tally.figures().items()
    ]
    pq.write_table(pa.Table.from_pylist(rows, _BY_DAY), workspace.scratch / DAYS, compression="zstd")
    return Outcome((workspace.keep(workspace.scratch / DAYS, "asset"),), metadata=facts)
