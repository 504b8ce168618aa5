"""From what a user asks for, or from what the store recorded, to a checked `Job`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from shardwell.curate.naming import derived_name
from shardwell.datasets import registry
from shardwell.datasets.hub.names import is_hub
from shardwell.engine.job import Job
from shardwell.engine.lineage import circle, refuse_circle
from shardwell.engine.mirrors import mirror_for, recorded_mirror
from shardwell.engine.pipeline import compiled
from shardwell.engine.recipe import recipe_job
from shardwell.engine.targets import definition_of, is_file, recorded_definition, renewed
from shardwell.errors import UsageError
from shardwell.installed import check_installed
from shardwell.model.commit import Definition, RecordedRecipe, Selection, Tracking
from shardwell.model.options import DEFAULTS, SyncOptions
from shardwell.model.secrets import redact
from shardwell.model.settings import absolute, store_location
from shardwell.reading.refs import find_commit, find_shelf, split_name
from shardwell.reading.revision import Revision
from shardwell.recipes.file import parse_recipe, refuse_changed_code
from shardwell.store.shelf import NAME, WORK, Shelf, configs_of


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
            _check_name(shelf, definition)
            return _on_its_source(shelf, definition, definition.recipe, options, made_for)
    job = Job(
        shelf, definition, options, compiled(definition).pipeline, (Selection(options.limit, options.match),)
    )
    check_installed(str(shelf), job.upstream.dataset.requires)
    _check_name(shelf, definition)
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
        max_failed_shards=tracking.max_failed_shards,
        max_rejected_rows=tracking.max_rejected_rows,
        max_connections=tracking.max_connections,
        audit=tracking.audit,
        keep_downloads=tracking.keep_downloads,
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
        name, config = split_name(recipe.source)
        source = downloading(recipe.upstream, Shelf(shelf.store, name, config or ""))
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
    recipe = parse_recipe(recorded.text)
    # A recorded recipe goes on with the config that `from` stood for.
    asked = recorded.source or recipe.source
    if is_file(asked):
        asked = str(Path(recorded.path).parent / Path(asked).expanduser())
    elif not is_hub(asked) and asked.partition("@")[0].partition("/")[0] == shelf.name:
        raise circle([shelf.name, asked])

    source, notes = _source(shelf, asked, recipe.keep_source, options, (*made_for, path))
    origin = source._shelf if isinstance(source, Revision) else source.shelf
    if origin.name == shelf.name:
        raise circle([str(shelf), str(origin)])
    number = f"@{source.number}" if isinstance(source, Revision) and _is_numbered(asked) else ""
    recorded = msgspec.structs.replace(recorded, source=f"{origin}{number}")
    definition = msgspec.structs.replace(definition, recipe=recorded)
    # The source's own sync has taken these.
    own = replace(options, mirror=None, checksums=None, limit=None, match=(), max_failed_shards="0")
    job = recipe_job(shelf, definition, own, source)
    refuse_circle(shelf, job.definition)
    if not recipe.keep_source:
        asked_for = replace(job.options, mirror=options.mirror, no_refresh=options.no_refresh)
        job = replace(job, options=replace(asked_for, mirror=mirror_for(replace(job, options=asked_for))))
    return replace(job, pipeline=replace(job.pipeline, warnings=(*job.pipeline.warnings, *notes)))


def _source(
    shelf: Shelf, asked: str, keep: bool, options: SyncOptions, made_for: tuple[str, ...]
) -> tuple[Revision | Job, list[str]]:
    """The revision to read, or the job that must run first; and what the user should know of that."""
    given = options.mirror or options.no_mirror or options.limit or options.match or options.checksums
    if _is_numbered(asked):
        if given or not keep:
            cause = "--mirror, --limit and --match do" if keep else "keep_source = false does"
            raise UsageError(f"from names the stored revision {redact(asked)}, so {cause} not apply.")
        return Revision(*find_commit(asked, shelf.store)), []
    stored = None
    if not is_file(asked):
        with suppress(UsageError):
            stored = find_shelf(asked, shelf.store)
    if stored and keep and not given:
        return Revision(stored, stored.commit(stored.numbers()[-1])), []

    theirs = replace(options, where=None, columns=(), as_=None, set=DEFAULTS.set)
    job = make_job(str(stored or asked), theirs, made_for)
    if not keep:
        if job.definition.recipe or not job.pipeline.one_pass:
            raise UsageError(
                f"keep_source = false needs shards that download one by one, unlike those of {job.shelf}."
            )
        return job, []
    if (latest := job.shelf.latest()) is None:
        return job, []
    if given:
        return replace(
            job, options=replace(job.options, no_refresh=not job.shelf.tracking(latest).refresh)
        ), []
    edited = f"{asked} has changed since {job.shelf}@{latest.number}, which was read. Sync it to apply that."
    return Revision(job.shelf, latest), [edited] * (latest.fingerprint != job.pipeline.fingerprint)


def _is_numbered(source: str) -> bool:
    return "@" in source and not is_file(source)


@contextmanager
def _in_recipe(recipe: RecordedRecipe) -> Iterator[None]:
    try:
        yield
    except _InRecipe:
        raise
    except UsageError as error:
        raise _InRecipe(f"{recipe.path}: {error}") from None


def _check_name(shelf: Shelf, definition: Definition) -> None:
    config, natural = shelf.config, derived_name(definition)
    if not NAME.fullmatch(config) or config == WORK:
        raise UsageError(f"--as {config!r} is not a name. Use letters, digits and _ . + -")
    taken = recorded_definition(shelf)
    if config != natural and taken is None and _is_own_config(shelf, definition):
        raise UsageError(f"--as {config} is the name of one of {shelf.name}'s own configs. Choose another.")
    if taken and derived_name(taken) != natural:
        raise UsageError(
            f"{shelf} holds another recipe ({derived_name(taken)}). Choose another name with --as, "
            f"or run `shardwell remove {shelf}` first."
        )
    for other in [shelf] if taken else configs_of(shelf.store, shelf.name):
        if (found := taken or recorded_definition(other)) and bool(found.recipe) != bool(definition.recipe):
            raise UsageError(
                f"The store has {other}, which is {'a' if found.recipe else 'no'} recipe. Choose another "
                f"name, or run `shardwell remove {other}` first."
            )


def _is_own_config(shelf: Shelf, definition: Definition) -> bool:
    if definition.declaration is not None or definition.recipe:
        return shelf.config == definition.base
    try:
        registry.load(definition.name, shelf.config, {})
    except UsageError:
        return False
    return True
