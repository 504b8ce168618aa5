"""From what a user asks for, or from what the store recorded, to a checked `Job`."""

from __future__ import annotations

from dataclasses import replace
from importlib.util import find_spec

import msgspec

from shardwell.curate.naming import derived_name
from shardwell.datasets import registry
from shardwell.engine.job import Job
from shardwell.engine.mirrors import has_own_mirror, mirror_for, recorded_mirror
from shardwell.engine.targets import definition_of, recorded_definition
from shardwell.errors import UsageError
from shardwell.model.commit import Selection, Tracking
from shardwell.model.options import SyncOptions
from shardwell.model.secrets import recordable, redact
from shardwell.model.settings import absolute, store_location
from shardwell.store.shelf import NAME, WORK, Shelf


def make_job(target: str, options: SyncOptions) -> Job:
    """`target` is `name[/config]` or the path of a declaration. Nothing is downloaded or written."""
    store = store_location(options.store)
    if redact(store) != store:
        raise UsageError("--store must not hold credentials. Put them in the environment.")
    definition, recorded = definition_of(target, store, options)
    config = options.as_ or recorded or derived_name(definition)
    job = Job(
        Shelf(store, definition.name, config), definition, options, (Selection(options.limit, options.match),)
    )
    _check_installed(job)
    _check_name(job)
    options = replace(
        options,
        store=store,
        mirror=mirror_for(job),
        checksums=options.checksums and absolute(options.checksums),
        max_failed_shards=options.max_failed_shards or job.dataset.max_failed_shards,
    )
    return replace(job, options=options)


def refresh_job(shelf: Shelf, tracking: Tracking, options: SyncOptions) -> Job:
    """The sync that the store recorded. Of `options`, only what says how to run it counts."""
    options = replace(
        options,
        store=shelf.store,
        mirror=recorded_mirror(tracking),
        checksums=tracking.checksums and shelf.files.url(tracking.checksums),
        max_failed_shards=tracking.max_failed_shards,
        max_rejected_rows=tracking.max_rejected_rows,
        max_connections=tracking.max_connections,
        audit=tracking.audit,
        keep_downloads=tracking.keep_downloads,
    )
    job = Job(shelf, tracking.definition, options, tracking.selections, is_refresh=True)
    _check_installed(job)
    return job


def _check_installed(job: Job) -> None:
    for module, extra in job.dataset.requires.items():
        if find_spec(module) is None:
            raise UsageError(
                f"{job.shelf} needs {module}, which is not installed. Install it with: "
                f"pip install 'shardwell[{extra}]'"
            )


def _check_name(job: Job) -> None:
    config, natural = job.shelf.config, derived_name(job.definition)
    if not NAME.fullmatch(config) or config == WORK:
        raise UsageError(f"--as {config!r} is not a name. Use letters, digits and _ . + -")
    taken = recorded_definition(job.shelf)
    if config != natural and taken is None and _is_own_config(job):
        raise UsageError(
            f"--as {config} is the name of one of {job.definition.name}'s own configs. Choose another."
        )
    if taken and derived_name(taken) != natural:
        raise UsageError(
            f"{job.shelf} holds another recipe ({derived_name(taken)}). Choose another name with --as, "
            f"or run `shardwell remove {job.shelf}` first."
        )


def _is_own_config(job: Job) -> bool:
    if job.definition.declaration is not None:
        return job.shelf.config == job.definition.base
    try:
        registry.load(job.definition.name, job.shelf.config, {})
    except UsageError:
        return False
    return True


def tracking_of(job: Job, before: Tracking | None, checksums: str | None, revision: int) -> Tracking:
    """What to record after a sync. Selections only add up."""
    if job.is_refresh and before:
        return before
    selections = tuple(dict.fromkeys([*(before.selections if before else ()), *job.selections]))
    declaration = job.definition.declaration
    options = job.options
    return Tracking(
        definition=msgspec.structs.replace(
            job.definition, declaration=declaration and recordable(declaration)
        ),
        mirror=options.mirror and recordable(options.mirror),
        own_mirror=has_own_mirror(job),
        selections=(Selection(),) if Selection() in selections else selections,
        checksums=checksums,
        max_failed_shards=options.max_failed_shards or "0",
        max_rejected_rows=options.max_rejected_rows,
        max_connections=options.max_connections,
        audit=options.audit,
        keep_downloads=options.keep_downloads,
        refresh=not options.no_refresh,
        synced_revision=revision,
    )
