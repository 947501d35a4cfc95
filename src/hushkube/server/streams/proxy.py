"""`proxy`: an HTTP request to a pod, or to one of a Service's pods, through that pod's node."""

from __future__ import annotations

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import h11
from aiohttp import web

from hushkube.api.kinds import PODS, SERVICES
from hushkube.api.objects import Object
from hushkube.api.status import BadRequest, Unavailable
from hushkube.link.connection import Closed, Stream
from hushkube.link.messages import Connect
from hushkube.registry.backends import backends_of
from hushkube.server.exchange import Exchange
from hushkube.server.streams.pods import admit
from hushkube.server.streams.ports import port_number
from hushkube.server.streams.tunnel import tunnel
from hushkube.server.streams.upgrades import ByteStream, switched
from hushkube.tasks import background, race

_OF_ONE_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"}
_CREDENTIALS = ("authorization", "proxy-authorization", "impersonate-", "sec-websocket-protocol")


class _Destination(NamedTuple):
    pod: Object
    port: int
    secure: bool


async def proxy(exchange: Exchange) -> web.StreamResponse:
    destination, url = await _locate(exchange), exchange.request.rel_url
    if url.raw_path.endswith("/proxy") and not exchange.target.rest and _is_browsing(exchange.request):
        # Without the slash, the relative links of the pod's first page would lead out of the proxy.
        query = f"?{url.raw_query_string}" if url.raw_query_string else ""
        return web.Response(status=301, headers={"Location": f"{url.raw_path}/{query}"})
    await admit(exchange, f"{exchange.call.kind.name}ProxyOptions", {"path": f"/{exchange.target.rest}"})
    async with exchange.hub.open_stream(destination.pod, Connect(destination.port)) as node:
        try:
            async with _connected(node, destination.secure) as backend:
                return await _relay(exchange, backend, destination)
        except (Closed, h11.ProtocolError, ssl.SSLError, ConnectionError) as error:
            raise Unavailable(f"error trying to reach service: {error or 'it closed the connection'}") from None


def _is_browsing(request: web.BaseRequest) -> bool:
    return request.method in ("GET", "HEAD") and "Upgrade" not in request.headers


async def _locate(exchange: Exchange) -> _Destination:
    """The name in the URL is `name`, `name:port` or `scheme:name:port`."""
    call, registry = exchange.call, exchange.registry
    parts = call.name.split(":")
    scheme, name, port = parts if len(parts) == 3 else ["http", *parts, ""][:3]
    if scheme not in ("http", "https") or len(parts) > 3:
        raise BadRequest(f"invalid proxy target {call.name!r}: it must be NAME, NAME:PORT or https:NAME:PORT")
    if call.kind == SERVICES:
        await registry.store.catch_up()
        backends = backends_of(registry.store, call.namespace, name, port_number(port) if port.isdecimal() else port)
        if not (with_pods := [backend for backend in backends if backend.pod]):
            raise Unavailable(f'no endpoint of service "{name}" is a pod')
        chosen = registry.env.random.choice(with_pods)
        name, port = chosen.pod or "", str(chosen.port)
    elif call.kind != PODS:
        raise BadRequest("a hushkube node has no open port, so there is nothing to proxy to")
    pod = await registry.reads.get(PODS, call.namespace, name)
    declared = (str(found["containerPort"]) for c in pod["spec"]["containers"] for found in c.get("ports", ()))
    return _Destination(
        pod, port_number(port or next(declared, "443" if scheme == "https" else "80")), scheme == "https"
    )


@asynccontextmanager
async def _connected(node: Stream, secure: bool) -> AsyncIterator[ByteStream]:
    """The pod's port behind a socket, so that TLS can be laid over it. As upstream, its certificate is not checked."""
    near, far = socket.socketpair()
    far_reader, far_writer = await asyncio.open_connection(sock=far)

    async def carry() -> None:
        try:
            await tunnel(node, (end := ByteStream(far_reader, far_writer)).receive, end.send)
        finally:
            far_writer.close()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    async with background(carry()):
        reader, writer = await asyncio.open_connection(
            sock=near, ssl=tls if secure else None, server_hostname="" if secure else None
        )
        try:
            yield ByteStream(reader, writer)
        finally:
            writer.close()


