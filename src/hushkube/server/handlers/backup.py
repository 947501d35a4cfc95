"""The whole cluster as of one revision, for `hushkube backup`."""

from __future__ import annotations

from collections.abc import Mapping

from aiohttp import web

from hushkube.api.status import Forbidden, MethodNotAllowed
from hushkube.auth.identity import MASTERS, User
from hushkube.server.flowcontrol import LONG_LISTS, FlowControl
from hushkube.server.http.responses import batched, headers_of
from hushkube.store.backup import lines_of
from hushkube.store.cache import Store


async def answer(
    request: web.BaseRequest, user: User, store: Store, keys: Mapping[str, bytes], flow_control: FlowControl
) -> web.StreamResponse:
    if MASTERS not in user.groups:
        raise Forbidden(f"forbidden: a backup holds the cluster's keys, so only {MASTERS} may take one", {})
    if request.method != "GET":
        raise MethodNotAllowed("a backup can only be read")
    with flow_control.seat(user, LONG_LISTS):
        await store.catch_up()
        lines = lines_of(store.revision, keys, store.everything())
        response = web.StreamResponse(headers=headers_of("application/jsonl", ()))
        await response.prepare(request)
        for batch in batched(lines):
            await response.write(b"".join(batch))
            await flow_control.piece(user)
    return response
