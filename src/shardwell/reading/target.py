"""An export's folder. It is filled out of sight, so a killed export never passes for a whole one."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from shardwell.errors import UsageError
from shardwell.store import disk
from shardwell.transfer.claim import claim

RECORD = ".shardwell-export.json"
"""What the folder is an export of, and the size of each file. Only with it is a full folder ours."""

_DRAFT = ".shardwell-draft-"
_CLAIM = ".shardwell-claim"
_CLUTTER = {"lost+found", ".DS_Store", _CLAIM}


def fill(target: Path, identity: str, write: Callable[[Path], None]) -> bool:
    """Have `write` fill a draft folder, then move its content up. False when that was done before.

    The draft is inside the target, which may be a mount point. After a kill, `write` gets it back as it was.
    """
    if target.exists() and not target.is_dir():
        raise UsageError(f"{target} is a file. Export to a new or empty folder.")
    target.mkdir(parents=True, exist_ok=True)
    draft = target / f"{_DRAFT}{identity}"
    with _alone(target):
        sizes = _recorded(target, identity)
        fresh = sizes is None
        if sizes is None:
            _clear(target, draft)
            draft.mkdir(exist_ok=True)
            write(draft)
            sizes = _record(draft, identity)
            _move(draft / RECORD, target)
        if unfinished := draft.exists():
            # Folders first, so that the card is never there without its data.
            for entry in sorted(draft.iterdir(), key=lambda entry: (entry.is_file(), entry.name)):
                _move(entry, target)
            draft.rmdir()
        for name, size in sizes.items():
            if not (target / name).is_file() or (target / name).stat().st_size != size:
                raise UsageError(
                    f"{target} holds this export, but {name} has been changed or removed since. "
                    "Export to a new or empty folder."
                )
    return fresh or unfinished


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary path to write to. The file gets its name only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.part")
    temporary.unlink(missing_ok=True)
    try:
        yield temporary
        disk.flush(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _alone(target: Path) -> Iterator[None]:
    with ExitStack() as stack:
        # A finished export may be read-only, and then nobody writes to it.
        if os.access(target, os.W_OK):
            if (held := claim(target / _CLAIM)) is None:
                raise UsageError(f"Another export is writing to {target}. Wait for it to end.")
            stack.callback(held.release)
        yield


def _clear(target: Path, draft: Path) -> None:
    """Refuse a folder with anything of the user's. Drafts of other exports are ours to delete."""
    names = sorted(set(os.listdir(target)) - _CLUTTER)
    if RECORD in names:
        raise UsageError(f"{target} holds another export. Delete it first, or export to a new folder.")
    if foreign := [name for name in names if not name.startswith(_DRAFT)]:
        raise UsageError(f"{target} is not empty: it holds {foreign[0]}. Export to a new or empty folder.")
    for name in set(names) - {draft.name}:
        shutil.rmtree(target / name)


def _move(entry: Path, target: Path) -> None:
    if os.path.lexists(target / entry.name):
        raise UsageError(f"{target / entry.name} is in the way. Move it, then run the export again.")
    entry.rename(target / entry.name)


def _record(draft: Path, identity: str) -> dict[str, int]:
    files = sorted(path for path in draft.rglob("*") if path.is_file() and not path.name.startswith("."))
    sizes = {path.relative_to(draft).as_posix(): path.stat().st_size for path in files}
    with whole_file(draft / RECORD) as temporary:
        temporary.write_text(json.dumps({"export": identity, "sizes": sizes}))
    return sizes


def _recorded(target: Path, identity: str) -> dict[str, int] | None:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        record = json.loads((target / RECORD).read_bytes())
        if record["export"] == identity:
            return dict(record["sizes"])
    return None
