"""Who may use the node's port: whoever the cluster allows `nodes/proxy`."""

from __future__ import annotations

import asyncio

from aiohttp import web

from hushkube.api.kinds import SUBJECT_ACCESS_REVIEWS, TOKEN_REVIEWS
from hushkube.api.objects import Object
from hushkube.api.semantics.bootstrap_tokens import named_in
from hushkube.api.status import Forbidden, TooManyRequests, Unauthorized
from hushkube.node.settings import Uplink
from hushkube.node.transports.listener.neighbour import is_bare_api_server

MAX_UNDECIDED = 64
"""While so many callers are being checked, further ones get 429."""


class CallerAuth:
    """Authenticates and authorizes each request to the node's port, by asking the API server."""

    def __init__(self, node: str, uplink: Uplink) -> None:
        self._node = node
        self._uplink = uplink
        self._undecided = asyncio.Semaphore(MAX_UNDECIDED)
        self._reviews = asyncio.Semaphore(4)  # so that strangers cannot crowd out the node's own requests

    async def admit(self, request: web.BaseRequest) -> None:
        if self._undecided.locked():
            raise TooManyRequests("too many callers are waiting to be checked")
        async with self._undecided, self._reviews:
            user = _certified_user(request) or await self._token_user(request)
            if user is not None:
                await self._authorize(user, "get" if _only_reads(request) else "create")
            elif not await self._is_from_api_server(request):
                raise Unauthorized("Unauthorized")

    async def _token_user(self, request: web.BaseRequest) -> Object | None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip() or not token.isascii():
            return None
        status = (await self._uplink.client.create(TOKEN_REVIEWS, {"spec": {"token": token.strip()}}))["status"]
        if not status.get("authenticated"):
            raise Unauthorized("Unauthorized")
        user = {**status["user"]}
        return {"user": user.pop("username", ""), **user}

    async def _authorize(self, user: Object, verb: str) -> None:
        asked = {"verb": verb, "version": "v1", "resource": "nodes", "subresource": "proxy", "name": self._node}
        review = await self._uplink.client.create(
            SUBJECT_ACCESS_REVIEWS, {"spec": {**user, "resourceAttributes": asked}}
        )
        if not review["status"].get("allowed"):
            raise Forbidden(f"Forbidden (user={user['user']}, verb={verb}, resource=nodes, subresource=proxy)")

    async def _is_from_api_server(self, request: web.BaseRequest) -> bool:
        transport = request.transport
        if transport is None or "X-Forwarded-Uri" in request.headers:  # a proxied user
            return False
        ends = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        return await asyncio.to_thread(is_bare_api_server, self._uplink.current_server, *ends)


def _only_reads(request: web.BaseRequest) -> bool:
    """A WebSocket begins with a GET, and may run a command."""
    return request.method == "GET" and "Upgrade" not in request.headers


def _certified_user(request: web.BaseRequest) -> Object | None:
    certificate = request.transport.get_extra_info("peercert") if request.transport is not None else None
    name, groups = named_in(certificate)
    return {"user": name, "groups": [*groups, "system:authenticated"]} if name else None
