"""The DatasetInfo of a revision, from files that are checked against its commit."""

from __future__ import annotations

from shardwell.info.dataset_info import DatasetInfo
from shardwell.info.folder import Folder
from shardwell.model.commit import Commit
from shardwell.model.dataset import About
from shardwell.store.shelf import Shelf


class _RevisionFolder(Folder):
    def __init__(self, shelf: Shelf, commit: Commit) -> None:
        super().__init__(shelf.files.url(commit.directory))
        self._shelf, self._commit = shelf, commit

    def names(self) -> list[str]:
        return list(self._commit.documents)

    def read(self, name: str) -> bytes | None:
        return self._shelf.document(self._commit, name) if name in self._commit.documents else None


def published_info(shelf: Shelf, commit: Commit) -> DatasetInfo:
    return DatasetInfo._from_folder(_RevisionFolder(shelf, commit))


def about_of(info: DatasetInfo) -> About:
    """As the revision records it. The dataset's code may have changed since, or not be installed."""
    return About(
        version=info.version,
        description=info.description,
        config_description=info.config_description,
        homepage=info.homepage,
        citation=info.citation,
        license=info.redistribution_info.license,
        supervised_keys=info.supervised_keys,
    )
