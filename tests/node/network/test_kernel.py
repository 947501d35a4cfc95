"""Services in the kernel: what they do, and what a change costs."""

import asyncio
import socket
import subprocess
from contextlib import closing, contextmanager

import pytest

from hushkube.api.kinds import SERVICES
from hushkube.node.network.addresses import Subnet
from hushkube.node.network.nftables.messages import NETFILTER
from hushkube.node.network.proxy.kernel import KernelProxy
from hushkube.node.network.proxy.rules import MAX_UNUSED_SHAPES, Balance, Place, Shape, next_shapes
from tests.rigs.lan import own_lan
from tests.rigs.network import (
    PYTHON,
    becomes,
    expose,
    in_namespace_of,
    inside,
    lead_to,
    neighbouring_nodes,
    networked_node,
    serve,
)
from tests.rigs.nodes import logs
from tests.rigs.programs import program
from tests.rigs.waiting import eventually

FLOW = """
import socket, sys, time
handle, last = socket.socket(type=socket.SOCK_DGRAM), None
handle.settimeout(0.2)
handle.connect((sys.argv[1], 80))
while True:
    try:
        handle.send(b"?")
        answer = handle.recv(99).decode()
    except OSError:
        answer = "nobody"
    if answer != last:
        print(last := answer, flush=True)
    time.sleep(0.01)
"""
NAMES = "{tcp('web') for _ in range(40)}"


async def test_one_udp_flow_finds_the_first_endpoint_leaves_one_that_is_gone_and_ends_with_the_last(tmp_path):
    async with networked_node(tmp_path) as pods:

        async def hears(name):
            return (await logs(pods, "flow")).split()[-1] == name

        address = (await expose(pods, selector=None))["spec"]["clusterIP"]
        a, b = await asyncio.gather(serve(pods, "a"), serve(pods, "b"))
        await becomes(pods, "a", f"tcp('{address}')", "ConnectionRefusedError")
        await pods.run("flow", {"name": "main", "image": "none", "command": [*PYTHON, FLOW, address]})
        await pods.until("flow")
        for endpoints, name in (([], "nobody"), ([a], "a"), ([a, b], "a"), ([b], "b"), ([], "nobody")):
            await lead_to(pods, "web", *endpoints)
            await eventually(lambda name=name: hears(name))


async def test_affinity_outlasts_new_endpoints_and_ends_with_its_own_or_with_its_time(tmp_path):
    async with networked_node(tmp_path) as pods:
        await expose(pods, selector=None, sessionAffinity="ClientIP")
        await expose(pods, "plain", selector=None)
        addresses = dict(zip("abc", await asyncio.gather(*(serve(pods, name) for name in "abc")), strict=True))

        async def lead(names):
            for service in ("web", "plain"):
                await lead_to(pods, service, *map(addresses.get, names))
            await becomes(pods, "a", NAMES.replace("web", "plain"), set(names))

        await lead("b")
        assert await inside(pods, "a", NAMES) == {"b"}
        await lead("abc")
        assert await inside(pods, "a", NAMES) == {"b"}
        await lead("ac")
        [second] = await inside(pods, "a", NAMES)
        await lead("abc")
        assert await inside(pods, "a", NAMES) == {second} != {"b"}
        brief = {"spec": {"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 1}}}}
        await pods.client.patch(SERVICES, "default", "web", brief)
        await lead("".join(set("abc") - {second}) + second)
        assert await eventually(lambda: inside(pods, "a", f"tcp('web') != '{second}'"), every=1.2)


async def test_a_terminating_endpoint_that_still_serves_is_the_last_resort(tmp_path):
    async with networked_node(tmp_path) as pods:
        await expose(pods, selector=None)
        a, b = await asyncio.gather(serve(pods, "a"), serve(pods, "b"))
        draining = {"addresses": [a], "conditions": {"ready": False, "serving": True, "terminating": True}}
        stopped = {"addresses": [a], "conditions": {"ready": False, "serving": False, "terminating": True}}
        for endpoints, seen in (([draining, b], {"b"}), ([draining], {"a"}), ([stopped], "ConnectionRefusedError")):
            await lead_to(pods, "web", *endpoints)
            await becomes(pods, "b", NAMES, seen)


async def test_a_local_traffic_policy_or_a_preference_keeps_a_pod_to_the_endpoints_of_its_node(tmp_path):
    async with neighbouring_nodes(tmp_path, 3) as (first, second, third):
        await expose(first, internalTrafficPolicy="Local")
        await asyncio.gather(serve(first, "a"), serve(second, "b"), third.run("client"))
        await third.until("client")
        for name, seen in (("a", {"a"}), ("b", {"b"}), ("client", "ConnectionRefusedError")):
            await becomes(first, name, NAMES, seen)
        preferring = {"internalTrafficPolicy": "Cluster", "trafficDistribution": "PreferSameNode"}
        await first.client.patch(SERVICES, "default", "web", {"spec": preferring})
        for name, seen in (("client", {"a", "b"}), ("a", {"a"}), ("b", {"b"})):
            await becomes(first, name, NAMES, seen)


async def test_rules_that_somebody_has_removed_come_back_with_the_next_change(tmp_path):
    async with networked_node(tmp_path) as pods:
        await expose(pods)
        await serve(pods, "a")
        await becomes(pods, "a", NAMES, {"a"})
        with in_namespace_of(pods) as enter:
            subprocess.run([*enter, program("nft"), "delete table ip services-1"], check=True)
        await serve(pods, "b")
        await becomes(pods, "a", NAMES, {"a", "b"})


class CountingSocket(socket.socket):
    sent = 0

    def send(self, data):
        self.sent += len(data)
        return super().send(data)


@contextmanager
def kernel_proxy():
    """On a network of the test's own, with the socket that it writes to."""

    def failed(error):
        raise error

    netfilter = CountingSocket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, NETFILTER)
    with netfilter, closing(KernelProxy(netfilter, Subnet("node"), failed)) as proxy:
        yield proxy, netfilter


def put_service(proxy, number, *ports):
    endpoints = tuple(("127.0.0.1", port) for port in ports)
    proxy.put(number, {Place(f"127.96.{number >> 8}.{number & 255}", "TCP", 80): Balance(endpoints)})


async def test_an_endpoints_change_writes_as_much_among_5000_services_as_among_10_and_a_new_agent_replaces_all():
    costs = []
    with own_lan(), socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        for count in (5000, 10):
            with kernel_proxy() as (proxy, netfilter):
                for number in range(count):
                    put_service(proxy, number, 1, 2, 3)
                proxy.start()
                before = netfilter.sent
                put_service(proxy, count - 1, port)
                proxy.write()
                costs.append(netfilter.sent - before)
            socket.create_connection((f"127.96.{(count - 1) >> 8}.{(count - 1) & 255}", 80)).close()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.96.19.135", 80))
    assert costs[0] == costs[1] < 1000


def test_the_rules_of_unused_shapes_stay_until_they_are_many_or_the_last_affinity_ends():
    one, two, affine = Shape(1, 0), Shape(2, 0), Shape(1, 60)
    assert next_shapes([two], {one}) == [two, one]
    assert next_shapes([two, affine], {one}) == [one]
    assert next_shapes([Shape(count + 2, 0) for count in range(MAX_UNUSED_SHAPES + 1)], {one}) == [one]
