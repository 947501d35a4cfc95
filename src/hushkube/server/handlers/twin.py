"""The other end of `hushkube import`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

from aiohttp import web

from hushkube.api.kinds import NODES
from hushkube.api.objects import annotations_of, dig, key_of
from hushkube.api.status import Conflict, Forbidden, MethodNotAllowed, Timeout, TooLarge
from hushkube.api.wellknown import DECLARED_NODE_ANNOTATION, MAX_IMPORT_BYTES
from hushkube.auth.identity import MASTERS, User
from hushkube.registry.registry import Registry
from hushkube.registry.twin.loading import load_twin
from hushkube.registry.twin.reading import Refused
from hushkube.server.http.answer import Response
from hushkube.server.http.bodies import BODY_SECONDS, MAX_BODY_BYTES
from hushkube.server.http.query import Query
from hushkube.server.http.responses import respond


async def answer(request: web.BaseRequest, user: User, registry: Registry) -> Response:
    if MASTERS not in user.groups:
        raise Forbidden(f"forbidden: an import passes no admission, so only {MASTERS} may make one", {})
    if request.method != "POST":
        raise MethodNotAllowed("an import can only be posted")
    if registry.store.is_shared:
        raise Conflict("a cluster on etcd takes no import, since its controllers may run on another server")
    query = Query(request.query)
    if not query.flag("besideRealNodes"):
        _refuse_real_nodes(registry)
    if query.flag("dryRun"):
        return respond(request, {})
    async with registry.importing:
        return respond(request, await load_twin(registry, _lines(request), skips_invalid=query.flag("skipInvalid")))


def _refuse_real_nodes(registry: Registry) -> None:
    for node in registry.store[NODES].within():
        info = dig(node, "status", "nodeInfo") or {}
        is_real = info.get("containerRuntimeVersion") and info.get("osImage") != "hollow"
        if is_real and DECLARED_NODE_ANNOTATION not in annotations_of(node):
            raise Conflict(
                f"the node {key_of(node)[1]} is a real one, and would pull and run the other cluster's images. Import "
                "into a cluster from `hushkube start NAME --runtime none`, or pass --beside-real-nodes"
            )


async def _lines(request: web.BaseRequest) -> AsyncIterator[bytes]:
    rest = b""
    number = 0
    while True:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                chunk = await request.content.readany()
        except TimeoutError:
            raise Timeout(f"Timeout: no more of the import arrived within {BODY_SECONDS:g} s") from None
        if max(request.content_length or 0, request.content.total_bytes) > MAX_IMPORT_BYTES:
            raise TooLarge(f"an import may have at most {MAX_IMPORT_BYTES} bytes")
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            number += 1
            yield line
        if len(rest) > MAX_BODY_BYTES:
            raise Refused.at(number + 1, f"an object may have at most {MAX_BODY_BYTES} bytes")
        if not chunk:
            break
    if rest:
        yield rest
