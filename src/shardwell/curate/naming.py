"""The name of the config that a recipe gives. Stores hold these names, so they must never change."""

from __future__ import annotations

import hashlib
import json

from shardwell.curate.parser import parse
from shardwell.curate.syntax import conjuncts, spell
from shardwell.model.commit import Recipe


def derived_name(recipe: Recipe) -> str:
    """The base, the sorted filters, `dedup`, then one hash for any expression, columns and settings."""
    details = {
        "where": [] if recipe.where is None else [spell(part) for part in conjuncts(parse(recipe.where))],
        "columns": list(dict.fromkeys(recipe.columns)),
        "settings": recipe.settings,
    }
    parts = [recipe.base, *sorted(set(recipe.filters))]
    if recipe.dedup:
        parts.append("dedup")
    if given := {key: value for key, value in details.items() if value}:
        parts.append(short_hash(json.dumps(given, sort_keys=True)))
    return "+".join(parts)


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
