"""Asking the cluster for a node's certificate, at first and whenever it grows old."""

from __future__ import annotations

import asyncio
import base64
import logging
from pathlib import Path

from hushkube.api.kinds import CERTIFICATE_SIGNING_REQUESTS
from hushkube.api.objects import Object, dig, find_condition
from hushkube.api.semantics.bootstrap_tokens import NODE_PREFIX, NODE_SIGNER, NODES_GROUP
from hushkube.api.status import ApiError, Forbidden
from hushkube.base import certificates
from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.client.http import HttpClient
from hushkube.node.bootstrap.identity import Identity, save_identity

NOTICE_SECONDS = 5
APPROVAL_SECONDS = 900
LONGEST_SLEEP = 3600
"""Timers stand still while a machine is suspended, and the certificate's life does not."""

log = logging.getLogger(__name__)


async def new_certificate(client: HttpClient, node: str, env: Env, request_name: str = "") -> str:
    """A certificate and its key, which is made here and sent nowhere. Raises ApiError and TimeoutError."""
    key = certificates.new_key()
    pem = certificates.new_request(key, NODE_PREFIX + node, [NODES_GROUP])
    usages = ["digital signature", "client auth"]
    spec = {"request": base64.b64encode(pem).decode(), "signerName": NODE_SIGNER, "usages": usages}
    metadata = {"name": request_name} if request_name else {"generateName": "csr-"}
    made = await client.create(CERTIFICATE_SIGNING_REQUESTS, {"metadata": metadata, "spec": spec})
    name = made["metadata"]["name"]
    clock = env.clock.real
    advice = "the node's certificate is not yet approved and signed: see `kubectl describe csr %s`"
    notice = clock.call_later(NOTICE_SECONDS, lambda: log.warning(advice, name))
    try:
        async with clock.timeout(APPROVAL_SECONDS):
            return (await _issued(client, name) + key).decode()
    finally:
        notice.cancel()


async def _issued(client: HttpClient, name: str) -> bytes:
    changed = asyncio.Event()
    requests = await client.informer(CERTIFICATE_SIGNING_REQUESTS, fields=f"metadata.name={name}")
    try:
        requests.subscribe(lambda old, new: changed.set())
        while not (certificate := _certificate_in(requests.get("", name), name)):
            changed.clear()
            await changed.wait()
        return base64.b64decode(certificate)
    finally:
        client.release(requests)


def _certificate_in(request: Object | None, name: str) -> str | None:
    if request is None:
        raise Forbidden(f"the certificate request {name} was deleted")
    refusal = find_condition(request, "Denied") or find_condition(request, "Failed")
    if refusal:
        raise Forbidden(f"the certificate request {name} is {refusal['type']}: {refusal.get('message', '')}")
    certificate: str | None = dig(request, "status", "certificate")
    return certificate


async def keep_renewed(identity: Identity, folder: Path, client: HttpClient, env: Env) -> None:
    """Open connections are left as they are, so a renewal disturbs nothing."""
    clock = env.clock.real
    failures = 0
    while True:
        while (left := identity.renew_at - clock.now()) > 0:
            await clock.sleep(min(left, LONGEST_SLEEP))
        try:
            credentials = identity.credentials._replace(client_pem=await new_certificate(client, identity.name, env))
            tls = credentials.tls()
            save_identity(folder, credentials)
            identity = Identity.of(credentials)
            client.transport.tls = tls
            failures = 0
        except (ApiError, FatalError, OSError) as error:
            failures += 1
            log.warning("the node's certificate could not be renewed: %s", str(error) or "no answer in time")
        await clock.sleep(env.backoff(max(failures, 1), 5, LONGEST_SLEEP))
