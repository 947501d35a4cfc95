"""Answering a registry's challenge with a login: as it is, or by trading it for a token."""

from __future__ import annotations

import base64

import msgspec
from yarl import URL

from hushkube.base.clock import Clock
from hushkube.node.images.answers import Challenge, Refusal, body_of, error_of
from hushkube.node.images.credentials import Credentials
from hushkube.node.images.documents import decode
from hushkube.node.images.errors import ImageError
from hushkube.node.images.registries import host_of
from hushkube.node.images.transport import Transport

ANONYMOUS = Credentials()

_MAX_TOKEN_BYTES = 256 << 10


class _Token(msgspec.Struct):
    token: str | None = None
    access_token: str | None = None


async def authorization_for(
    transport: Transport, registry: URL, path: str, challenge: Challenge, login: Credentials, clock: Clock
) -> dict[str, str]:
    """The header to send with requests about the repository `path`. Raises ImageError."""
    if challenge.scheme == "basic":
        return _basic(login)
    if not challenge.parameters.get("realm"):
        raise ImageError(f"{host_of(registry)} asks for a token, but does not say where to get it")
    realm = transport.named_by(registry, challenge.parameters["realm"])
    scopes = challenge.parameters.get("scope", "").split() or [f"repository:{path}:pull"]
    service = {"service": challenge.parameters["service"]} if "service" in challenge.parameters else {}
    if login.identity_token:
        grant = {"grant_type": "refresh_token", "refresh_token": login.identity_token, "client_id": "hushkube"}
        response = await transport.request("POST", realm, {}, {**grant, **service, "scope": " ".join(scopes)})
    else:
        query = [*service.items(), *(("scope", scope) for scope in scopes)]
        response = await transport.request("GET", realm.extend_query(query), _basic(login))
    if response.status != 200:
        error = await error_of(response, clock.now())
        if response.status == 400:  # how OAuth refuses a login that has run out, so the next one is tried
            raise Refusal(str(error))
        raise error
    with transport.reporting_failures(realm):
        given = decode(await body_of(response, _MAX_TOKEN_BYTES), _Token, f"the token from {host_of(realm)}")
    token = given.token or given.access_token
    if not token:
        raise ImageError(f"{host_of(realm)} gave no token")
    return {"Authorization": f"Bearer {token}"}


def _basic(login: Credentials) -> dict[str, str]:
    if not (login.username or login.password):
        return {}
    pair = f"{login.username}:{login.password}".encode(errors="replace")
    return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
