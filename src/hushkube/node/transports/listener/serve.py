"""The listening socket and its URLs."""

from __future__ import annotations

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from aiohttp import web

from hushkube.api.kinds import CONFIG_MAPS, PODS
from hushkube.api.objects import Object, dig, key_of
from hushkube.api.status import ApiError, Forbidden, NotFound
from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.base import certificates
from hushkube.base.errors import FatalError
from hushkube.client.credentials import load_own_certificate
from hushkube.link.messages import Connect
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.agent.streams import local_stream
from hushkube.node.settings import Uplink
from hushkube.node.transports.backoff import ReconnectBackoff
from hushkube.node.transports.listener.callers import CallerAuth
from hushkube.streams.commands import serve_command
from hushkube.streams.kubelet import command_asked, logs_asked
from hushkube.streams.logs import serve_log
from hushkube.streams.ports import port_numbers, serve_ports

HANDSHAKE_SECONDS = 10
IDLE_SECONDS = 90

log = logging.getLogger(__name__)
protocol_log = logging.getLogger(f"{__name__}.protocol")
protocol_log.addFilter(lambda record: log.isEnabledFor(logging.DEBUG))  # only ever a caller's broken HTTP


@asynccontextmanager
async def listening(node: NodeAgent, port: int) -> AsyncIterator[int]:
    """Gives the port, which is any free one if zero is asked for."""
    uplink = node.context.uplink
    address = node.machine.address
    tls = _tls(node, await ReconnectBackoff(node.context).retry(partial(_client_authority, uplink)))
    server = web.Server(
        partial(_answer, node, CallerAuth(node.name, uplink)),
        handler_cancellation=True,
        access_log=None,
        logger=protocol_log,
        keepalive_timeout=IDLE_SECONDS,
    )
    try:
        listener = await asyncio.get_running_loop().create_server(
            server, address, port, ssl=tls, ssl_handshake_timeout=HANDSHAKE_SECONDS
        )
    except OSError as error:
        raise FatalError(f"cannot listen on {address}, port {port}: {error}; see --address and --port") from None
    try:
        yield listener.sockets[0].getsockname()[1]
    finally:
        listener.close()
        server.pre_shutdown()
        await server.shutdown(timeout=0.05)


async def _client_authority(uplink: Uplink) -> str:
    """The CA of the cluster's clients. A cluster that does not show it to this node is taken to have only one CA."""
    with suppress(NotFound, Forbidden):
        published = await uplink.client.get(CONFIG_MAPS, SYSTEM_NAMESPACE, "extension-apiserver-authentication")
        return dig(published, "data", "client-ca-file") or uplink.ca_pem
    return uplink.ca_pem


def _tls(node: NodeAgent, client_authority: str) -> ssl.SSLContext:
    """As a kubelet's by default, the certificate is the node's own work."""
    now = node.context.clock.real.now()
    key = certificates.new_key()
    signer = certificates.new_key()
    authority = (certificates.new_authority(signer, now), signer)
    hosts = [node.machine.address]
    certificate = certificates.issue(authority, key, "node", now=now, days=certificates.CA_DAYS, hosts=hosts)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_own_certificate(context, (certificate + key).decode())
    if client_authority:
        context.verify_mode = ssl.CERT_OPTIONAL
        context.load_verify_locations(cadata=client_authority)
    return context


async def _answer(node: NodeAgent, callers: CallerAuth, request: web.BaseRequest) -> web.StreamResponse:
    """The API server passes a refusal's text on to its client."""
    try:
        await callers.admit(request)
        return await _route(node, request)
    except ApiError as error:
        if request.writer.output_size and request.transport is not None:
            request.transport.abort()  # an answer has begun: it must break off, and not look complete
        return web.Response(status=error.code, text=error.message)


async def _route(node: NodeAgent, request: web.BaseRequest) -> web.StreamResponse:
    query = request.query
    match request.path.strip("/").split("/"):
        case ["containerLogs", namespace, name, container]:
            wanted = logs_asked(container, query, node.context.clock.now())
            return await serve_log(request, local_stream(node, _uid(node, namespace, name), wanted))
        case [("exec" | "attach") as verb, namespace, name, container]:
            command = command_asked(container, query, attaching=verb == "attach")
            return await serve_command(request, command, local_stream(node, _uid(node, namespace, name), command))
        case ["portForward", namespace, name]:
            uid = _uid(node, namespace, name)
            ports = port_numbers(query.getall("port", ()))
            return await serve_ports(request, name, ports, lambda port: local_stream(node, uid, Connect(port)))
        case ["pods"]:
            return web.json_response({"apiVersion": "v1", "kind": "PodList", "metadata": {}, "items": _pods(node)})
        case ["stats", "summary"] | ["metrics", "resource"]:
            from hushkube.streams.stats import serve_stats

            return await serve_stats(request, request.path.strip("/"), lambda disk: node.stats.summary(disk=disk))
        case ["healthz"]:
            return web.Response(text="ok")
    raise NotFound("404 page not found")


def _pods(node: NodeAgent) -> list[Object]:
    return [tracked.copy for tracked in node.tracked.values() if tracked is not node.tracked_node]


def _uid(node: NodeAgent, namespace: str, name: str) -> str:
    for pod in _pods(node):
        if key_of(pod) == (namespace, name):
            return str(pod["metadata"]["uid"])
    raise NotFound.of(PODS, name)
