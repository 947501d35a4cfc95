"""Connections from pods to the host's network, which the node makes again itself when it has no pasta."""

import asyncio
import socket

import pytest

from hushkube.node.network.addresses import HOST
from hushkube.node.network.rootless import handshakes
from hushkube.node.network.rootless.router import NetworkRefused, Router
from tests.rigs.network import becomes, expose, inside, lead_to, networked_node, say_host, serve

pytestmark = pytest.mark.usefixtures("without_pasta")


async def test_a_closed_port_refuses_and_an_open_one_is_dialled_once_even_behind_a_service(tmp_path, monkeypatch):
    monkeypatch.setattr(handshakes, "ACCEPT_SECONDS", 600)
    clients = []

    async def count(reader, writer):
        clients.append(writer)
        await say_host(reader, writer)

    async with networked_node(tmp_path) as pods, await asyncio.start_server(count, "127.0.0.1", 0) as host:
        port = host.sockets[0].getsockname()[1]
        await serve(pods, "a")
        assert await inside(pods, "a", f"[tcp('{HOST}', {port}) for _ in range(20)]") == ["host"] * 20
        assert len(clients) == 20
        address = (await expose(pods, "outside", selector=None))["spec"]["clusterIP"]
        await lead_to(pods, "outside", HOST, port=port)
        await becomes(pods, "a", f"tcp('{address}')", "host")
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            closed_port = closed.getsockname()[1]
            await lead_to(pods, "outside", HOST, port=closed_port)
            for place in ((HOST, closed_port), (address, 80)):
                await becomes(pods, "a", f"socket.create_connection({place}, 5).close()", "ConnectionRefusedError")


async def test_pods_still_connect_where_raw_sockets_are_forbidden(tmp_path, monkeypatch):
    socket_in = Router.socket_in

    async def refusing_raw_ones(router, namespace, family, kind, protocol=0):
        if (family, kind) == (socket.AF_INET, socket.SOCK_RAW):
            raise NetworkRefused("Operation not permitted")
        return await socket_in(router, namespace, family, kind, protocol)

    monkeypatch.setattr(Router, "socket_in", refusing_raw_ones)
    async with networked_node(tmp_path) as pods, await asyncio.start_server(say_host, "127.0.0.1", 0) as host:
        await serve(pods, "a")
        assert await inside(pods, "a", f"tcp('{HOST}', {host.sockets[0].getsockname()[1]})") == "host"
