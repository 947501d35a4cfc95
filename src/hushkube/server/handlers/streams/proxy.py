"""`proxy`: an HTTP request to a kubelet, to a pod, or to one of a Service's pods."""

from __future__ import annotations

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import NamedTuple

import h11
from aiohttp import web

from hushkube.api.kinds import NODES, PODS, SERVICES
from hushkube.api.objects import Object
from hushkube.api.status import BadRequest, Unavailable
from hushkube.client.credentials import server_url
from hushkube.link.connection import Closed
from hushkube.link.messages import Connect
from hushkube.registry.backends import backends_of
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.handlers.streams.links import read_page
from hushkube.server.handlers.streams.nodes import (
    address_elsewhere,
    kubelet_tls,
    kubelet_url,
    listening_port,
    open_stream,
)
from hushkube.server.handlers.streams.pods import admit
from hushkube.streams.connections import ONE_HOP_HEADERS, ByteStream, Head, HttpExchange, over_socket, unverified_tls
from hushkube.streams.dialling import dial
from hushkube.streams.ports import port_number
from hushkube.streams.tunnel import as_socket
from hushkube.streams.upgrades import join_upgraded

_STATS = ("stats/summary", "metrics/resource")
_CREDENTIALS = ("authorization", "proxy-authorization", "impersonate-", "sec-websocket-protocol")


class _Destination(NamedTuple):
    root: str
    """The scheme and host by which it knows itself."""
    connection: AbstractAsyncContextManager[ByteStream]


async def proxy(request: ResourceRequest) -> web.StreamResponse:
    if request.call.kind == NODES and request.info.rest.strip("/") in _STATS:
        node = await request.registry.reads.get(NODES, "", request.call.name.partition(":")[0])
        if not listening_port(request.hub, node):
            return await _stats(request, node["metadata"]["name"])
    destination = await _locate(request)
    url = request.http.rel_url
    if url.raw_path.endswith("/proxy") and not request.info.rest and _is_browsing(request.http):
        # Without the slash, the relative links of the pod's first page would lead out of the proxy.
        query = f"?{url.raw_query_string}" if url.raw_query_string else ""
        return web.Response(status=301, headers={"Location": f"{url.raw_path}/{query}"})
    await admit(request, f"{request.call.kind.name}ProxyOptions", {"path": f"/{request.info.rest}"})
    try:
        async with destination.connection as backend:
            return await _relay(request, backend, destination.root)
    except (Closed, h11.ProtocolError, ssl.SSLError, ConnectionError) as error:
        raise Unavailable(f"error trying to reach service: {str(error) or 'it closed the connection'}") from None


async def _stats(request: ResourceRequest, node: str) -> web.StreamResponse:
    """A node that has no port is asked over its link, and the server answers in its place."""
    from hushkube.server.handlers.streams.summaries import summary_of
    from hushkube.streams.stats import serve_stats

    await admit(request, "NodeProxyOptions", {"path": f"/{request.info.rest}"})
    return await serve_stats(request.http, request.info.rest.strip("/"), partial(summary_of, request.hub, node))


def _is_browsing(http: web.BaseRequest) -> bool:
    return http.method in ("GET", "HEAD") and "Upgrade" not in http.headers


async def _locate(request: ResourceRequest) -> _Destination:
    """The name in the URL is `name`, `name:port` or `scheme:name:port`."""
    call = request.call
    registry = request.registry
    parts = call.name.split(":")
    scheme, name, port = parts if len(parts) == 3 else ["http", *parts, ""][:3]
    if scheme not in ("http", "https") or len(parts) > 3:
        raise BadRequest(f"invalid proxy target {call.name!r}: it must be NAME, NAME:PORT or https:NAME:PORT")
    if call.kind == NODES:
        return await _on_node(request, scheme, name, port)
    if call.kind == SERVICES:
        await registry.store.catch_up()
        backends = backends_of(registry.store, call.namespace, name, port_number(port) if port.isdecimal() else port)
        with_pods = [backend for backend in backends if backend.pod]
        if not with_pods:
            raise Unavailable(f'no endpoint of service "{name}" is a pod')
        chosen = registry.env.random.choice(with_pods)
        name = chosen.pod or ""
        port = str(chosen.port)
    pod = await registry.reads.get(PODS, call.namespace, name)
    declared = (str(found["containerPort"]) for c in pod["spec"]["containers"] for found in c.get("ports", ()))
    number = port_number(port or next(declared, "443" if scheme == "https" else "80"))
    root = f"{scheme}://{pod['status'].get('podIP', 'localhost')}:{number}"
    return _Destination(root, _connected(request, pod, number, scheme))


