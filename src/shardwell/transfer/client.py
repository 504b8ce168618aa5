"""One HTTP request: the client, its time-outs, who gets which secret, and what each failure means."""

from __future__ import annotations

import logging
import math
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx

from shardwell.errors import DataError, MissingFile, UsageError
from shardwell.model.secrets import redact
from shardwell.transfer.retry import Silent, Throttled, TryAgain, Unreachable

_STALL_SECONDS = 20.0
_CONNECT_SECONDS = 5.0
_HUB = "huggingface.co"

_clients: dict[int, httpx.Client] = {}
_lock = threading.Lock()


@contextmanager
def request(method: str, url: str, headers: dict[str, str] | None = None) -> Iterator[httpx.Response]:
    stall, response = _stall_seconds(), None
    timeout = httpx.Timeout(stall, connect=_CONNECT_SECONDS, pool=None)
    try:
        with _shared_client().stream(method, url, headers=headers, timeout=timeout) as response:
            yield response
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        raise Unreachable(str(error) or "the connection timed out") from None
    except httpx.TimeoutException:
        raise (TryAgain if response else Silent)(f"nothing came for {stall:g} s") from None
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects, UnicodeError) as error:
        raise DataError(redact(f"{url} cannot be fetched: {error}")) from None
    except httpx.RequestError as error:
        raise TryAgain(f"the connection broke ({error})") from None


def check_status(response: httpx.Response, url: str) -> None:
    if response.is_success:
        return
    code = response.status_code
    status = f"HTTP {code} {httpx.codes.get_reason_phrase(code)}".strip()
    wait = _retry_after(response.headers)
    if code == 429 or (code == 503 and wait is not None):
        raise Throttled(status, wait)
    if code >= 500 or code in (408, 425):
        raise TryAgain(status)
    if code in (404, 410):
        raise MissingFile(f"{redact(url)} does not exist ({status}).")
    if code in (401, 403):
        hub = response.url.host == _HUB
        hint = "Accept the dataset's terms and set HF_TOKEN" if hub else "Check your access to it"
        raise DataError(f"{redact(url)} was refused ({status}). {hint}, or give a copy with --mirror.")
    raise DataError(f"{redact(url)} gave {status}.")


def new_client(transport: httpx.BaseTransport | None = None) -> httpx.Client:
    # These two log each URL, and each redirect's, as it is.
    for name in ("httpx", "httpcore.http11"):
        logging.getLogger(name).addFilter(_hide_secrets)
    try:
        return httpx.Client(
            # Dolma's host refuses Python's own User-Agent.
            headers={"User-Agent": "shardwell", "Accept-Encoding": "identity"},
            follow_redirects=True,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
            event_hooks={"request": [_authorize]},
            transport=transport,
        )
    except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
        raise UsageError(
            redact(f"HTTP cannot be set up: {error}. Check the *_PROXY and SSL_CERT_* variables.")
        ) from None


def _shared_client() -> httpx.Client:
    """One for each process: a forked child must not use its parent's sockets."""
    with _lock:
        if os.getpid() not in _clients:
            _clients[os.getpid()] = new_client()
        return _clients[os.getpid()]


def _authorize(request: httpx.Request) -> None:
    """Runs for every hop, and httpx drops the header on a redirect to another origin."""
    token = os.environ.get("HF_TOKEN", "").strip()
    if token and request.url.scheme == "https" and request.url.host == _HUB:
        # The error for an illegal header would quote it.
        if not re.fullmatch(r"[!-~]+", token):
            raise UsageError("HF_TOKEN holds a space or another character that no token has. Set it again.")
        request.headers["Authorization"] = f"Bearer {token}"


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    return True


def _stall_seconds() -> float:
    given = os.environ.get("SHARDWELL_STALL_SECONDS", "").strip()
    with suppress(ValueError):
        if 0 < (seconds := float(given or _STALL_SECONDS)) < math.inf:
            return min(seconds, 86_400)
    raise UsageError(f"SHARDWELL_STALL_SECONDS takes a number of seconds above 0, not {given!r}.")


def _retry_after(headers: httpx.Headers) -> float | None:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    until = _timestamp(value)
    # By the host's own clock where it shows it, since ours may differ.
    return None if until is None else max(0.0, until - (_timestamp(headers.get("date", "")) or time.time()))


def _timestamp(text: str) -> float | None:
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return None
