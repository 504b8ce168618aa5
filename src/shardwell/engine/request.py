"""From what a user asks for, or from what the store recorded, to a checked `Job`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from shardwell.curate.naming import derived_name
from shardwell.engine.job import Job
from shardwell.engine.lineage import circle, refuse_circle
from shardwell.engine.mirrors import mirror_for, recorded_mirror
from shardwell.engine.names import check_name
from shardwell.engine.pipeline import compiled
from shardwell.engine.recipe import recipe_job
from shardwell.engine.sources import find_source
from shardwell.engine.targets import definition_of, renewed
from shardwell.errors import UsageError
from shardwell.installed import check_installed
from shardwell.model.commit import REMEMBERED, Definition, RecordedRecipe, Selection, Tracking
from shardwell.model.options import SyncOptions
from shardwell.model.secrets import redact
from shardwell.model.settings import absolute, store_location
from shardwell.reading.refs import find_commit, split_name
from shardwell.reading.revision import Revision
from shardwell.recipes.file import refuse_changed_code
from shardwell.store.shelf import Shelf


class SourceGone(UsageError):
    """The store no longer has what a recipe was made from."""


class _InRecipe(UsageError):
    """It names its recipe already."""


def make_job(target: str, options: SyncOptions, made_for: tuple[str, ...] = ()) -> Job:
    """`target` is a dataset's name or the path of a .toml. Nothing is downloaded or written.

    `made_for` has the paths of the recipes that wait for it.
    """
    store = store_location(options.store)
    if redact(store) != store:
        raise UsageError("--store must not hold credentials. Put them in the environment.")
    options = replace(options, store=store)
    definition, recorded = definition_of(target, store, options)
    shelf = Shelf(store, definition.name, options.as_ or recorded or derived_name(definition))
    if definition.recipe:
        with _in_recipe(definition.recipe):
            check_name(shelf, definition)
            return _on_its_source(shelf, definition, definition.recipe, options, made_for)
    job = _downloading(shelf, definition, options)
    check_name(shelf, definition)
    return job


def _downloading(shelf: Shelf, definition: Definition, options: SyncOptions) -> Job:
    selection = Selection(options.limit, options.match)
    job = Job(shelf, definition, options, compiled(definition).pipeline, (selection,))
    check_installed(str(shelf), job.upstream.dataset.requires)
    options = replace(
        options,
        mirror=mirror_for(job),
        checksums=options.checksums and absolute(options.checksums),
        max_failed_shards=options.max_failed_shards or job.upstream.dataset.max_failed_shards,
    )
    return replace(job, options=options)


def refresh_job(shelf: Shelf, tracking: Tracking, options: SyncOptions) -> Job:
    """The sync that the store recorded. Of `options`, only what says how to run it counts."""
    options = replace(
        options,
        store=shelf.store,
        mirror=recorded_mirror(tracking),
        checksums=tracking.checksums and shelf.files.url(tracking.checksums),
        **{name: getattr(tracking, name) for name in REMEMBERED},
    )

    def downloading(definition: Definition, into: Shelf) -> Job:
        definition = renewed(definition, shelf, options)
        job = Job(into, definition, options, compiled(definition).pipeline, tracking.selections, True)
        check_installed(str(shelf), job.upstream.dataset.requires)
        return job

    if (recipe := tracking.definition.recipe) is None:
        return downloading(tracking.definition, shelf)
    source: Revision | Job
    if recipe.upstream:
        source = downloading(recipe.upstream, _shelf_of(recipe.source, shelf.store))
    else:
        try:
            source = Revision(*find_commit(recipe.source, shelf.store))
        except UsageError:
            raise SourceGone(f"the store no longer has its source {recipe.source}.") from None
    with _in_recipe(recipe):
        refuse_changed_code(recipe)
        return recipe_job(shelf, tracking.definition, options, source, is_refresh=True)


def _on_its_source(
    shelf: Shelf,
    definition: Definition,
    recorded: RecordedRecipe,
    options: SyncOptions,
    made_for: tuple[str, ...],
) -> Job:
    path = os.path.realpath(recorded.path)
    if path in made_for:
        raise circle([Path(one).name for one in (*made_for[made_for.index(path) :], path)])
    refuse_changed_code(recorded)

    def job_for(target: str, theirs: SyncOptions) -> Job:
        if recorded.upstream:  # The store knows it only from this recipe.
            upstream = renewed(recorded.upstream, shelf, theirs)
            return _downloading(_shelf_of(recorded.source, shelf.store), upstream, theirs)
        return make_job(target, theirs, (*made_for, path))

    source = find_source(shelf, recorded, options, job_for)
    definition = msgspec.structs.replace(
        definition, recipe=msgspec.structs.replace(recorded, source=source.name)
    )
    # The source's own sync has taken the others.
    own = replace(options, mirror=None, checksums=None, limit=None, match=())
    job = recipe_job(shelf, definition, own, source.rows)
    refuse_circle(shelf, job.definition)
    if job.upstream_definition:
        # Its own last sync may have had another mirror than the source's.
        asked = replace(job, options=replace(job.options, mirror=options.mirror))
        job = replace(job, options=replace(job.options, mirror=mirror_for(asked)))
    return replace(job, pipeline=replace(job.pipeline, warnings=(*job.pipeline.warnings, *source.warnings)))


def _shelf_of(source: str, store: str) -> Shelf:
    name, config = split_name(source)
    return Shelf(store, name, config or "")


@contextmanager
def _in_recipe(recipe: RecordedRecipe) -> Iterator[None]:
    try:
        yield
    except _InRecipe:
        raise
    except UsageError as error:
        raise _InRecipe(f"{recipe.path}: {error}") from None
