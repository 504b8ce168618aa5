"""Scratch folders that belong to one process at a time. The kernel frees a dead process's claim."""

from __future__ import annotations

import fcntl
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

_LOCK = ".lock"


@dataclass(frozen=True)
class Claim:
    folder: Path
    descriptor: int

    def release(self, *, keep: bool = False) -> None:
        if not keep:
            shutil.rmtree(self.folder, ignore_errors=True)
        os.close(self.descriptor)


def claim(folder: Path) -> Claim | None:
    """Create or take over a folder. None when somebody else has it, or is removing it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(descriptor).st_ino == os.stat(folder / _LOCK).st_ino:
            return Claim(folder, descriptor)
    except (BlockingIOError, FileNotFoundError):
        pass
    os.close(descriptor)
    return None


def claim_new(parent: Path) -> Claim:
    for _ in range(100):
        # A sweep can take a new folder in the instant before it is locked.
        if found := claim(parent / os.urandom(8).hex()):
            return found
    raise OSError(f"no folder can be made in {parent}")


def sweep(parent: Path) -> None:
    """Remove the folders that dead processes left."""
    for folder in parent.glob("*/"):
        if abandoned := claim(folder):
            abandoned.release()
