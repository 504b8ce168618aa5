"""`dedup-exact`: of rows with equal values, keep the first."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from shardwell.dedup.dropping import RULE
from shardwell.dedup.keys import KeySink
from shardwell.dedup.step import DedupStep
from shardwell.dedup.values import value_keys
from shardwell.errors import UsageError
from shardwell.model.stage import Workspace
from shardwell.model.step import Effect, Given, Ready, Sink


class DedupExact(DedupStep, frozen=True):
    column: str | None = None

    use: ClassVar[str] = "dedup-exact"

    def check(self, given: Given) -> Effect:
        given.column(self.column or given.text)
        for revision in map(given.revision, self.against):
            if self.column and self.column not in revision.schema.names:
                raise UsageError(
                    f"{revision.ref} has no column {self.column!r} to compare with. "
                    f"It has: {', '.join(revision.schema.names)}."
                )
        return Effect(rules=(RULE,))

    def key_settings(self) -> Any:
        return {"column": self.column}

    def keys(self, ready: Ready) -> Callable[[Workspace], Sink]:
        return partial(KeySink, self.column or ready.text, value_keys, 1, self.bounds)
