"""One network for the local nodes of a server, and its ways to and from the host."""

import asyncio
import os
import socket
from contextlib import closing

import pytest

from hushkube.api.kinds import NETWORK_POLICIES, NODES
from hushkube.link.messages import Exec
from hushkube.node.keeper import requests
from hushkube.node.network.addresses import (
    BRIDGE,
    FROM_HOST,
    HOST,
    HOST_NAME,
    POD_RANGE,
    PREFIX,
    Subnet,
    blocks_of_nodes,
)
from hushkube.node.network.netlink import EVERYWHERE, Netlink
from hushkube.node.network.nftables import messages
from hushkube.node.network.rootless import router
from hushkube.node.network.rootless.router import Router
from tests.rigs.network import (
    PYTHON,
    becomes,
    expose,
    greeting,
    host_network,
    inside,
    lead_to,
    neighbouring_nodes,
    network_of,
    refuse_netfilter,
    say_host,
    serve,
    server,
)
from tests.rigs.nodes import container, logs, main, shared_folder
from tests.rigs.ports import free_port
from tests.rigs.waiting import eventually

pytestmark = pytest.mark.usefixtures("without_pasta")

TALKER = """
import os, socket, sys, time
with socket.create_connection((sys.argv[1], 80)) as connection:
    lines = connection.makefile()
    print("started", lines.readline(), flush=True)
    for word in ("routed", "unbroken"):
        while not os.path.exists(f"/tmp/{word}"):
            connection.sendall(b"?\\n")
            assert lines.readline() == "?\\n"
            time.sleep(0.01)
        connection.sendall(f"{word}\\n".encode())
        print(lines.readline(), flush=True)
time.sleep(999)
"""
ASKER = """
import os, socket, sys, time
open("/shared/answer", "w").close()
while not os.path.exists("/shared/ask"):
    time.sleep(0.01)
with open("/shared/answer", "wb") as answer:
    answer.write(socket.create_connection((sys.argv[1], 80)).recv(9))
time.sleep(999)
"""


class Echo(asyncio.DatagramProtocol):
    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, client):
        self.transport.sendto(b"host", client)


async def address_of(pods):
    return (await pods.client.get(NODES, "", pods.node))["status"]["addresses"][0]["address"]


async def test_pods_of_all_nodes_reach_each_other_directly_and_by_services_under_their_own_address(tmp_path):
    before = host_network()
    async with neighbouring_nodes(tmp_path, 3) as nodes:
        first = nodes[0]
        await expose(first, ports=[{"name": "name", "port": 80}, {"name": "source", "port": 90}])
        addresses = await asyncio.gather(*(serve(pods, name) for pods, name in zip(nodes, "abc", strict=True)))
        for name, own in zip("abc", addresses, strict=True):
            seen = await inside(first, name, f"[(tcp(ip), udp(ip), tcp(ip, 90)) for ip in {addresses}]")
            assert seen == [(other, other, own) for other in "abc"]
        await becomes(first, "a", "{tcp('web') for _ in range(60)}", set("abc"))
        gateway = network_of(first).subnet.gateway  # for a pod that is led to itself
        assert await inside(first, "a", "{tcp('web', 90) for _ in range(60)}") == {addresses[0], gateway}
        for address in addresses:
            with await network_of(first).dial_from_host((address, 90)) as connection:
                assert await asyncio.get_running_loop().sock_recv(connection, 99) == FROM_HOST.encode()
        assert host_network() == before


async def test_a_node_without_pods_holds_the_hosts_ports_and_each_nodes_address_has_the_node_port(tmp_path):
    bind = "127.0.0.78"  # every test's first node port has the same number
    async with neighbouring_nodes(tmp_path, 3, bind=bind) as (empty, second, third):
        await asyncio.gather(serve(second, "a"), third.run("client"))
        await third.until("client")
        port = free_port()
        service = await expose(empty, port=port, type="LoadBalancer", externalTrafficPolicy="Local")
        node_port = service["spec"]["ports"][0]["nodePort"]
        assert await eventually(lambda: greeting(port, bind)) == "a"
        addresses = [await address_of(pods) for pods in (empty, second, third)]
        assert len(set(addresses)) == 3
        await becomes(third, "client", f"[tcp(ip, {node_port}) for ip in {addresses}]", ["a"] * 3)
        assert not await empty.events("PortUnavailable")
        await second.delete("a")
        await becomes(third, "client", f"tcp('{addresses[0]}', {node_port})", "ConnectionRefusedError")


