"""Which dataset a name or a declaration's path stands for."""

from __future__ import annotations

from shardwell.datasets import registry
from shardwell.errors import UsageError
from shardwell.model.commit import Definition
from shardwell.model.options import SyncOptions
from shardwell.reading.refs import split_name
from shardwell.store.shelf import Shelf, configs_of


def definition_of(target: str, store: str, options: SyncOptions) -> tuple[Definition, str | None]:
    """The definition, and the config's name if the target is a derived config that the store has."""
    declaration = None
    if target.lower().endswith(".toml"):
        from shardwell.datasets.declared import declared, load_declaration

        declaration = load_declaration(target)
        dataset = declared(declaration, None, options.set)
    else:
        if "@" in target:
            raise UsageError(f"A sync makes the next revision, so leave the @ out of {target}.")
        name, config = split_name(target)
        recorded = recorded_definition(Shelf(store, name, config or registry.default_config(name)))
        if recorded and config not in (None, recorded.base):
            if options.filter or options.where or options.dedup or options.columns or options.set:
                raise UsageError(
                    f"{target} has a recipe already. Give a whole new one to {name}/{recorded.base}."
                )
            return recorded, config
        if name not in registry.BUILT_IN:
            known = [recorded, *map(recorded_definition, configs_of(store, name))]
            declaration = next((one.declaration for one in known if one), None)
        if declaration is None:
            dataset = registry.load(name, config, options.set)
        else:
            from shardwell.datasets.declared import declared

            dataset = declared(declaration, config, options.set)
    definition = Definition(
        name=dataset.name,
        base=dataset.config,
        declaration=declaration,
        filters=tuple(sorted(set(options.filter))),
        where=options.where,
        dedup=options.dedup,
        columns=options.columns,
        settings={key: str(value) for key, value in sorted(dataset.settings.items())},
    )
    return definition, None


def recorded_definition(shelf: Shelf) -> Definition | None:
    latest = shelf.latest()
    return shelf.tracking(latest).definition if latest else None
