"""Finding a step by its `use`, without importing the others."""

from __future__ import annotations

import pkgutil
from importlib.metadata import entry_points

from shardwell import steps
from shardwell.errors import UsageError
from shardwell.model.step import Step
from shardwell.model.text import suggestion

ENTRY_POINTS = "shardwell.steps"


def built_in() -> dict[str, str]:
    """`steps/dedup_near.py` holds the class `DedupNear`, which recipes use as `dedup-near`."""
    modules = [module.name for module in pkgutil.iter_modules(steps.__path__) if module.name[0] != "_"]
    return {
        name.replace("_", "-"): f"{steps.__name__}.{name}:{name.title().replace('_', '')}" for name in modules
    }


def step_class(use: str) -> type[Step]:
    """Another package cannot replace a built-in step."""
    known = built_in()
    if use not in known:
        known = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)} | known
    if use not in known:
        raise UsageError(f"there is no step {use!r}. {suggestion(use, sorted(known), 'The steps are')}")
    try:
        found = pkgutil.resolve_name(known[use])
    except Exception as error:  # Importing another package's module may raise anything.
        raise UsageError(
            f"it cannot be loaded from {known[use]}: {type(error).__name__}: {error}."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Step)):
        raise UsageError(
            f"the entry point {use} = {known[use]} must name a subclass of shardwell.steps.Step."
        )
    return found