async def test_pods_of_two_nodes_have_one_host_port_each_at_its_host_ip_and_in_turn_on_the_host(tmp_path):
    port = free_port()
    async with neighbouring_nodes(tmp_path) as (first, second):
        for pods, name in ((first, "a"), (second, "b")):
            await serve(pods, name, server(ports=[{"containerPort": 80, "hostPort": port}]))
        hosts = [(await first.get(name))["status"]["hostIP"] for name in "ab"]
        assert hosts == [await address_of(first), await address_of(second)]
        for name in "ab":
            await becomes(first, name, f"[tcp(ip, {port}) for ip in {hosts}]", ["a", "b"])
        assert await greeting(port) == "a"
        await first.delete("a")
        await first.gone("a")
        assert await greeting(port) == "b"


async def test_a_host_port_may_name_the_address_of_its_node(tmp_path):
    port = free_port()
    async with neighbouring_nodes(tmp_path) as (first, _):
        address = await address_of(first)
        for name, host in (("a", "127.0.0.1"), ("b", address)):
            await serve(first, name, server(ports=[{"containerPort": 80, "hostPort": port, "hostIP": host}]))
        await becomes(first, "a", f"tcp('{address}', {port})", "b")
        assert await greeting(port) == "a"


async def test_without_pasta_pods_reach_the_host_by_its_name_their_nodes_address_or_a_service(tmp_path):
    loop = asyncio.get_running_loop()
    port = free_port()
    datagrams, _ = await loop.create_datagram_endpoint(Echo, ("127.0.0.1", port))
    async with neighbouring_nodes(tmp_path, 1) as [pods], await asyncio.start_server(say_host, "127.0.0.1", port):
        with closing(datagrams):
            await serve(pods, "a")
            await expose(pods, selector=None)
            await lead_to(pods, "web", HOST, port=port)
            assert await inside(pods, "a", f"addresses('{HOST_NAME}')") == [HOST]
            places = [(HOST_NAME, port), (await address_of(pods), port), ("web", 80)]
            await becomes(pods, "a", f"[ask(*place) for ask in (tcp, udp) for place in {places}]", ["host"] * 6)
            assert await inside(pods, "a", f"tcp('{HOST}', {free_port()})") == "ConnectionRefusedError"


@pytest.mark.parametrize("refused", ["the socket", "each request"])
async def test_without_nftables_services_are_relayed_between_nodes(tmp_path, monkeypatch, caplog, refused):
    if refused == "the socket":
        monkeypatch.setattr(Router, "netfilter", refuse_netfilter)
    else:
        monkeypatch.setattr(messages, "_NFTABLES", 99)  # which no part of the kernel has
    async with neighbouring_nodes(tmp_path) as (first, second):
        await expose(first)
        await asyncio.gather(serve(first, "a"), serve(second, "b"))
        await becomes(first, "a", "[{ask('web') for _ in range(4)} for ask in (tcp, udp)]", [{"a", "b"}] * 2)
        assert "Services are relayed" in caplog.text


