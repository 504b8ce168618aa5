"""A revision as Markdown, for Prefect's UI."""

from __future__ import annotations

from shardwell.model.commit import Commit
from shardwell.model.text import markdown, plural
from shardwell.store.shelf import Shelf


def revision_markdown(shelf: Shelf, commit: Commit) -> str:
    return f"# {markdown(f'{shelf}@{commit.number}')}\n\n{plural(commit.rows.kept, 'row')}\n"
