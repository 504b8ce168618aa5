"""Units of work that depend on all of a dataset's shards, and what they see while they run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from shardwell.errors import StoreError
from shardwell.model.receipt import OutputFile, OutputKind, Receipt, Rows

if TYPE_CHECKING:
    from pathlib import Path

    import pyarrow as pa


class IntermediateLost(StoreError):
    """An earlier output is gone or was damaged. It no longer exists, so the next plan builds it again."""


class Workspace(Protocol):
    """All that running work sees of the store. Any thread may call it."""

    @property
    def scratch(self) -> Path:
        """An empty local folder, which is removed afterwards."""

    def check(self) -> None:
        """Raise `Cancelled` when the run was told to stop."""

    def fetch(self, file: OutputFile) -> Path:
        """An earlier output on local disk, with its hash checked. Never write to it."""

    def read(self, file: OutputFile, start: int, size: int) -> bytes:
        """A part of an earlier output. Only the caller can check it."""

    def lost(self, file: OutputFile) -> NoReturn:
        """Discard a damaged intermediate, so that the run plans again and rebuilds it."""

    def release(self, file: OutputFile) -> None:
        """Free the local copy, if `fetch` made one."""

    def keep(
        self,
        source: Path,
        kind: OutputKind = "work",
        *,
        split: str = "",
        rows: int = 0,
        group: str = "",
        sha256: str = "",
    ) -> OutputFile:
        """Move a file into the store, as an output of this unit. Its name there includes its hash.

        Files that must keep their names and lie side by side go in a `group`, which is a folder.
        The group's name must differ whenever their content does.
        """

    def observe(self, split: str, batch: pa.RecordBatch) -> None:
        """Count rows of the revision's schema in its statistics."""


@dataclass(frozen=True)
class Outcome:
    """What a unit made. It becomes the unit's receipt."""

    outputs: tuple[OutputFile, ...] = ()
    rows: Rows = field(default_factory=Rows)
    dropped: Mapping[str, int] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Unit:
    """Work with one receipt. It does not run again while `name`, `needs` and `settings` stay the same."""

    stage: str
    """The kind of work: the task's name."""
    name: str
    """Unique among the units of its stage, and no shard's id."""
    run: Callable[[Workspace], Outcome]
    """A module-level function or a `partial` of one, with small arguments."""
    needs: tuple[OutputFile, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    """JSON values: whatever else decides the outcome."""
    shared: bool = False
    """A shared unit keeps intermediates for all configs. Any other is part of this config's revision."""


RunStage = Callable[[Sequence[Unit]], list[Receipt]]
"""Runs units that do not depend on each other, and gives their receipts in the same order."""
