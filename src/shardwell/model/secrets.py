"""Keeping the credentials in a URL out of logs, receipts and artifacts."""

from __future__ import annotations

import re

_USER = re.compile(r"(?<=://)[^/\s]*@")
_PARAMETER = re.compile(
    r"([?&][\w.-]*(?:token|sig|key|secret|credential|auth|pass|pwd|policy|jwt|code)[\w.-]*=)[^&#\s'\"]+",
    re.IGNORECASE,
)
HIDDEN = "***"


def redact(text: str) -> str:
    """The text, with any URL's user and password removed and its secret parameters hidden."""
    return _PARAMETER.sub(rf"\1{HIDDEN}", _USER.sub("", text))
