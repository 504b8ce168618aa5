"""What a plan will cost in bytes, before any of it is done."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from shardwell.engine.audit import ask_upstream
from shardwell.engine.build import ShardUnit
from shardwell.engine.job import Job
from shardwell.engine.plan import Plan
from shardwell.engine.receipt_tables import in_order
from shardwell.errors import DataError, MissingFile, StoreError, TransientError
from shardwell.model.settings import is_local
from shardwell.model.text import size
from shardwell.store import manifest
from shardwell.store.shelf import Shelf
from shardwell.transfer import remote
from shardwell.transfer.retry import HostAccess

T = TypeVar("T")

SAMPLED_SHARDS = 24
_COMPRESSED = (".gz", ".tgz", ".zst", ".zstd", ".zip", ".npz", ".parquet")
_PLAIN_SHRINKS_TO = 0.3


@dataclass(frozen=True)
class Estimate:
    download_bytes: int | None
    """None when upstream would not say."""
    exact: bool
    store_bytes: int | None
    measured: bool
    """Whether `store_bytes` goes by shards that this config already has."""
    free_bytes: int | None


def spread_over(items: Sequence[T], count: int) -> list[T]:
    """An even sample. Odd and even positions both come up, since listings often alternate two kinds."""
    if count >= len(items):
        return list(items)
    positions = {min(len(items) - 1, step * len(items) // count + step % 2) for step in range(count)}
    positions.update(
        [at for at in range(count + len(positions)) if at not in positions][: count - len(positions)]
    )
    return [items[at] for at in sorted(positions)]


def estimate(plan: Plan, *, ask: bool = True) -> Estimate:
    """Without `ask`, only pins and local files are looked at."""
    sample = spread_over(plan.to_build, SAMPLED_SHARDS)
    units = list(plan.source.units(sample))
    if len(sample) < len(plan.to_build) and all(map(_is_pinned, units)):
        everything = list(plan.source.units(plan.to_build))
        units = everything if all(map(_is_pinned, everything)) else units
    sizes = ask_upstream(plan.hosts, partial(_input_size, plan.hosts.access, ask), units)
    known = [(unit, found) for unit, found in zip(units, sizes, strict=True) if found is not None]
    ratio, free = _measured_ratio(plan), free_space(plan.job.shelf)
    if units and not known:
        return Estimate(None, False, None, False, free)

    def scaled(total: float) -> int:
        return int(total * len(plan.to_build) // max(1, len(known)))

    # A shard that is only in doubt, as after a change of mirror, most likely stays as it is.
    new = [(unit, found) for unit, found in known if unit.previous is None]
    stored = sum(found * (_guessed_ratio(unit) if ratio is None else ratio) for unit, found in new)
    download = sum(found for unit, found in known if unit.stored is None)
    return Estimate(
        scaled(download), len(known) == len(plan.to_build), scaled(stored), ratio is not None, free
    )


def refuse_what_cannot_fit(plan: Plan) -> None:
    """Only when it is plain: a guess is given the benefit of the doubt."""
    if not plan.job.shelf.files.is_local:
        return
    # A few shards are not worth the requests: each download checks its own size as it starts.
    found = estimate(plan, ask=len(plan.to_build) > SAMPLED_SHARDS)
    if found.store_bytes is None or found.free_bytes is None:
        return
    doubt = 1 if found.measured else 0.01 if _loses_rows(plan.job) else 0.5
    if found.store_bytes * doubt > found.free_bytes:
        raise StoreError(
            f"This needs about {size(found.store_bytes)} in the store, and {plan.job.shelf.store} has "
            f"{size(found.free_bytes)} free. Select less with --limit or --match, or choose another --store."
        )


def free_space(shelf: Shelf) -> int | None:
    if not shelf.files.is_local:
        return None
    folder = Path(shelf.files.root)
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def _is_pinned(unit: ShardUnit) -> bool:
    return unit.stored is not None or all(one.pin and one.pin.size is not None for one in unit.requests or ())


def _input_size(access: HostAccess, ask: bool, unit: ShardUnit) -> int | None:
    if unit.stored:
        return sum(file.size for file in (unit.stored.inputs if unit.requests else unit.stored.outputs))
    total = 0
    for wanted in unit.requests or ():
        length = wanted.pin.size if wanted.pin else None
        if length is None and (ask or all(map(is_local, wanted.urls))):
            try:
                length = remote.first_that_works(wanted.urls, partial(remote.probe, access=access)).length
            except (DataError, TransientError) as error:
                length = 0 if wanted.source.optional and isinstance(error, MissingFile) else None
        if length is None:
            return None
        total += length
    return total


def _measured_ratio(plan: Plan) -> float | None:
    table = plan.held.known.slice(0, 10_000)
    if plan.job.upstream_definition:
        read = manifest.total(manifest.files(table, "inputs")["size"])
    else:
        read = manifest.total(
            manifest.files(in_order(plan.source.stored, table["shard"].to_pylist()))["size"]
        )
    return manifest.total(manifest.files(table)["size"]) / read if read else None


def _guessed_ratio(unit: ShardUnit) -> float:
    compressed = any(
        (one.source.path or one.urls[0]).lower().endswith(_COMPRESSED) for one in unit.requests or ()
    )
    return 1.0 if compressed or unit.requests is None else _PLAIN_SHRINKS_TO


def _loses_rows(job: Job) -> bool:
    return bool(job.definition.recipe) or job.upstream.curation.changes_rows
