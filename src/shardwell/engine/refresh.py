"""Refresh: sync every config in the store as it was recorded, and repair it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from shardwell.engine.request import refresh_job
from shardwell.engine.sync import Overtaken, run_sync
from shardwell.errors import Cancelled, ShardwellError, SyncFailed
from shardwell.model.options import SyncOptions
from shardwell.model.result import Refreshed, SyncResult
from shardwell.model.secrets import redact
from shardwell.model.settings import store_location
from shardwell.model.work import Runner
from shardwell.reading.refs import find_shelf, split_name
from shardwell.store import lease
from shardwell.store.shelf import Shelf, configs_of, published


def due_for_refresh(datasets: Sequence[str], store: str | None) -> list[Shelf]:
    """The named configs, or all that were not synced with --no-refresh. Bases come before what they feed."""
    location = store_location(store)
    if datasets:
        shelves = [shelf for text in datasets for shelf in _named(text, location)]
    else:
        shelves = [shelf for shelf in published(location) if _traits(shelf)[0]]
    return sorted(dict.fromkeys(shelves), key=lambda shelf: _traits(shelf)[1])


def refresh_all(shelves: Sequence[Shelf], options: SyncOptions, runner: Runner) -> Iterator[Refreshed]:
    """One config's failure does not stop the others."""
    for shelf in shelves:
        try:
            yield _refresh(shelf, options, runner)
        except Cancelled:
            raise
        except SyncFailed as failed:
            yield Refreshed(str(shelf), "failed", failed.result)
        except Exception as error:  # A plugin's code may raise anything.
            cause = str(error) if isinstance(error, ShardwellError) else f"{type(error).__name__}: {error}"
            yield Refreshed(str(shelf), "failed", SyncResult(error=redact(cause)))


def _refresh(shelf: Shelf, options: SyncOptions, runner: Runner) -> Refreshed:
    latest = shelf.latest()
    if latest is None:
        return Refreshed(str(shelf), "skipped", reason="it was removed.")
    current = SyncResult(ref=f"{shelf}@{latest.number}", rows=latest.rows)
    if shelf.on_hold(latest):
        return Refreshed(
            str(shelf), "skipped", current, "it was rolled back, and is on hold until you sync it."
        )
    if lease.is_leased(shelf):
        return Refreshed(str(shelf), "skipped", current, "another run is syncing it.")
    try:
        result = run_sync(refresh_job(shelf, shelf.tracking(latest), options), runner)
    except Overtaken:
        return _refresh(shelf, options, runner)
    return Refreshed(
        str(shelf), "published" if result.changed else "restored" if result.restored else "unchanged", result
    )


def _named(text: str, store: str) -> list[Shelf]:
    """A bare name means all of its configs."""
    name, config = split_name(text)
    every = [] if config else [shelf for shelf in configs_of(store, name) if shelf.numbers()]
    return every or [find_shelf(text, store)]


def _traits(shelf: Shelf) -> tuple[bool, bool]:
    """Whether it wants refreshing, and whether it is derived. One that cannot be read fails in its turn."""
    try:
        latest = shelf.latest()
    except ShardwellError:
        return True, False
    tracking = shelf.tracking(latest) if latest else None
    return (tracking.refresh, tracking.definition.base != shelf.config) if tracking else (False, False)
