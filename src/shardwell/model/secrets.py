"""Keeping the credentials in a URL out of logs, receipts and artifacts."""

from __future__ import annotations

import re

HIDDEN = "***"
TOKEN = re.compile(r"[!-~]+")
"""What a header can hold."""
NAMED = re.compile(r"\$\{(?:prefect:(?P<block>[a-z0-9-]+)|(?P<variable>[A-Za-z_][A-Za-z0-9_]*))\}")
"""Stands in a URL for a secret that is kept elsewhere."""

_USER = re.compile(r"(?<=://)[^/\s]*@")
# In these, a lone word before the @ is a container, a bucket or a repository.
_PLACE = re.compile(r"\b(?:abfss?|az|wasbs?|oci|hf)://[^/\s:@]+@$", re.IGNORECASE)
_NAMED_USER = re.compile(rf"(?:[^:]*:)?{NAMED.pattern}:?@")
_PARAMETER = re.compile(
    r"([?&][\w.-]*(?:token|sig|key|secret|credential|auth|pass|pwd|policy|jwt|code)[\w.-]*=)([^&#\s'\"]+)",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    """The text, with any URL's user and password removed and its secret parameters hidden.

    A URL comes out the same whether it holds its secrets or names them, so this also says which file it is.
    """
    return _PARAMETER.sub(rf"\1{HIDDEN}", _USER.sub(lambda user: user[0] if _is_place(user) else "", text))


def recordable(text: str) -> str:
    """As `redact`, but a secret that is only named stays, so that a later run can look it up."""
    text = _USER.sub(lambda user: user[0] if _is_place(user) or _NAMED_USER.fullmatch(user[0]) else "", text)
    return _PARAMETER.sub(lambda part: part[0] if NAMED.fullmatch(part[2]) else part[1] + HIDDEN, text)


def without_token(cause: str) -> str:
    """An HTTP library's error for an illegal header quotes the header."""
    return "the token is malformed" if "Bearer" in cause else cause


def _is_place(user: re.Match[str]) -> bool:
    return bool(_PLACE.search(user.string, max(0, user.start() - len("abfss://")), user.end()))
