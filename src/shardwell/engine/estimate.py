"""What a plan will cost in bytes, before any of it is done."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from shardwell.engine.audit import ask_upstream
from shardwell.engine.build import Order
from shardwell.engine.plan import Plan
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
    orders = list(plan.orders(sample))
    if len(sample) < len(plan.to_build) and all(map(_is_pinned, orders)):
        everything = list(plan.orders())
        orders = everything if all(map(_is_pinned, everything)) else orders
    sizes = ask_upstream(plan.hosts, partial(_input_size, plan.hosts.access, ask), orders)
    known = [(order, found) for order, found in zip(orders, sizes, strict=True) if found is not None]
    ratio, free = _measured_ratio(plan), free_space(plan.job.shelf)
    if orders and not known:
        return Estimate(None, False, None, False, free)

    def scaled(total: float) -> int:
        return int(total * len(plan.to_build) // max(1, len(known)))

    # A shard that is only in doubt, as after a change of mirror, most likely stays as it is.
    new = [(order, found) for order, found in known if order.previous is None]
    stored = sum(found * (_guessed_ratio(order) if ratio is None else ratio) for order, found in new)
    download = sum(found for order, found in known if order.base is None)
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
    doubt = 1 if found.measured else 0.01 if plan.job.curation.changes_rows else 0.5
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


def _is_pinned(order: Order) -> bool:
    return order.base is not None or all(one.pin and one.pin.size is not None for one in order.wanted)


def _input_size(access: HostAccess, ask: bool, order: Order) -> int | None:
    if order.base:
        return sum(file.size for file in order.base.inputs)
    total = 0
    for wanted in order.wanted:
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
    read = manifest.total(manifest.files(table, "inputs")["size"])
    return manifest.total(manifest.files(table)["size"]) / read if read else None


def _guessed_ratio(order: Order) -> float:
    compressed = any((one.source.path or one.urls[0]).lower().endswith(_COMPRESSED) for one in order.wanted)
    return 1.0 if compressed else _PLAIN_SHRINKS_TO
