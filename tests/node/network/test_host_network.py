"""Pods with `hostNetwork` that get their node's own network, and not the machine's."""

import asyncio

import pytest

from hushkube.api.kinds import NETWORK_POLICIES, SERVICES
from hushkube.node.network.addresses import HOST_NAME
from hushkube.node.network.rootless import pasta
from hushkube.node.network.rootless.node_host import needs_node_host
from tests.rigs.images import image_file
from tests.rigs.network import (
    PYTHON,
    SERVER,
    becomes,
    expose,
    greeting,
    host_network,
    inside,
    neighbouring_nodes,
    network_of,
    networked_node,
    say_host,
    serve,
    server,
)
from tests.rigs.nodes import container, logs, main
from tests.rigs.ports import free_port
from tests.rigs.waiting import eventually

WITH_SERVICES = {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
UNDECLARED = server(ports=[], readinessProbe={"tcpSocket": {"port": 90}, "periodSeconds": 1})
SOURCE = [{"port": 90}]


def server_at(port):
    return server(command=[*PYTHON, SERVER.replace("80", str(port)), ""], ports=[{"containerPort": port}])


@pytest.fixture(autouse=True)
def without_pasta(monkeypatch):
    monkeypatch.setattr(pasta, "TUN", "/absent")


@pytest.mark.parametrize(
    ("spec", "owner", "ports", "local_nodes", "expected"),
    [
        (WITH_SERVICES, "Job", [], 1, True),
        ({"dnsPolicy": "ClusterFirstWithHostNet"}, "DaemonSet", [{}], 3, False),
        ({"hostNetwork": True}, "DaemonSet", [{}], 3, True),
        ({"hostNetwork": True}, "DaemonSet", [{}], 1, False),
        ({"hostNetwork": True}, "DaemonSet", [], 3, False),
        ({"hostNetwork": True}, "ReplicaSet", [{}], 3, False),
    ],
)
def test_only_pods_that_cannot_work_on_the_machines_network_leave_it(spec, owner, ports, local_nodes, expected):
    pod = {"metadata": {"ownerReferences": [{"kind": owner}]}, "spec": {**spec, "containers": [{"ports": ports}]}}
    assert needs_node_host(pod, local_nodes) == expected


async def test_they_have_their_nodes_address_and_meet_services_names_and_pods_of_all_nodes(tmp_path):
    before = host_network()
    async with neighbouring_nodes(tmp_path) as nodes, await asyncio.start_server(say_host, "127.0.0.1", 0) as host:
        first, second = nodes
        await second.run("client")
        await second.until("client")
        await expose(first, ports=SOURCE)
        await first.run("beside", **WITH_SERVICES)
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
    async with neighbouring_nodes(tmp_path) as (first, second):
        closed = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
        await first.client.create(NETWORK_POLICIES, {"metadata": {"name": "closed"}, "spec": closed})
        near, far = await asyncio.gather(serve(first, "near"), serve(second, "far"))
        own = await serve(first, "a", UNDECLARED, **WITH_SERVICES)
        other = await serve(second, "b", UNDECLARED, **WITH_SERVICES)
        assert await inside(first, "a", f"tcp('{near}', 90), tcp('{other}', 90)") == (own, own)
        assert await inside(first, "a", f"socket.create_connection(('{far}', 90), 0.3).close()") == "TimeoutError"


async def test_a_declared_port_is_on_the_host_and_a_pod_on_the_machines_network_keeps_its_own(tmp_path):
    port = free_port()
    async with neighbouring_nodes(tmp_path, 1) as [pods], await asyncio.start_server(say_host, "127.0.0.1", 0) as host:
        on_machine = host.sockets[0].getsockname()[1]
        await pods.run("machine", container(ports=[{"containerPort": on_machine}]), hostNetwork=True)
        address = await serve(pods, "a", server_at(port), **WITH_SERVICES)
        name = pods.node
        assert await inside(pods, "a", "addresses(socket.gethostname())") == [address]
        assert await greeting(port) == name
        await pods.run("client")
        await asyncio.gather(pods.until("client"), pods.until("machine"))
        await becomes(pods, "client", f"tcp('{address}', {port}), tcp('{address}', {on_machine})", (name, "host"))
        balancer = free_port()
        ports = [{"name": "same", "port": port}, {"name": "other", "port": balancer, "targetPort": port}]
        await expose(pods, type="LoadBalancer", ports=ports, allocateLoadBalancerNodePorts=False)
        assert await eventually(lambda: greeting(balancer)) == name

        async def has_address():
            return (await pods.client.get(SERVICES, "default", "web"))["status"]["loadBalancer"]

        await eventually(has_address)


async def test_a_declared_port_that_the_host_has_in_use_keeps_no_pod_from_starting(tmp_path):
    async with neighbouring_nodes(tmp_path, 1) as [pods], await asyncio.start_server(say_host, "127.0.0.1", 0) as host:
        port = host.sockets[0].getsockname()[1]
        await serve(pods, "a", server_at(port), **WITH_SERVICES)
        [event] = await eventually(lambda: pods.events("PortMoved"))
        assert event["message"].startswith(f"Another program has the host's port {port}/TCP: it is at 127.0.0.1:")
        assert await greeting(int(event["message"].rpartition(":")[2])) == pods.node


async def test_the_next_agent_finds_their_network(tmp_path):
    async with neighbouring_nodes(tmp_path, 1, keep_pods=True) as [pods]:
        address = await serve(pods, "a", UNDECLARED, **WITH_SERVICES)
        await pods.agent.cancel()
        network_of(pods).neighbours.node_hosts.clear()  # as in a new process
        pods.agent.start()
        await asyncio.gather(pods.run("beside", **WITH_SERVICES), pods.run("client"))
        client = (await pods.until("client"))["status"]["podIP"]
        await pods.until("beside")
        assert await inside(pods, "beside", "tcp('localhost', 90)") == "127.0.0.1"
        assert await inside(pods, "client", f"tcp('{address}', 90)") == client
        pod = await pods.get("a")
        assert (pod["status"]["podIP"], main(pod)["restartCount"]) == (address, 0)


async def test_the_container_of_an_image_has_its_nodes_name_and_may_listen_on_port_80(tmp_path):
    async with neighbouring_nodes(tmp_path, 1, runtime="image", images=(image_file(tmp_path, "none"),)) as [pods]:
        script = "httpd -p $(hostname -i):80 && echo $HOSTNAME $(hostname) $(cat /etc/hostname) $(hostname -i)"
        await pods.finish("a", container(script), **WITH_SERVICES)
        assert (await logs(pods, "a")).split() == [*[pods.node] * 3, network_of(pods).address]
        assert not await pods.events("FieldsIgnored")


async def test_on_a_node_with_the_machines_address_they_stay_on_its_network_with_a_warning(tmp_path):
    async with networked_node(tmp_path) as pods:
        await pods.run("a", **WITH_SERVICES)
        [event] = await eventually(lambda: pods.events("FieldsIgnored"))
        assert "spec.dnsPolicy" in event["message"]
        await pods.until("a")
        assert await inside(pods, "a", "os.environ['KUBERNETES_SERVICE_HOST']") == "127.0.0.1"
