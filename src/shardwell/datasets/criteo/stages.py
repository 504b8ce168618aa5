"""The order of the work: stats, merge, cat2id, then encode and write."""

from __future__ import annotations

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from shardwell.datasets.criteo.accounts import write_accounts
from shardwell.datasets.criteo.fields import FIELDS
from shardwell.datasets.criteo.settings import Settings
from shardwell.datasets.criteo.split import draw_split
from shardwell.datasets.criteo.stats import count_chunks, merge_counts
from shardwell.datasets.criteo.vocabulary import cat2id, write_assets
from shardwell.datasets.criteo.write import Encoding, write_mindrecord, write_parquet
from shardwell.errors import DataError
from shardwell.model.receipt import OutputFile, Receipt
from shardwell.model.stage import RunStage, Unit
from shardwell.model.text import plural

UNIT_ROWS = 1_250_000
"""About what one task takes on: enough to make the task's own cost small."""

_FILES = {"train": 21, "test": 3}


def stages(settings: Settings, shards: Sequence[Receipt], run: RunStage) -> list[Receipt]:
    (source,) = shards
    chunks = _chunks(source, "train")
    rows = sum(chunk.rows for chunk in chunks)
    _check_input(source, rows, settings)

    stats = run(_stats_units(chunks))
    counts = tuple(receipt.outputs[0] for receipt in stats)
    ranges = {
        name: [pick(column) for column in zip(*(receipt.metadata[name] for receipt in stats), strict=True)]
        for name, pick in (("minimum", min), ("maximum", max))
    }

    # The split waits until here, where the merge would leave all other workers idle.
    add_up = Unit("merge", "merge", partial(merge_counts, counts), counts, shared=True)
    merge, split = run([add_up, _split_unit(rows, settings)])
    records = _count_records(rows, split, settings)
    merged, threshold = merge.outputs[0], settings.threshold
    choose = partial(cat2id, merged, threshold)
    (ids,) = run([Unit("cat2id", "cat2id", choose, (merged,), {"threshold": threshold}, shared=True)])
    frequent = ids.outputs[0]

    encoding = Encoding(
        chunks, frequent, tuple(ranges["maximum"]), split.outputs[0], settings.line_per_sample
    )
    facts: dict[str, Any] = {"vocabulary_size": ids.metadata["size"], "field_size": FIELDS}
    if settings.format == "mindrecord":
        writes = _mindrecord_units(encoding, records)
        facts |= {f"{name}_records": count for name, count in records.items()}
    else:
        unlabelled = dataclasses.replace(encoding, chunks=_chunks(source, "unlabelled"))
        writes = [*_parquet_units(encoding, labelled=True), *_parquet_units(unlabelled, labelled=False)]
    facts["settings"] = dataclasses.asdict(settings)
    publish = partial(write_assets, merged, frequent, ranges, facts)
    assets = Unit("vocabulary", "vocabulary", publish, (merged, frequent), ranges | facts)
    # First, or it would run alone after the writes, which all end at about the same time.
    vocabulary, *written = run([assets, *writes, *_accounts_units(source, rows, settings)])
    return [*written, vocabulary]


def _chunks(source: Receipt, split: str) -> tuple[OutputFile, ...]:
    return tuple(file for file in source.outputs if file.kind == "work" and file.split == split)


def _check_input(source: Receipt, rows: int, settings: Settings) -> None:
    train = source.metadata["train"]
    if not rows or (settings.format == "mindrecord" and rows < settings.line_per_sample):
        rejected = f" and {plural(train['rejected'], 'rejected line')}" if train["rejected"] else ""
        raise DataError(
            f"{train['file']} has {plural(rows, 'usable row')}{rejected}, too few for one record of "
            f"{settings.line_per_sample:,}. Give more rows, or a lower --set line_per_sample=N."
        )
    if settings.format == "parquet" and (error := source.metadata.get("unlabelled", {}).get("error")):
        raise DataError(f"{error} Mend or remove that file.")


def _count_records(rows: int, split: Receipt, settings: Settings) -> dict[str, int]:
    length = settings.line_per_sample
    if settings.format == "mindrecord":
        total, test = rows // length, split.metadata["full"]
    else:
        total, test = math.ceil(rows / length), split.metadata["all"]
    if test == total or (settings.test_size and not test):
        empty, change = ("train", "lower") if test else ("test", "higher")
        raise DataError(
            f"The {empty} split would be empty: {plural(rows, 'row')} make {plural(total, 'record')} of "
            f"{length:,}, and test_size={settings.test_size} with seed={settings.seed} puts {test:,} in "
            f"test. Give more rows, a lower --set line_per_sample=N or a {change} --set test_size=X."
            + ("" if test else " For no test split, pass --set test_size=0.")
        )
    return {"train": total - test, "test": test}


def _split_unit(rows: int, settings: Settings) -> Unit:
    decides = [rows, settings.line_per_sample, settings.test_size, settings.seed]
    return Unit(
        "split", "split", partial(draw_split, rows, settings), settings={"draw": decides}, shared=True
    )


def _stats_units(chunks: tuple[OutputFile, ...]) -> list[Unit]:
    groups = [chunks[start:stop] for start, stop in _shares(len(chunks), sum(chunk.rows for chunk in chunks))]
    return [
        Unit("stats", f"stats-{number:03}", partial(count_chunks, group), group, shared=True)
        for number, group in enumerate(groups)
    ]


def _mindrecord_units(encoding: Encoding, records: dict[str, int]) -> list[Unit]:
    # The files of a set cannot be renamed, so their folder takes the hash of all that decides them.
    decides = [encoding.line_per_sample, encoding.maximum, [file.sha256 for file in encoding.needs]]
    group = hashlib.sha256(repr(decides).encode()).hexdigest()[:16]
    return [
        Unit(
            "write",
            f"write-{split}-{start:02}",
            partial(write_mindrecord, encoding, split, files, range(start, stop), group),
            encoding.needs,
            {"files": [start, stop]},
        )
        for split, files in _FILES.items()
        if records[split]
        for start, stop in _shares(files, records[split] * encoding.line_per_sample)
    ]


def _parquet_units(encoding: Encoding, *, labelled: bool) -> list[Unit]:
    return [
        Unit(
            "write",
            f"write-{'labelled' if labelled else 'unlabelled'}-{number:03}",
            partial(write_parquet, encoding, labelled, start, stop),
            encoding.needs,
            {"rows": [start, stop], "maximum": encoding.maximum},
        )
        for number, (start, stop) in enumerate(_shares(encoding.rows, encoding.rows))
    ]


def _accounts_units(source: Receipt, rows: int, settings: Settings) -> list[Unit]:
    """None when every row was read as it is and is in the data."""
    mindrecord = settings.format == "mindrecord"
    texts = [facts for split, facts in source.metadata.items() if split == "train" or not mindrecord]
    left_over = rows % settings.line_per_sample if mindrecord else 0
    if not left_over and not any(text["rejected"] or text["repaired"] for text in texts):
        return []
    rejects = tuple(file for file in source.outputs if file.kind == "rejects")
    run = partial(write_accounts, texts, left_over, rejects)
    return [Unit("accounts", "accounts", run, rejects, {"texts": texts, "left_over": left_over})]


def _shares(items: int, rows: int) -> list[tuple[int, int]]:
    """Cut items that hold so many rows into a range for each task."""
    tasks = min(max(round(rows / UNIT_ROWS), 1), items)
    return [(items * task // tasks, items * (task + 1) // tasks) for task in range(tasks)]