async def _on_node(request: ResourceRequest, scheme: str, name: str, port: str) -> _Destination:
    """Only the kubelet's own port is shown the server's certificate."""
    node = await request.registry.reads.get(NODES, "", name)
    own = listening_port(request.hub, node)
    if not own:
        raise BadRequest(f'node "{name}" has no open port: it answers only /{" and /".join(_STATS)}')
    if port in ("", str(own)):
        root = kubelet_url(node, own)
        return _Destination(root, dial(root, kubelet_tls(request.hub)))
    root = scheme + server_url(await address_elsewhere(node), port_number(port)).removeprefix("https")
    return _Destination(root, dial(root, unverified_tls()))


@asynccontextmanager
async def _connected(request: ResourceRequest, pod: Object, port: int, scheme: str) -> AsyncIterator[ByteStream]:
    """As upstream, a pod's certificate is not checked."""
    async with (
        open_stream(request.hub, pod, Connect(port)) as node,
        as_socket(node) as near,
        over_socket(near, unverified_tls() if scheme == "https" else None) as backend,
    ):
        yield backend


async def _relay(request: ResourceRequest, backend: ByteStream, root: str) -> web.StreamResponse:
    http = request.http
    query = http.rel_url.raw_query_string
    target = f"/{request.info.rest}" + (f"?{query}" if query else "")
    rewrite = partial(_through_proxy, request=request, origin=root)
    return await relay(http, backend, target, headers_for(http, root), rewrite)


async def relay(
    http: web.BaseRequest,
    backend: ByteStream,
    target: str,
    headers: list[tuple[bytes, bytes]],
    rewrite: Callable[[str], str] | None = None,
) -> web.StreamResponse:
    """Pass a request on, and its answer back. `rewrite` is given each redirect, and each link of a page."""
    upstream = HttpExchange(backend)
    await upstream.send(h11.Request(method=http.method, target=target, headers=headers))
    async for chunk in http.content.iter_any():
        await upstream.send(h11.Data(chunk))
    await upstream.send(h11.EndOfMessage())
    head = await upstream.head()
    if head.status_code == 101:
        await join_upgraded(http, {"Upgrade": http.headers["Upgrade"], **dict(_end_to_end(head))}, backend)
        return web.Response(status=101)
    response = web.StreamResponse(status=head.status_code, headers=_end_to_end(head))
    location = response.headers.get("Location")
    if location and rewrite:
        response.headers["Location"] = rewrite(location)
    body = b""
    if response.content_type == "text/html" and rewrite:
        body = await read_page(upstream, response, rewrite)
    await response.prepare(http)
    await response.write(body)
    while data := await upstream.read():
        await response.write(data)
    return response


def _through_proxy(location: str, request: ResourceRequest, origin: str) -> str:
    """A redirect or a link to the pod itself must not lead to that path of the API."""
    path = location.removeprefix(origin) or "/"
    if not path.startswith("/") or path.startswith("//"):
        return location
    root = request.http.rel_url.raw_path.removesuffix(request.info.rest).removesuffix("/")
    return path if path.startswith(f"{root}/") else root + path


def headers_for(http: web.BaseRequest, root: str) -> list[tuple[bytes, bytes]]:
    """The client's credentials for the cluster never reach a pod."""
    headers = [(b"Host", root.partition("//")[2].encode())]
    for name, value in http.raw_headers:
        lower = name.decode("latin-1").lower()
        kept = lower in ("upgrade", "transfer-encoding") or lower not in (*ONE_HOP_HEADERS, "host")
        if kept and (not lower.startswith(_CREDENTIALS) or (lower.startswith("sec-") and b"bearer" not in value)):
            headers.append((name, value))
    return [*headers, (b"Connection", b"Upgrade" if "Upgrade" in http.headers else b"close")]


def _end_to_end(head: Head) -> list[tuple[str, str]]:
    decoded = ((name.decode("latin-1"), value.decode("latin-1")) for name, value in head.headers.raw_items())
    return [(name, value) for name, value in decoded if name.lower() not in ONE_HOP_HEADERS]