def wire_as_released(patch):
    """Pods on a bridge, nodes that are not joined, and no rules."""

    async def set_up(self):
        self._netlink = Netlink(await self.socket_in(self.namespace, socket.AF_NETLINK, socket.SOCK_RAW))
        self._held.callback(self._netlink.close)
        self._netlink.bring_up("lo")
        self._netlink.add_bridge(BRIDGE, self._subnet.gateway)
        for address in (self._subnet.gateway, self._subnet.forwarder):
            self._netlink.add_address(BRIDGE, address, PREFIX)
        self._netlink.add_dead_end(POD_RANGE)

    async def wire(self, address):
        async with router._made(self._keeper, requests.NETWORK, b"", [self.owner]) as answer:
            owner, namespace, handle = answer.attached
        os.close(owner)
        with closing(Netlink(socket.socket(fileno=handle))) as pod:
            self._netlink.add_veth(BRIDGE, namespace, "eth0", address)
            pod.bring_up("lo")
            pod.bring_up("eth0")
            pod.add_address("eth0", address, PREFIX)
            pod.add_route(EVERYWHERE, "eth0", self._subnet.gateway)
        return namespace

    patch.setattr(Router, "_set_up", set_up)
    patch.setattr(Router, "wire", wire)
    patch.setattr(Router, "connect", lambda self, other: None)
    patch.setattr(Router, "route_to_node", lambda self, address, other: None)
    patch.setattr(Router, "netfilter", refuse_netfilter)


async def test_pods_that_a_released_agent_put_on_a_bridge_keep_address_and_connection_and_join_in(tmp_path):
    async with neighbouring_nodes(tmp_path, keep_pods=True) as nodes:
        first, second = nodes
        with pytest.MonkeyPatch.context() as patch:
            wire_as_released(patch)
            await expose(first, ports=[{"port": 90}])
            old = await serve(first, "old")
            await second.run("far")
            await first.run("talker", server(command=[*PYTHON, TALKER, old]))
            await eventually(lambda: has_said(first, "talker", "started old"))
            before = {name: (await first.until(name))["status"]["podIP"] for name in ("old", "far", "talker")}
            assert await inside(first, "far", f"tcp('{old}')") == "OSError"
            for pods in nodes:
                await pods.agent.cancel()
        for pods in nodes:
            pods.agent.start()
        await first.run("new", container())
        before["new"] = (await first.until("new"))["status"]["podIP"]
        for name in ("far", "talker", "new"):
            await becomes(first, name, f"tcp('{old}', 90), tcp('web', 90)", (before[name],) * 2)
        # A policy spares only a connection that the node has seen, and this one may be waiting to resend a packet.
        await first.read("talker", Exec("main", ["touch", "/tmp/routed"]))
        await eventually(lambda: has_said(first, "talker", "routed"))
        await first.client.create(NETWORK_POLICIES, {"metadata": {"name": "closed"}, "spec": {"podSelector": {}}})
        await becomes(first, "talker", f"socket.create_connection(('{old}', 80), 0.3).close()", "TimeoutError")
        await first.read("talker", Exec("main", ["touch", "/tmp/unbroken"]))
        await eventually(lambda: has_said(first, "talker", "unbroken"))
        for name, address in before.items():
            pod = await first.get(name)
            assert (pod["status"]["podIP"], main(pod)["restartCount"]) == (address, 0)


async def test_services_and_other_nodes_are_reached_while_the_agents_are_down(tmp_path):
    async with neighbouring_nodes(tmp_path, keep_pods=True) as nodes:
        first, second = nodes
        address = (await expose(first))["spec"]["clusterIP"]
        shared, volumes = shared_folder(tmp_path / "shared")
        await serve(second, "a")
        await first.run("client", server(command=[*PYTHON, ASKER, address], **shared), **volumes)
        await first.until("client")
        await becomes(first, "client", "tcp('web')", "a")
        await second.agent.cancel()
        await expose(first, "later")
        await becomes(first, "client", "tcp('later'), tcp('web')", ("a", "a"))
        await first.agent.cancel()
        (tmp_path / "shared/ask").touch()
        assert await eventually(lambda: (tmp_path / "shared/answer").read_text()) == "a\n"


async def has_said(pods, name, words):
    await pods.until(name)
    return words in await logs(pods, name)


def test_nodes_whose_names_give_one_block_get_different_ones():
    twin = next(name for name in map(str, range(10_000)) if Subnet(name).block == Subnet("a").block)
    assert blocks_of_nodes(["a", twin]) == {"a": Subnet("a").block, twin: Subnet("a").block + 1}
