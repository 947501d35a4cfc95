"""Services, from pods and from the host."""

import asyncio
import random
import socket
from contextlib import closing, suppress

import pytest

from hushkube.api.kinds import ENDPOINTS, SERVICES
from hushkube.base.clock import Clock
from hushkube.node.network.proxy.backends import Backends
from tests.rigs.network import GATED, becomes, expose, greeting, inside, networked_node, serve, set_gate
from tests.rigs.ports import free_port
from tests.rigs.waiting import eventually


async def ingress(pods):
    return (await pods.client.get(SERVICES, "default", "web"))["status"]["loadBalancer"].get("ingress")


async def test_a_cluster_ip_leads_to_ready_pods_only_and_refuses_with_none(tmp_path):
    async with networked_node(tmp_path) as pods:
        address = (await expose(pods, port=81))["spec"]["clusterIP"]
        await pods.run("client")
        await pods.until("client")
        for ask in ("tcp", "udp"):
            await becomes(pods, "client", f"{ask}('{address}', 81)", "ConnectionRefusedError")
        serving = asyncio.gather(serve(pods, "a"), serve(pods, "b", **GATED))
        await eventually(lambda: pods.get("b"))
        await set_gate(pods, "b", "True")
        await serving
        everyone = "[{ask('web', 81) for _ in range(40)} for ask in (tcp, udp)]"
        await becomes(pods, "client", everyone, [{"a", "b"}] * 2)
        await set_gate(pods, "b", "False")
        await becomes(pods, "client", everyone, [{"a"}] * 2)
        assert await inside(pods, "a", "tcp('web', 81)") == "a"
        await pods.client.delete(SERVICES, "default", "web")
        await becomes(pods, "client", f"tcp('{address}', 81)", "ConnectionRefusedError")


async def test_session_affinity_keeps_a_client_with_one_pod(tmp_path):
    async with networked_node(tmp_path) as pods:
        await expose(pods, sessionAffinity="ClientIP")
        await asyncio.gather(serve(pods, "a"), serve(pods, "b"))
        assert len(await inside(pods, "a", "{tcp('web') for _ in range(10)}")) == 1


@pytest.mark.parametrize("links", [True, False])
async def test_variables_name_the_services_that_were_there_first(tmp_path, links):
    async with networked_node(tmp_path) as pods:
        address = (await expose(pods, "my-web"))["spec"]["clusterIP"]
        await serve(pods, "a", enableServiceLinks=links)
        found = await inside(pods, "a", "dict(os.environ)")
        expected = {"SERVICE_HOST": address, "SERVICE_PORT_UDP": "80", "PORT": f"tcp://{address}:80"}
        assert {name: found.get(f"MY_WEB_{name}") for name in expected} == (
            expected if links else dict.fromkeys(expected)
        )
        assert found["KUBERNETES_PORT_443_TCP_ADDR"] == "10.96.0.1"


async def test_a_load_balancer_waits_for_its_port_then_carries_much_data_and_a_half_close(tmp_path):
    port = free_port()
    sent = random.Random(1).randbytes(20 << 20)
    async with networked_node(tmp_path) as pods:
        await serve(pods, "a")
        with socket.create_server(("127.0.0.1", port)):
            service = await expose(pods, port=port, type="LoadBalancer")
            [event] = await eventually(lambda: pods.events("PortUnavailable"))
            assert f"load balancer 127.0.0.1:{port}/TCP: Address already in use" in event["message"]
            assert await eventually(lambda: greeting(service["spec"]["ports"][0]["nodePort"])) == "a"
            assert not await ingress(pods)
        assert await eventually(lambda: ingress(pods)) == [{"ip": "127.0.0.1", "ipMode": "Proxy"}]
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            assert await reader.readline() == b"a\n"
            await pods.client.delete(SERVICES, "default", "web")  # which leaves open connections alone
            writer.write(sent)
            writer.write_eof()
            await asyncio.sleep(0.3)  # so that every buffer on the way fills
            assert await reader.read() == sent
        assert await greeting(port) is None


async def test_pods_reach_an_external_ip_and_only_chosen_clients_a_load_balancer(tmp_path):
    port = free_port()
    async with networked_node(tmp_path) as pods:
        await asyncio.gather(serve(pods, "a"), pods.run("client"))
        await pods.until("client")
        fields = {"type": "LoadBalancer", "externalIPs": ["10.127.255.1"], "loadBalancerSourceRanges": ["127.0.0.2/32"]}
        await expose(pods, port=port, **fields)
        await eventually(lambda: ingress(pods))
        assert await eventually(lambda: greeted(port, "127.0.0.2")) == b"a\n"
        assert not await greeted(port, "127.0.0.1")
        await becomes(pods, "client", f"tcp('10.127.255.1', {port})", "a")


async def greeted(port, source):
    with suppress(ConnectionError):
        reader, writer = await asyncio.open_connection("127.0.0.1", port, local_addr=(source, 0))
        with closing(writer):
            return await reader.readline()
    return None


async def test_endpoints_of_other_nodes_get_nothing(tmp_path):
    async with networked_node(tmp_path) as pods:
        address = await serve(pods, "a")
        for name, node in (("far", "other"), ("near", pods.node)):
            await expose(pods, name, selector=None, ports=[{"port": 80}])
            subset = {"addresses": [{"ip": address, "nodeName": node}], "ports": [{"port": 80}]}
            await pods.client.create(ENDPOINTS, {"metadata": {"name": name}, "subsets": [subset]})
        await becomes(pods, "a", "tcp('near')", "a")
        assert await inside(pods, "a", "tcp('far')") == "ConnectionRefusedError"


async def test_a_service_whose_endpoint_is_itself_does_not_loop(tmp_path):
    async with networked_node(tmp_path) as pods:
        await serve(pods, "a")
        address = (await expose(pods, selector=None, ports=[{"port": 80}]))["spec"]["clusterIP"]
        subset = {"addresses": [{"ip": address}], "ports": [{"port": 80}]}
        await pods.client.create(ENDPOINTS, {"metadata": {"name": "web"}, "subsets": [subset]})
        await becomes(pods, "a", "tcp('web')", "ConnectionRefusedError")


def test_affinity_ends_with_its_time_or_its_endpoint_and_a_failure_leads_to_the_others():
    now = [0.0]
    backends = Backends(Clock(monotonic=lambda: now[0]), ["a", "b", "c"])
    backends.affinity = 10
    first = next(backends.candidates("client"))
    now[0] = 9
    assert next(backends.candidates("client")) == first
    now[0] = 20
    second = next(backends.candidates("client"))
    assert second != first
    backends.addresses = sorted({"a", "b", "c"} - {second})
    assert sorted(backends.candidates("client")) == backends.addresses
