"""`hf:OWNER/REPO[/CONFIG]`, and the names that the store keeps it under. These must never change."""

from __future__ import annotations

import hashlib
import re

from shardwell.errors import UsageError
from shardwell.model.secrets import redact

_PART = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}"
_SPELLED = re.compile(rf"hf:({_PART})/({_PART})(?:/([^\x00-\x1f]*))?")
# No declaration's name has a +, and no repository's.
_STORED = re.compile(rf"hf\+({_PART})\+({_PART})")
_LINK = re.compile(rf"(?:hf://|(?:hf:)?https://(?:huggingface|hf)\.co/)(?:datasets/)?({_PART}/{_PART})")


def is_hub(text: str) -> bool:
    """Whether the text means the Hub, however it is spelled."""
    return text.startswith("hf:") or bool(_LINK.match(text))


def split_hub_name(text: str) -> tuple[str, str | None]:
    """The dataset's name and the config's, as the store has them."""
    found = _SPELLED.fullmatch(text)
    if found is None:
        example = link[1] if (link := _LINK.match(text)) else "HuggingFaceFW/fineweb/sample-10BT"
        raise UsageError(
            f"{redact(text)!r} is not the name of a dataset on the Hub. "
            f"Write hf:OWNER/REPO or hf:OWNER/REPO/CONFIG, as in hf:{example}."
        )
    return f"hf+{found[1]}+{found[2]}", stored_config(found[3]) if found[3] else None


def repository_of(name: str) -> str | None:
    """`OWNER/REPO`, if the store's name is that of a dataset on the Hub."""
    found = _STORED.fullmatch(name)
    return f"{found[1]}/{found[2]}" if found else None


def stored_config(config: str) -> str:
    """A card may call a config anything, such as "c#" or "Chinese (Simplified)"."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,199}", config):
        return config
    words = re.findall(r"[A-Za-z0-9]+", config[:100])
    return "-".join([*words, hashlib.sha256(config.encode(errors="replace")).hexdigest()[:6]])
