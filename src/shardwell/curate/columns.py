"""Columns that a user names."""

from __future__ import annotations

import difflib
from collections.abc import Sequence

import pyarrow as pa

from shardwell.curate.syntax import spell_column
from shardwell.errors import UsageError
from shardwell.model.text import one_line


def projection(schema: pa.Schema, columns: Sequence[str], origin: str) -> pa.Schema:
    """The columns in the order given, each once. `origin` names the option in a message."""
    names = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
    if not names:
        raise UsageError(f"{origin} is empty. Name at least one column, or leave it out.")
    for name in names:
        if name not in schema.names:
            raise UsageError(f"{origin}: {no_such_column(str(name), schema.names)}")
    return pa.schema([schema.field(name) for name in names], schema.metadata)


def no_such_column(name: str, names: Sequence[str]) -> str:
    by_lower = {other.lower(): other for other in names}
    near = difflib.get_close_matches(name.lower()[:200], by_lower, 1)
    near = near or [other for other in by_lower if name.lower() in other]
    listed = ", ".join(map(spell_column, names))
    hint = f"Did you mean {spell_column(by_lower[near[0]])}?" if near else f"The columns are {listed}."
    return f"There is no column {one_line(spell_column(name), 80)}. {one_line(hint, 2000)}"
