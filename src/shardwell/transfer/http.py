"""HTTP: one try at a download or a probe. `retry.persist` repeats them."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache

import httpx

from shardwell.errors import DataError, MissingFile
from shardwell.model.receipt import Validators
from shardwell.model.secrets import redact
from shardwell.transfer.retry import Throttled, TryAgain, Unreachable
from shardwell.transfer.spool import Body, Spool

STALL_SECONDS = 20.0
_RANGE = re.compile(r"bytes[ =]?(\d+)-(\d+)/(\d+|\*)")


def probe(url: str) -> Validators:
    with _request("HEAD", url) as response:
        response.read()
        if response.is_success:
            return _body(response).validators
        if response.status_code in (429, 503):
            _refuse(response, url)
    # Many hosts, and all signed URLs, answer HEAD with an error whether or not the file is there.
    with _request("GET", url, {"Range": "bytes=0-0"}) as response:
        if response.status_code == 416:
            return Validators(length=0)
        _refuse(response, url)
        return _body(response).validators


def first_bytes(url: str, limit: int) -> bytes:
    with _request("GET", url) as response:
        _refuse(response, url)
        data = bytearray()
        for chunk in response.iter_raw():
            data += chunk
            if len(data) >= limit:
                break
        return bytes(data[:limit])


def download(url: str, spool: Spool) -> None:
    """Complete the spool, from where it stands if the host can vouch that it is the same body."""
    validator = _if_range(spool.body.validators)
    if spool.size and validator and _resume(url, spool, validator):
        return
    spool.start_over()
    with _request("GET", url) as response:
        _refuse(response, url)
        if _start_of(response):
            raise TryAgain("the host sent a part of the file when asked for all of it")
        spool.start_over(_body(response))
        _receive(response, spool)
        ends_by_closing = not {"content-length", "transfer-encoding"} & set(response.headers)
    if ends_by_closing and not spool.body.encoding and (probe(url).length or 0) > spool.size:
        raise TryAgain(f"the body stopped after {spool.size:,} bytes")


def _resume(url: str, spool: Spool, validator: str) -> bool:
    """False when the answer cannot be joined to what we have."""
    with _request("GET", url, {"Range": f"bytes={spool.size}-", "If-Range": validator}) as response:
        if response.status_code in (412, 416):
            return False
        _refuse(response, url)
        body, known, start = _body(response), spool.body, _start_of(response)
        if start is None:
            # Some hosts send the slice with a 200, so only the full length shows that this is all of it.
            if response.status_code != 200 or known.validators.length is None:
                return False
            if body.validators.length != known.validators.length:
                return False
            spool.start_over(body)
            start = 0
        elif (
            start > spool.size
            or body.encoding != known.encoding
            or body.validators.contradicts(known.validators)
        ):
            return False
        elif known.validators.length is None:
            spool.body = Body(
                Validators(body.validators.length, known.validators.etag, known.validators.modified),
                known.encoding,
            )
        _receive(response, spool, skip=spool.size - start)
    return True


def _receive(response: httpx.Response, spool: Spool, skip: int = 0) -> None:
    for chunk in response.iter_raw():
        if len(chunk) > skip:
            spool.append(chunk[skip:])
        skip = max(0, skip - len(chunk))
    length = spool.body.validators.length
    if length is not None and spool.size != length:
        fault = f"the body has {spool.size:,} of {length:,} bytes"
        if spool.size > length:
            spool.start_over()
        raise TryAgain(fault)


def _if_range(validators: Validators) -> str | None:
    strong = validators.etag and not validators.etag.startswith("W/")
    return validators.etag if strong else validators.modified


def _start_of(response: httpx.Response) -> int | None:
    found = _RANGE.match(response.headers.get("content-range", ""))
    return int(found[1]) if found else None


def _body(response: httpx.Response) -> Body:
    headers = response.headers
    part = _RANGE.match(headers.get("content-range", ""))
    length = part[3] if part else headers.get("content-length", "")
    encoding = headers.get("content-encoding", "").strip().lower().removeprefix("x-")
    validators = Validators(
        int(length) if length.isdigit() else None, headers.get("etag"), headers.get("last-modified")
    )
    return Body(validators, "" if encoding in ("identity", "none", "utf-8") else encoding)


def _refuse(response: httpx.Response, url: str) -> None:
    if response.is_success:
        return
    code = response.status_code
    status = f"HTTP {code} {httpx.codes.get_reason_phrase(code)}".strip()
    wait = _retry_after(response.headers.get("retry-after", ""))
    if code == 429 or (code == 503 and wait is not None):
        raise Throttled(status, wait)
    if code >= 500 or code in (408, 425):
        raise TryAgain(status)
    if code in (404, 410):
        raise MissingFile(f"{redact(url)} does not exist ({status}).")
    if code in (401, 403):
        hub = response.url.host == "huggingface.co"
        hint = "Accept the dataset's terms and set HF_TOKEN" if hub else "Check your access to it"
        raise DataError(f"{redact(url)} was refused ({status}). {hint}, or give a copy with --mirror.")
    raise DataError(f"{redact(url)} gave {status}.")


def _retry_after(value: str) -> float | None:
    if re.fullmatch(r"\d+(\.\d+)?", value.strip()):
        return float(value)
    with suppress(ValueError):
        date = parsedate_to_datetime(value)
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    return None


@contextmanager
def _request(method: str, url: str, headers: dict[str, str] | None = None) -> Iterator[httpx.Response]:
    timeout = httpx.Timeout(STALL_SECONDS, connect=5.0, pool=None)
    try:
        with _client(os.getpid()).stream(method, url, headers=headers, timeout=timeout) as response:
            yield response
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        raise Unreachable(str(error) or "the connection timed out") from None
    except httpx.TimeoutException:
        raise TryAgain(f"nothing came for {STALL_SECONDS:g} s") from None
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects) as error:
        raise DataError(redact(f"{url} cannot be fetched: {error}")) from None
    except httpx.RequestError as error:
        raise TryAgain(f"the connection broke ({error})") from None


def authorize(request: httpx.Request) -> None:
    """Runs for every hop, and httpx drops the header on a redirect to another host."""
    token = os.environ.get("HF_TOKEN", "").strip()
    if token and request.url.scheme == "https" and request.url.host == "huggingface.co":
        request.headers["Authorization"] = f"Bearer {token}"


@lru_cache
def _client(pid: int) -> httpx.Client:
    return httpx.Client(
        # Dolma's host refuses Python's own User-Agent.
        headers={"User-Agent": "shardwell", "Accept-Encoding": "identity"},
        follow_redirects=True,
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
        event_hooks={"request": [authorize]},
    )
