"""`dedup-exact`: of rows with equal values, keep the first."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from shardwell.dedup.dropping import DUPLICATE
from shardwell.dedup.keys import KeySink
from shardwell.dedup.values import comparable, value_keys
from shardwell.errors import UsageError
from shardwell.model.stage import Workspace
from shardwell.model.step import Effect, Given, Ready, Sink
from shardwell.steps._dedup import DedupStep


class DedupExact(DedupStep, frozen=True):
    column: str | None = None

    use: ClassVar[str] = "dedup-exact"

    def check(self, given: Given) -> Effect:
        own = given.column(self.column or given.text)
        for ref in self.against:
            revision, name = given.revision(ref), self.column or given.text_of(ref)
            revision._require_parquet()
            if name not in revision.schema.names:
                raise UsageError(
                    f"{revision.ref} has no column {name!r} to compare with. "
                    f"It has: {', '.join(revision.schema.names)}."
                )
            if not comparable(own.type, theirs := revision.schema.field(name).type):
                raise UsageError(
                    f"{name} holds {own.type} here and {theirs} in {revision.ref}, so copies would be missed."
                )
        return Effect(rules=(DUPLICATE,))

    def key_settings(self) -> Any:
        return {"column": self.column}

    def keys(self, ready: Ready) -> Callable[[Workspace], Sink]:
        return partial(KeySink, self.column or ready.text, value_keys, 1, self.bounds)
