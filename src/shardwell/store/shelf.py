"""One config's folder in the store: its commits, and the small files that follow them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TypeVar

import msgspec
from msgspec import Struct

from shardwell.errors import StoreError
from shardwell.model.commit import FORMAT, Commit, DataFile, Tracking
from shardwell.model.result import Failure
from shardwell.store.files import Files

T = TypeVar("T")

WORK = "_work"
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,199}")
"""What the name of a dataset or a config looks like."""

_MARK = ".shardwell"
_NUMBERED = re.compile(r"(\d{8})\.json")


class State(Struct, frozen=True, kw_only=True):
    """`state.json`. Losing it costs only rechecks."""

    audit_cursor: int = 0
    hash_cursor: int = 0
    last_good_check: str | None = None
    last_error: str | None = None
    failures: tuple[Failure, ...] = ()
    unlisted: int = 0
    damaged: tuple[str, ...] = ()
    """Files that `verify` found damaged, which the next sync checks whatever the rotation."""


class _Format(Struct):
    format: int


@dataclass(frozen=True)
class Shelf:
    store: str
    name: str
    config: str

    def __str__(self) -> str:
        return f"{self.name}/{self.config}"

    @property
    def files(self) -> Files:
        return Files(f"{self.store}/{self.name}/{self.config}")

    @property
    def work(self) -> Shelf:
        """The intermediates that all configs of this dataset share. It has no commits."""
        return Shelf(self.store, self.name, WORK)

    def numbers(self, folder: str = "commits") -> list[int]:
        return [int(found[1]) for name in self.files.names(folder) if (found := _NUMBERED.fullmatch(name))]

    def is_ours(self) -> bool:
        """Whether a sync has worked in this folder, even one that published nothing."""
        return bool(self.numbers()) or self.files.size(_MARK) is not None

    def mark(self) -> None:
        if self.files.size(_MARK) is None:
            self.files.write(_MARK, b"", durable=False)

    def commit(self, number: int) -> Commit:
        path = _numbered("commits", number)
        data = self.files.read(path)
        version = self._decode(path, data, _Format).format
        if version > FORMAT:
            raise StoreError(
                f"{self}@{number} has store format {version}, and this Shardwell reads up to {FORMAT}. "
                "Upgrade Shardwell."
            )
        return self._decode(path, data, Commit)

    def latest(self) -> Commit | None:
        numbers = self.numbers()
        return self.commit(numbers[-1]) if numbers else None

    def publish(self, commit: Commit) -> bool:
        """The one commit point. False when another run took this number first."""
        return self.files.create(_numbered("commits", commit.number), _pretty(commit))

    def document(self, commit: Commit, name: str) -> bytes:
        """A file of a revision's folder."""
        try:
            return self.files.read(f"{commit.directory}/{name}")
        except FileNotFoundError:
            raise StoreError(
                f"{self}@{commit.number} has no {name}: `shardwell gc` has freed that revision, or the file "
                f"was deleted. `shardwell log {self}` lists the revisions, and `shardwell refresh {self}` "
                "repairs the newest."
            ) from None

    def holds(self, commit: Commit) -> bool:
        """False once `gc` has freed the revision."""
        return self.files.size(f"{commit.directory}/files.json") is not None

    def data_files(self, commit: Commit) -> list[DataFile]:
        return self._decode(
            f"{commit.directory}/files.json", self.document(commit, "files.json"), list[DataFile]
        )

    def pinned(self) -> list[int]:
        return self.numbers("pins")

    def pin(self, number: int) -> None:
        self.files.write(_numbered("pins", number), _pretty({"number": number}))

    def unpin(self, number: int) -> None:
        self.files.delete([_numbered("pins", number)])

    def tracking(self, latest: Commit) -> Tracking:
        """A sync that publishes nothing may still change the mirror or the selection, hence its own file."""
        saved = self._optional("tracking.json", Tracking)
        return (
            saved if saved and saved.synced_revision >= latest.tracking.synced_revision else latest.tracking
        )

    def save_tracking(self, tracking: Tracking) -> None:
        if tracking != self._optional("tracking.json", Tracking):
            self.files.write("tracking.json", _pretty(tracking))

    def on_hold(self, latest: Commit) -> bool:
        return latest.rollback_of is not None and self.tracking(latest).synced_revision < latest.number

    def state(self) -> State:
        return self._optional("state.json", State) or State()

    def save_state(self, state: State) -> None:
        self.files.write("state.json", _pretty(state), durable=False)

    def _optional(self, path: str, type: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self.files.read(path), type=type)
        except (FileNotFoundError, ValueError):
            return None

    def _decode(self, path: str, data: bytes, type: type[T]) -> T:
        try:
            return msgspec.json.decode(data, type=type)
        except ValueError as error:
            raise StoreError(
                f"{self.files.url(path)} is damaged ({error}). Restore it from a copy."
            ) from None


def configs_of(store: str, name: str) -> list[Shelf]:
    """Every config that has a folder, published or not."""
    found = Files(store).names(name)
    return [Shelf(store, name, config) for config in found if config != WORK and NAME.fullmatch(config)]


def dataset_names(store: str) -> list[str]:
    return [name for name in Files(store).names() if NAME.fullmatch(name)]


def published(store: str) -> list[Shelf]:
    return [shelf for name in dataset_names(store) for shelf in configs_of(store, name) if shelf.numbers()]


def _numbered(folder: str, number: int) -> str:
    return f"{folder}/{number:08}.json"


def _pretty(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
