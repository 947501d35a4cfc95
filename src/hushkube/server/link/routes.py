"""The link's URLs. Each attach and each item of a report is authorized by itself."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from aiohttp import web

from hushkube.api.kinds import SECRETS
from hushkube.api.status import BadRequest, Forbidden, MethodNotAllowed, NotFound, Unauthorized, Unavailable
from hushkube.auth.identity import AUTHENTICATED, MASTERS, Access, User
from hushkube.link import messages as m
from hushkube.link.codec import decode_report, decode_up
from hushkube.link.sockets import LinkSocket, StreamSocket
from hushkube.registry.catalog import no_such_resource
from hushkube.server.http.answer import Response
from hushkube.server.http.api_request import ApiRequest
from hushkube.server.http.bodies import read_body
from hushkube.server.http.responses import respond
from hushkube.server.link.hub import Hub
from hushkube.server.peers.relay import RELAY_PATH, serve_relay


async def answer(hub: Hub, request: ApiRequest, user: User) -> Response:
    if AUTHENTICATED not in user.groups:
        raise Unauthorized("Unauthorized")
    if request.path == m.REPORT_PATH:
        return await _report(hub, request, user)
    if request.path == RELAY_PATH:
        return await _relay(hub, request, user)
    folder, _, stream_id = request.path.rpartition("/")
    if request.path == m.LINK_PATH:
        if user.node is None:  # frames are large and do not queue, so only one who might attach a node gets a link
            hub.registry.authorizer.require(user, Access.to("watch", SECRETS))
        if not hub.is_open:
            raise Unavailable("this server takes no links until it has renewed its Lease")
        socket = await _upgrade(request)
        await hub.serve(LinkSocket[m.Up](socket, decode_up, m.Pong()), user)
    elif folder == m.STREAM_PATH:
        if not hub.expects(stream_id, user):
            raise NotFound("no such stream has been asked of this user")
        socket = await _upgrade(request)
        with suppress(NotFound):  # whoever asked has left meanwhile
            await hub.serve_stream(stream_id, StreamSocket(socket), user)
    else:
        raise no_such_resource()
    with suppress(TimeoutError):
        async with asyncio.timeout(0):  # the agent may be frozen, so its goodbye is not waited for
            await socket.close()
    return socket


async def _relay(hub: Hub, request: ApiRequest, user: User) -> web.WebSocketResponse:
    if MASTERS not in user.groups:
        raise Forbidden("only another server of this cluster may ask for a relay")
    socket = await _upgrade(request)
    await serve_relay(StreamSocket(socket), hub.open_here)
    await socket.close()
    return socket


async def _report(hub: Hub, request: ApiRequest, user: User) -> Response:
    if request.method != "POST":
        raise MethodNotAllowed("a report can only be posted")
    try:
        report = decode_report(await read_body(request))
    except ValueError as error:
        raise BadRequest(f"the report cannot be read: {error}") from None
    outcomes = await hub.reports.process(user, report.items, lambda node: None)
    return respond(request, m.Answer(report.id, [*map(hub.reports.with_copy, report.items, outcomes)]))


async def _upgrade(request: ApiRequest) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(autoping=False, compress=False, max_msg_size=m.MAX_FRAME_BYTES)
    if not socket.can_prepare(request).ok:
        raise BadRequest("this URL takes only a WebSocket")
    await socket.prepare(request)
    return socket
