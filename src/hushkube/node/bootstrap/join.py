"""Joining a cluster with a bootstrap token, which is sent only to a server whose certificate is from the pinned CA."""

from __future__ import annotations

import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hushkube import __version__
from hushkube.api.kinds import CERTIFICATE_SIGNING_REQUESTS, CONFIG_MAPS
from hushkube.api.objects import parse_time
from hushkube.api.semantics.bootstrap_tokens import CLUSTER_INFO
from hushkube.api.status import AlreadyExists, ApiError, NotFound, TooManyRequests, Unauthorized, Unavailable
from hushkube.base import certificates
from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.client.credentials import Credentials
from hushkube.client.http import HttpClient, connect
from hushkube.client.kubeconfig import published_authorities
from hushkube.node.bootstrap.identity import Identity, load_identity, save_identity
from hushkube.node.bootstrap.requests import new_certificate

LOOK_SECONDS = 5
GIVE_UP_SECONDS = 10
HEAD_START_SECONDS = 6
"""For an earlier request of the same name to end in a Node."""
_AGENT = f"hushkube-node/{__version__}"

log = logging.getLogger(__name__)


class JoinSettings(NamedTuple):
    """What `hushkube join-token` prints. All of it may be missing once the node has joined."""

    servers: tuple[str, ...]
    token: str
    ca_hash: str


async def identity_for(name: str | None, default_name: str, folder: Path, settings: JoinSettings) -> Identity:
    """The credentials in the folder while they are good, and otherwise new ones."""
    env = Env()
    kept = load_identity(folder)
    if kept is not None:
        _check_same(kept, name, folder, settings)
        if kept.expires > env.clock.now():
            return kept._replace(credentials=kept.credentials.at(settings.servers))
        name = kept.name
        if not settings.token:
            raise FatalError(f"the node's certificate has expired: join again with `hushkube join-token --name {name}`")
    credentials = await _join(name or default_name, settings, env)
    save_identity(folder, credentials)
    return Identity.of(credentials)


def _check_same(kept: Identity, name: str | None, folder: Path, settings: JoinSettings) -> None:
    advice = "choose another --data-dir, or remove that folder"
    if name not in (None, kept.name):
        raise FatalError(f'{folder} holds the credentials of node "{kept.name}", not "{name}": {advice}')
    if settings.ca_hash and settings.ca_hash not in certificates.by_pin(kept.credentials.ca_pem):
        raise FatalError(f"{folder} holds credentials for another cluster than --ca-hash names: {advice}")


async def _join(name: str, settings: JoinSettings, env: Env) -> Credentials:
    """A cluster that is busy, or slow to approve, is waited for. One that cannot be reached is not."""
    failures = 0
    last_heard = env.clock.monotonic()
    while True:
        try:
            return await _ask(name, settings, env)
        except Unavailable as error:
            if env.clock.monotonic() - last_heard >= GIVE_UP_SECONDS:
                advice = "is the server running, and listening at that address (`hushkube up --bind`)?"
                raise FatalError(f"cannot join: {error.message}; {advice}") from None
        except (TooManyRequests, TimeoutError) as error:
            log.warning("cannot join yet, still trying: %s", str(error) or "no certificate came in time")
            last_heard = env.clock.monotonic()
        except Unauthorized:
            raise FatalError("the token is not valid, or has expired: get one with `hushkube join-token`") from None
        except ApiError as error:
            raise FatalError(f"cannot join: {error.message.split(' is forbidden: ')[-1]}") from None
        failures += 1
        await env.clock.sleep(env.backoff(failures, 0.5, 2))


async def _ask(name: str, settings: JoinSettings, env: Env) -> Credentials:
    """Of machines that ask for one name at once, one gets the request's name. The others then find its Node."""
    cluster = await _trusted(settings, env)
    request_name = f"join-{name}"
    async with connect(cluster._replace(token=settings.token), env, _AGENT) as client:
        await client.transport.fetch("GET", "/version")  # a read, unlike a write, finds a server that works
        try:
            pem = await new_certificate(client, name, env, request_name)
        except AlreadyExists:
            await _wait_for_rival(client, request_name, env)
            pem = await new_certificate(client, name, env)
        return cluster._replace(client_pem=pem)


async def _wait_for_rival(client: HttpClient, request_name: str, env: Env) -> None:
    with suppress(NotFound):
        rival = await client.get(CERTIFICATE_SIGNING_REQUESTS, "", request_name)
        age = env.clock.now() - parse_time(rival["metadata"]["creationTimestamp"])
        await env.clock.sleep(HEAD_START_SECONDS - min(max(age, 0), HEAD_START_SECONDS))


async def _trusted(settings: JoinSettings, env: Env) -> Credentials:
    """The pinned CA and the servers, of which the first is one that has answered."""
    refusals = []
    absences = []
    for server in settings.servers:
        try:
            ca_pem = (await _authorities_at(server, env)).get(settings.ca_hash)
            if ca_pem:
                return Credentials(server, ca_pem).at([*dict.fromkeys((server, *settings.servers))])
            refusals.append(f"the CA of {server} does not match --ca-hash")
        except TooManyRequests:
            raise
        except (Unavailable, TimeoutError) as error:
            absences.append(str(error) or f"{server} does not answer")
        except ApiError as error:
            refusals.append(f"{server} does not show its CA ({error.message})")
    if refusals:
        raise FatalError(f"{'; '.join(refusals + absences)}. The token was not sent")
    raise Unavailable("; ".join(absences))


async def _authorities_at(server: str, env: Env) -> dict[str, str]:
    async with connect(Credentials(server, verify=False), env, _AGENT) as client, env.clock.timeout(LOOK_SECONDS):
        return certificates.by_pin(published_authorities(await client.get(CONFIG_MAPS, *CLUSTER_INFO)))