async def _relay(exchange: Exchange, backend: ByteStream, destination: _Destination) -> web.StreamResponse:
    request, http = exchange.request, h11.Connection(h11.CLIENT)

    async def send(event: h11.Event) -> None:
        await backend.send(http.send(event) or b"")

    async def receive() -> object:
        while (event := http.next_event()) is h11.NEED_DATA:
            try:
                http.receive_data(await backend.receive())
            except Closed:
                http.receive_data(b"")
        return event

    query = request.rel_url.raw_query_string
    target = f"/{exchange.target.rest}" + (f"?{query}" if query else "")
    await send(h11.Request(method=request.method, target=target, headers=_headers_for(request, destination)))
    async for chunk in request.content.iter_any():
        await send(h11.Data(chunk))
    await send(h11.EndOfMessage())
    while not isinstance(head := await receive(), h11.Response | h11.InformationalResponse) or head.status_code < 200:
        if not isinstance(head, h11.InformationalResponse):
            raise Closed
        if head.status_code == 101:
            return await _upgraded(request, head, backend, http.trailing_data[0])
    response = web.StreamResponse(status=head.status_code, headers=_end_to_end(head))
    if location := response.headers.get("Location"):
        response.headers["Location"] = _through_proxy(location, exchange, destination)
    await response.prepare(request)
    while isinstance(event := await receive(), h11.Data):
        await response.write(bytes(event.data))
    return response


def _host_of(destination: _Destination) -> str:
    return f"{destination.pod['status'].get('podIP', 'localhost')}:{destination.port}"


def _through_proxy(location: str, exchange: Exchange, destination: _Destination) -> str:
    """A redirect to the pod itself must not lead to that path of the API."""
    path = location.removeprefix(f"{'https' if destination.secure else 'http'}://{_host_of(destination)}") or "/"
    if not path.startswith("/") or path.startswith("//"):
        return location
    root = exchange.request.rel_url.raw_path.removesuffix(exchange.target.rest).removesuffix("/")
    return path if path.startswith(f"{root}/") else root + path


def _headers_for(request: web.BaseRequest, destination: _Destination) -> list[tuple[bytes, bytes]]:
    """The client's credentials for the cluster never reach a pod."""
    headers = [(b"Host", _host_of(destination).encode())]
    for name, value in request.raw_headers:
        lower = name.decode("latin-1").lower()
        kept = lower in ("upgrade", "transfer-encoding") or lower not in (*_OF_ONE_HOP, "host")
        if kept and (not lower.startswith(_CREDENTIALS) or (lower.startswith("sec-") and b"bearer" not in value)):
            headers.append((name, value))
    return [*headers, (b"Connection", b"Upgrade" if "Upgrade" in request.headers else b"close")]


def _end_to_end(head: h11.Response | h11.InformationalResponse) -> list[tuple[str, str]]:
    decoded = ((name.decode("latin-1"), value.decode("latin-1")) for name, value in head.headers.raw_items())
    return [(name, value) for name, value in decoded if name.lower() not in _OF_ONE_HOP]


async def _upgraded(
    request: web.BaseRequest, head: h11.InformationalResponse, backend: ByteStream, early: bytes
) -> web.StreamResponse:
    async def copy(source: ByteStream, sink: ByteStream, first: bytes = b"") -> None:
        with suppress(Closed):
            await sink.send(first)
            while True:
                await sink.send(await source.receive())

    async with switched(request, {"Upgrade": request.headers["Upgrade"], **dict(_end_to_end(head))}) as client:
        await race(copy(client, backend), copy(backend, client, early))
    return web.Response(status=101)
