"""Calling a parser directly, without a sync around it."""

import json
from dataclasses import dataclass
from pathlib import Path

from shardwell.model.ledger import Ledger


@dataclass(frozen=True)
class LocalInput:
    file: Path

    @property
    def name(self):
        return self.file.name

    def exists(self):
        return self.file.exists()

    def open(self):
        return self.file.open("rb")

    def path(self):
        return self.file


def recording_ledger():
    """A ledger, and the list that its rejected lines are added to."""
    rejects = []
    return Ledger("shard", lambda line: rejects.append(json.loads(line))), rejects
