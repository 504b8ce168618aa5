"""A sync's order: small, picklable, and all that a worker needs besides its shard."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import msgspec
import pyarrow as pa

from shardwell.curate.curation import Curation, compile_curation
from shardwell.datasets.resolve import dataset_of
from shardwell.model.commit import Definition, Selection
from shardwell.model.dataset import Dataset
from shardwell.model.options import SyncOptions
from shardwell.store.shelf import Shelf


@dataclass(frozen=True)
class Job:
    shelf: Shelf
    definition: Definition
    options: SyncOptions
    """With defaults filled in and paths made absolute."""
    selections: tuple[Selection, ...] = (Selection(),)
    is_refresh: bool = False
    """A refresh also checks the stored files, and leaves the recorded options as they are."""
    trial: Shelf | None = None
    """Where shards go that are built only to try a recipe."""

    @property
    def dataset(self) -> Dataset:
        return self._compiled.dataset

    @property
    def curation(self) -> Curation:
        return self._compiled.curation

    @property
    def fingerprint(self) -> str:
        """Of all that decides a revision's rows. Never of the mirror or of Shardwell's version."""
        return self._compiled.fingerprint

    @property
    def base_fingerprint(self) -> str:
        """The same without the curation: what the base config's receipts carry."""
        return self._compiled.base_fingerprint

    @property
    def shard_fingerprint(self) -> str:
        """What a shard's receipt carries. Where steps follow, no setting affects the shard itself."""
        return digest([self.dataset.name, self.dataset.parser]) if self.dataset.stages else self.fingerprint

    @property
    def shard_shelf(self) -> Shelf:
        """Where the shards' files and receipts are kept."""
        return self.trial or (self.shelf.work if self.dataset.stages else self.shelf)

    @property
    def _compiled(self) -> _Compiled:
        return _compile(msgspec.json.encode(self.definition))


class _Compiled(NamedTuple):
    dataset: Dataset
    curation: Curation
    fingerprint: str
    base_fingerprint: str


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


@lru_cache(maxsize=64)
def _compile(encoded: bytes) -> _Compiled:
    recipe = msgspec.json.decode(encoded, type=Definition)
    dataset = dataset_of(recipe)
    curation = compile_curation(dataset, recipe)
    facts = [dataset.parser, dataset.file_format, dict(dataset.settings), dict(dataset.parsing)]
    base = digest([dataset.name, [_describe(column) for column in dataset.schema], *facts])
    return _Compiled(
        dataset, curation, digest([base, curation.identity]) if curation.changes_rows else base, base
    )


def _describe(column: pa.Field) -> list[object]:
    notes = {key.decode(): value.decode() for key, value in (column.metadata or {}).items()}
    return [column.name, str(column.type), column.nullable, notes]
