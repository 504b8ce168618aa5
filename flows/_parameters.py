"""One definition of the options as flow parameters, for every flow."""

import inspect
from collections.abc import Callable
from typing import Any

from shardwell.model.options import SyncOptions, parse_options
from shardwell.tasks.states import hide_credentials, settle

_Budget = int | str | None
_Many = list[str] | str | None

# As the UI's form and `prefect deployment run -p` give them, which is looser than `SyncOptions`.
_OPTIONS: dict[str, tuple[Any, str]] = {
    "mirror": (str | None, "An HTTP root, folder or fsspec URL with upstream's paths below it."),
    "store": (str | None, "A folder or bucket. By default SHARDWELL_STORE."),
    "limit": (int | None, "Only the first N shards."),
    "match": (_Many, "Only shards whose id matches one of these globs."),
    "checksums": (str | None, "A file of pins, as TFDS's checksums.tsv or from sha256sum."),
    "max_failed_shards": (_Budget, "A count or a percentage. By default 0, and 1% for RedPajama."),
    "max_rejected_rows": (_Budget, "A count or a percentage."),
    "max_connections": (int, "To one host, over the whole Dask cluster."),
    "filter": (_Many, "Recipes, such as gopher or c4."),
    "where": (str | None, "Keep the rows for which this expression holds."),
    "dedup": (bool, "Drop the rows that upstream marks as duplicates."),
    "columns": (_Many, "Keep only these columns."),
    "set": (dict[str, Any] | _Many, "The dataset's own settings, as a mapping or KEY=VALUE."),
    "as_": (str | None, "A name for the config that a recipe gives."),
    "audit": (int, "Known shards to check against upstream, in rotation."),
    "prune": (bool, "Drop shards that upstream no longer lists."),
    "accept_drift": (bool, "Publish even if many rows or a whole column are lost."),
    "no_refresh": (bool, "Leave this config out of the nightly refresh."),
    "keep_downloads": (bool, "Keep each download once its shard is built."),
    "workers": (int | None, "Processes of a local Dask cluster, if one has to be started."),
    "inline": (bool, "Build in the flow's process, without Dask."),
}


def with_options(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Show a function's `options` to Prefect as separate parameters: the named ones, or all."""
    chosen = {name: _OPTIONS[name] for name in names or _OPTIONS}
    defaults = SyncOptions()

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        own = [p for p in inspect.signature(function).parameters.values() if p.name != "options"]
        extra = [
            inspect.Parameter(
                name,
                inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=False if type is bool else getattr(defaults, name) or None,
                annotation=type,
            )
            for name, (type, _) in chosen.items()
        ]
        signature = inspect.Signature([*own, *extra])

        def flat(*args: Any, **kwargs: Any) -> Any:
            given = dict(signature.bind(*args, **kwargs).arguments)
            hide_credentials(given)
            mine = {p.name: given.pop(p.name) for p in own if p.name in given}
            return settle(lambda: function(**mine, options=parse_options(given)))

        for attribute in ("__name__", "__qualname__", "__module__"):
            setattr(flat, attribute, getattr(function, attribute))
        # Prefect takes the form's help from the docstring's Args, which must come last in it.
        help_lines = (f"    {name}: {text}" for name, (_, text) in chosen.items())
        flat.__doc__ = "\n".join([inspect.getdoc(function) or "", *help_lines])
        flat.__annotations__ = {p.name: p.annotation for p in signature.parameters.values()}
        flat.__signature__ = signature  # type: ignore[attr-defined]
        return flat

    return decorate
