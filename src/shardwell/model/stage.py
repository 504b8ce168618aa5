"""For a dataset whose rows depend on all of its input: the steps between download and publishing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from shardwell.errors import StoreError
from shardwell.model.receipt import OutputFile, OutputKind, Receipt, Rows

if TYPE_CHECKING:
    from pathlib import Path

    import pyarrow as pa

    from shardwell.model.dataset import Input, Shard
    from shardwell.model.ledger import Ledger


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
        self, source: Path, kind: OutputKind = "work", *, split: str = "", rows: int = 0, group: str = ""
    ) -> OutputFile:
        """Move a file into the store, as an output of this step. Its name there includes its hash.

        Files that must keep their names and lie side by side go in a `group`, which is a folder.
        The group's name must differ whenever their content does.
        """

    def observe(self, split: str, batch: pa.RecordBatch) -> None:
        """Count rows of the dataset's schema in the revision's statistics."""


@dataclass(frozen=True)
class Outcome:
    """What a step made. It becomes the step's receipt."""

    outputs: tuple[OutputFile, ...] = ()
    rows: Rows = field(default_factory=Rows)
    dropped: Mapping[str, int] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Unit:
    """One task. It does not run again while `name`, `needs` and `settings` stay the same."""

    stage: str
    """The kind of work: the task's name."""
    name: str
    """Unique among the dataset's steps, and no shard's id."""
    run: Callable[[Workspace], Outcome]
    """A module-level function or a `partial` of one, with small arguments."""
    needs: tuple[OutputFile, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    """JSON values: whatever else decides the outcome."""
    shared: bool = False
    """A shared step keeps intermediates for all configs. Any other is part of this config's revision."""


RunStage = Callable[[Sequence[Unit]], list[Receipt]]
"""Runs steps that do not depend on each other, and gives their receipts in the same order."""


@dataclass(frozen=True)
class Steps:
    unpack: Callable[[Shard, Mapping[str, Input], Ledger, Workspace], list[OutputFile]]
    """Turns a shard's files into intermediates. All configs share them, so no setting may matter here."""
    stages: Callable[[Sequence[Receipt], RunStage], list[Receipt]]
    """From the shards' receipts to those of the revision, in file order. It only plans: steps do the work."""
