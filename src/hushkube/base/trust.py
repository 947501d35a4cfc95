"""Which servers' certificates a TLS client accepts: the same ones as a Go program with that CA bundle."""

from __future__ import annotations

import re
import ssl
from collections.abc import Awaitable, Callable, Iterator
from itertools import zip_longest
from typing import TypeVar

T = TypeVar("T")

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_CIPHERS = "@SECLEVEL=1:ECDH+AESGCM:ECDH+CHACHA20:ECDH+AES:!aNULL"  # Go accepts an RSA key of 1,024 bits


def certificates_in(bundle: bytes) -> str:
    """The certificates of a PEM file, without comments, keys or anything else. Raises ValueError if it has none."""
    found = "".join(f"{block.decode()}\n" for block in _CERTIFICATE.findall(bundle))
    if not found:
        raise ValueError("it has no certificate in PEM form")
    return found.replace("\r", "")


def client_context(authorities: str = "") -> ssl.SSLContext:
    """It trusts each certificate in `authorities`, whether a root or not; without any, the system's CAs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    context.set_ciphers(_CIPHERS)
    if authorities:
        context.load_verify_locations(cadata=authorities)
    else:
        context.load_default_certs()
    return context


class Trust:
    """The TLS contexts for one CA bundle, of which there is nearly always one.

    Go tries every CA that has the issuer's name, and OpenSSL only the first. So CAs that share a name are put in
    separate contexts, which are tried in turn.
    """

    def __init__(self, bundle: bytes | None) -> None:
        """None means the system's CAs. Raises ValueError or ssl.SSLError."""
        parts = [""] if bundle is None else _without_namesakes(certificates_in(bundle))
        self.contexts = [client_context(part) for part in parts]
        """The one to try first comes first."""

    async def connect(self, attempt: Callable[[ssl.SSLContext], Awaitable[T]]) -> T:
        """Try with each context, until the server's certificate is trusted. Nothing is sent before that."""
        *others, last = self.contexts
        for context in others:
            try:
                return await attempt(context)
            except ssl.SSLCertVerificationError:
                self.contexts = [*(other for other in self.contexts if other is not context), context]
        return await attempt(last)


def _without_namesakes(authorities: str) -> Iterator[str]:
    blocks = _CERTIFICATE.findall(authorities.encode())
    if len(blocks) == 1:
        yield authorities
        return
    from hushkube.base.certificates import subject_of

    by_subject: dict[bytes, list[str]] = {}
    for block in dict.fromkeys(blocks):
        by_subject.setdefault(subject_of(block), []).append(block.decode())
    for row in zip_longest(*by_subject.values()):
        yield "\n".join(filter(None, row))
