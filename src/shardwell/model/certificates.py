"""A certificate that is not trusted, as any HTTP library reports it."""

from __future__ import annotations

import re

_UNTRUSTED = re.compile(r"CERTIFICATE_VERIFY_FAILED\] (.*?)\.?(?: \(_ssl|$)")


def untrusted(host: str, error: BaseException | None) -> str | None:
    """The message for it, if that is what led to the error. Trying again cannot help."""
    while error:
        if found := _UNTRUSTED.search(str(error)):
            return (
                f"{host} is not trusted: {found[1]}. If a private CA signs for it, or for a proxy on the "
                "way, set SSL_CERT_FILE to a file that has the CA's certificate."
            )
        error = error.__cause__
    return None
