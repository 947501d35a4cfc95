"""Pods with `hostNetwork` in their node's own network, which `--host-network node` asks for."""

import asyncio

import pytest

from hushkube.api.kinds import NETWORK_POLICIES, SERVICES
from hushkube.base.errors import FatalError
from hushkube.cli.runtimes import runnable
from hushkube.node.network.addresses import HOST_NAME
from hushkube.node.settings import NodeSettings
from hushkube.testing import Cluster
from tests.rigs.images import image_file
from tests.rigs.network import (
    PYTHON,
    SERVER,
    becomes,
    expose,
    greeting,
    host_network,
    inside,
    lead_to,
    neighbouring_nodes,
    network_of,
    say_host,
    serve,
    server,
)
from tests.rigs.nodes import container, logs, main
from tests.rigs.ports import free_port
from tests.rigs.waiting import eventually, until

pytestmark = pytest.mark.usefixtures("without_pasta")

WITH_SERVICES = {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
UNDECLARED = server(ports=[], readinessProbe={"tcpSocket": {"port": 90}, "periodSeconds": 1})
SOURCE = [{"port": 90}]


def server_at(port):
    return server(command=[*PYTHON, SERVER.replace("80", str(port)), ""], ports=[{"containerPort": port}])


def nodes_with_own_networks(folder, count=2, **settings):
    return neighbouring_nodes(folder, count, host_network="node", **settings)


async def test_they_have_their_nodes_address_and_meet_services_names_and_pods_of_all_nodes(tmp_path):
    before = host_network()
    async with nodes_with_own_networks(tmp_path) as nodes, await asyncio.start_server(say_host, "127.0.0.1", 0) as host:
        first, second = nodes
        await second.run("client")
        await second.until("client")
        await expose(first, ports=SOURCE)
        await first.run("beside", hostNetwork=True)
        own = [await serve(pods, name, UNDECLARED, **WITH_SERVICES) for pods, name in zip(nodes, "ab", strict=True)]
        assert own == [network_of(pods).address for pods in nodes]
        assert own == [(await first.get(name))["status"]["hostIP"] for name in "ab"]
        client = (await second.get("client"))["status"]["podIP"]
        assert await inside(first, "client", f"[tcp(ip, 90) for ip in {own}]") == [client] * 2
        await first.until("beside")
        assert await inside(first, "beside", f"tcp('localhost', 90), tcp('{own[1]}', 90)") == ("127.0.0.1", own[0])
        led_to_itself = network_of(first).subnet.gateway
        await becomes(first, "a", "{tcp('web', 90) for _ in range(40)}", {own[0], led_to_itself})
        assert await inside(first, "client", "{tcp('web', 90) for _ in range(40)}") == {client}
        assert await inside(first, "a", "os.environ['KUBERNETES_SERVICE_HOST']") == "10.96.0.1"
        assert await inside(first, "a", f"tcp('{HOST_NAME}', {host.sockets[0].getsockname()[1]})") == "host"
        assert not await first.events("FieldsIgnored") and host_network() == before


async def test_no_policy_selects_them_and_only_the_pods_of_their_own_node_always_admit_them(tmp_path):
    async with nodes_with_own_networks(tmp_path) as (first, second):
        closed = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
        await first.client.create(NETWORK_POLICIES, {"metadata": {"name": "closed"}, "spec": closed})
        near, far = await asyncio.gather(serve(first, "near"), serve(second, "far"))
        own = await serve(first, "a", UNDECLARED, **WITH_SERVICES)
        other = await serve(second, "b", UNDECLARED, **WITH_SERVICES)
        assert await inside(first, "a", f"tcp('{near}', 90), tcp('{other}', 90)") == (own, own)
        assert await inside(first, "a", f"socket.create_connection(('{far}', 90), 0.3).close()") == "TimeoutError"


async def test_a_declared_port_is_on_the_host_and_a_load_balancer_leaves_it_to_the_pod(tmp_path):
    port = free_port()
    async with nodes_with_own_networks(tmp_path, 1) as [pods]:
        address = await serve(pods, "a", server_at(port), **WITH_SERVICES)
        name = pods.node
        assert await inside(pods, "a", "addresses(socket.gethostname())") == [address]
        assert await greeting(port) == name
        await pods.run("client")
        await pods.until("client")
        await becomes(pods, "client", f"tcp('{address}', {port})", name)
        balancer = free_port()
        ports = [{"name": "same", "port": port}, {"name": "other", "port": balancer, "targetPort": port}]
        await expose(pods, type="LoadBalancer", ports=ports, allocateLoadBalancerNodePorts=False)
        assert await eventually(lambda: greeting(balancer)) == name

        async def has_address():
            return (await pods.client.get(SERVICES, "default", "web"))["status"]["loadBalancer"]

        await eventually(has_address)


async def test_a_declared_port_that_the_host_has_in_use_keeps_no_pod_from_starting(tmp_path):
    async with (
        nodes_with_own_networks(tmp_path, 1) as [pods],
        await asyncio.start_server(say_host, "127.0.0.1", 0) as host,
    ):
        port = host.sockets[0].getsockname()[1]
        await serve(pods, "a", server_at(port), **WITH_SERVICES)
        [event] = await eventually(lambda: pods.events("PortMoved"))
        assert event["message"].startswith(f"Another program has the host's port {port}/TCP: it is at 127.0.0.1:")
        assert await greeting(int(event["message"].rpartition(":")[2])) == pods.node


async def test_a_load_balancer_does_not_take_a_strangers_host_port_for_that_of_its_endpoint(tmp_path):
    port = free_port()
    async with nodes_with_own_networks(tmp_path) as (first, second):
        await first.run("stranger", server(ports=[{"containerPort": 80, "hostPort": port}]))
        await first.until("stranger")
        address = await serve(second, "a", server_at(port), hostNetwork=True)
        await lead_to(first, "web", address, port=port)
        ports = [{"name": "tcp", "port": port}]
        await expose(first, type="LoadBalancer", selector={}, ports=ports, allocateLoadBalancerNodePorts=False)
        await eventually(lambda: first.events("PortUnavailable"))


async def test_they_reach_the_host_ports_of_their_own_node_by_address_and_protocol(tmp_path):
    port = free_port()
    async with nodes_with_own_networks(tmp_path, 1) as [pods]:
        own = network_of(pods).address
        for name, address, protocol in (("a", "127.0.0.1", "TCP"), ("b", own, "TCP"), ("c", own, "UDP")):
            ports = [{"containerPort": 80, "hostPort": port, "hostIP": address, "protocol": protocol}]
            await serve(pods, name, server(ports=ports))
        await pods.run("client", hostNetwork=True)
        await pods.until("client")
        asked = f"tcp('127.0.0.1', {port}), tcp('{own}', {port}), udp('{own}', {port})"
        assert await inside(pods, "client", asked) == ("a", "b", "c")
        await pods.delete("b", 0)
        await becomes(pods, "client", f"tcp('{own}', {port})", "ConnectionRefusedError")


async def restart(pods, host_network):
    await pods.agent.cancel()
    network_of(pods).neighbours.node_hosts.clear()  # as in a new process
    pods.agent.start(host_network=host_network)


async def test_running_pods_keep_their_network_whatever_the_next_agent_gives_to_new_ones(tmp_path):
    async with (
        nodes_with_own_networks(tmp_path, 1, keep_pods=True) as [pods],
        await asyncio.start_server(say_host, "127.0.0.1", 0) as host,
    ):
        port = host.sockets[0].getsockname()[1]
        address = await serve(pods, "a", UNDECLARED, **WITH_SERVICES)
        await restart(pods, "machine")
        await pods.run("machine", container(ports=[{"containerPort": port}]), hostNetwork=True)
        await pods.run("client")
        client = (await pods.until("client"))["status"]["podIP"]
        await pods.until("machine")
        await becomes(pods, "client", f"tcp('{address}', 90), tcp('{address}', {port})", (client, "host"))
        await restart(pods, "node")
        await pods.run("beside", hostNetwork=True)
        await pods.until("beside")
        assert await inside(pods, "beside", "tcp('localhost', 90)") == "127.0.0.1"
        assert await inside(pods, "machine", f"tcp('127.0.0.1', {port})") == "host"
        await becomes(pods, "client", f"tcp('{address}', 90), tcp('{address}', {port})", (client, "host"))
        assert (await pods.get("a"))["status"]["podIP"] == address
        assert [main(await pods.get(name))["restartCount"] for name in ("a", "machine")] == [0, 0]


async def test_the_container_of_an_image_has_its_nodes_name_and_may_listen_on_port_80(tmp_path):
    async with nodes_with_own_networks(tmp_path, 1, runtime="image", images=(image_file(tmp_path, "none"),)) as [pods]:
        script = "httpd -p $(hostname -i):80 && echo $HOSTNAME $(hostname) $(cat /etc/hostname) $(hostname -i)"
        await pods.finish("a", container(script), **WITH_SERVICES)
        assert (await logs(pods, "a")).split() == [*[pods.node] * 3, network_of(pods).address]
        assert not await pods.events("FieldsIgnored")


@pytest.mark.parametrize("settings", [{}, {"host_network": "node", "address": "127.0.0.1"}])
async def test_by_default_and_on_a_node_with_the_machines_address_they_are_on_its_network(tmp_path, settings):
    async with (
        neighbouring_nodes(tmp_path, 1, **settings) as [pods],
        await asyncio.start_server(say_host, "127.0.0.1", 0) as host,
    ):
        await pods.run("a", **WITH_SERVICES)
        [event] = await eventually(lambda: pods.events("FieldsIgnored"))
        assert "spec.dnsPolicy" in event["message"] and "--host-network node" in event["message"]
        await pods.until("a")
        assert await inside(pods, "a", f"tcp('127.0.0.1', {host.sockets[0].getsockname()[1]})") == "host"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"runtime": "containerd"}, "needs --runtime process or image"),
        ({"sandbox": False}, "does not go with --no-sandbox"),
    ],
)
async def test_the_flag_is_refused_where_no_node_has_a_network_of_its_own(tmp_path, settings, words):
    with pytest.raises(FatalError, match=f"--host-network node {words}"):
        await runnable(NodeSettings("node", tmp_path, host_network="node", **settings))


def test_a_test_cluster_takes_it_for_real_nodes_only():
    for runtime, value in (("hollow", "node"), ("process", "pod")):
        with pytest.raises(ValueError, match="network"):
            Cluster(runtime=runtime, host_network=value)
    spec = {"hostNetwork": True, "containers": [container("test $HOSTNAME = node-0")], "restartPolicy": "Never"}
    with Cluster(runtime="process", host_network="node") as cluster:
        cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec})
        until(lambda: cluster.get("pod/a")["status"]["phase"] == "Succeeded")
