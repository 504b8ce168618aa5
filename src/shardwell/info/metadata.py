"""Facts about a dataset as a whole, which are saved and restored with its DatasetInfo."""

from __future__ import annotations

import abc
from typing import Any, Self

from shardwell.errors import StoreError
from shardwell.info.folder import Folder, Location, to_json

FILE = "metadata.json"


class Metadata(dict[str, Any], metaclass=abc.ABCMeta):
    """A dict that knows how to keep itself in a folder. Implement both methods, or use `MetadataDict`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # dict's own constructor skips the check that abstract classes get.
        if missing := sorted(cls.__abstractmethods__):
            raise TypeError(f"{cls.__name__} must implement {' and '.join(missing)}. Or use MetadataDict.")
        return super().__new__(cls)

    @abc.abstractmethod
    def save_metadata(self, data_dir: Location) -> None: ...

    @abc.abstractmethod
    def load_metadata(self, data_dir: Location) -> None: ...


class MetadataDict(Metadata):
    """Metadata that is kept as `metadata.json`."""

    def save_metadata(self, data_dir: Location) -> None:
        Folder(data_dir).write({FILE: to_json(dict(self))})

    def load_metadata(self, data_dir: Location) -> None:
        """Replaces all entries. A folder without the file leaves them as they are."""
        folder = Folder(data_dir)
        stored = folder.read_json(FILE)
        if stored is None:
            return
        if not isinstance(stored, dict):
            raise StoreError(f"{folder}/{FILE} does not hold a JSON object.")
        self.clear()
        self.update(stored)
