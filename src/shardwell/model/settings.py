"""Places, from arguments and the environment."""

from __future__ import annotations

import os
from urllib.parse import unquote


def is_http(url: str) -> bool:
    return url[:8].lower().startswith(("http://", "https://"))


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def absolute(location: str) -> str:
    """A URL as it is, or a path that means the same in any working directory. No slash at the end."""
    if location.startswith("file://"):
        location = unquote(location.removeprefix("file://").removeprefix("localhost"))
    return location.rstrip("/") if "://" in location else os.path.abspath(os.path.expanduser(location))


def data_folder() -> str:
    import platformdirs

    return platformdirs.user_data_dir("shardwell")


def store_location(given: str | os.PathLike[str] | None = None) -> str:
    chosen = os.fspath(given or "") or os.environ.get("SHARDWELL_STORE")
    return absolute(chosen or os.path.join(data_folder(), "store"))
