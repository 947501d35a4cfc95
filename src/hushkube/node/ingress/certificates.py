"""The certificate for each TLS handshake: from a Secret, or else one of the Ingress's own making."""

from __future__ import annotations

import base64
import ssl
from functools import cached_property

from hushkube.api.objects import Key, Object
from hushkube.base.clock import Clock
from hushkube.client.credentials import load_own_certificate
from hushkube.client.informer import Informer
from hushkube.node.ingress.routes import Routes

_PARTS = ("tls.crt", "tls.key")


class UnusableSecret(Exception):
    """A Secret gives no certificate. The text says why."""


class Certificates:
    """Picks a certificate by the name that a client asks for. A Secret is read again once it has changed."""

    def __init__(self, routes: Routes, secrets: Informer[Object], clock: Clock) -> None:
        self._routes = routes
        self._secrets = secrets
        self._clock = clock
        self._loaded: dict[Key, ssl.SSLContext | str] = {}  # or why it is unusable
        self.listening = _new_context()
        """For the listener. It has no certificate of its own."""
        self.listening.sni_callback = self._choose

    def forget(self, secret: Key) -> None:
        self._loaded.pop(secret, None)

    def of(self, key: Key) -> ssl.SSLContext:
        """Raises UnusableSecret."""
        secret = self._secrets.get(*key)
        if secret is None:
            raise UnusableSecret("it does not exist")
        if key not in self._loaded:
            self._loaded[key] = _load(secret)
        loaded = self._loaded[key]
        if isinstance(loaded, str):
            raise UnusableSecret(loaded)
        return loaded

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, host: str | None, listening: object) -> None:
        for secret in self._routes.secrets_for(host or ""):
            try:
                connection.context = self.of(secret)
            except UnusableSecret:
                continue
            return
        connection.context = self._fallback

    @cached_property
    def _fallback(self) -> ssl.SSLContext:
        from hushkube.base import certificates

        now = self._clock.now()
        key = certificates.new_key()
        signer = certificates.new_key()
        authority = (certificates.new_authority(signer, now), signer)
        name = "hushkube Ingress default certificate"
        issued = certificates.issue(authority, key, name, now=now, days=certificates.CA_DAYS, hosts=["ingress.invalid"])
        context = _new_context()
        load_own_certificate(context, (issued + key).decode())
        return context


def _new_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    return context


def _load(secret: Object) -> ssl.SSLContext | str:
    data = secret.get("data") or {}
    if not all(map(data.get, _PARTS)):
        return f"it needs both {' and '.join(_PARTS)}"
    context = _new_context()
    try:
        load_own_certificate(context, "\n".join(base64.b64decode(data[part]).decode("utf-8-sig") for part in _PARTS))
    except (OSError, ValueError):
        return "it must hold a certificate and the key that belongs to it, both in PEM"
    return context
