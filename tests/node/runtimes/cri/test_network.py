"""Pods' addresses, Services, DNS and ports on one containerd node, and beside another cluster's."""

import asyncio
import subprocess

from hushkube.api.kinds import NODES, SERVICES
from hushkube.api.wellknown import POD_SUBNET_LABEL
from hushkube.link.messages import Connect
from hushkube.node.network.addresses import BLOCKS, Subnet, block_of
from tests.rigs.containers import IMAGE, container_node, web_server
from tests.rigs.images import image_file
from tests.rigs.network import ELSEWHERE
from tests.rigs.nodes import running_node, shell, started
from tests.rigs.policy_scene import compare_with_the_model
from tests.rigs.ports import free_port
from tests.rigs.waiting import eventually

REQUEST = b"GET / HTTP/1.0\r\n\r\n"


async def fetch(host, port):
    try:
        reader, writer = await asyncio.open_connection(host, port)
    except ConnectionError:
        return None
    writer.write(REQUEST)
    answer = await reader.read()
    writer.close()
    return answer.decode().rpartition("\r\n")[2].strip()


async def answer_as_api(reader, writer):
    await reader.readuntil(b"\r\n\r\n")
    writer.write(b"HTTP/1.0 200 OK\r\n\r\napi\n")
    writer.close()


async def serve(pods, name, *, node_port=None, **spec):
    await pods.run(name, web_server(), metadata={"labels": {"app": name}})
    spec = {"selector": {"app": name}, "ports": [{"port": 80, "nodePort": node_port}], **spec}
    await pods.client.create(SERVICES, {"metadata": {"namespace": "default", "name": "web"}, "spec": spec})
    return await started(pods, name)


async def gets(pods, name, url, page):
    async def look():
        return await shell(pods, name, f"timeout 5 wget -qO- {url} || true") == f"{page}\n"

    await eventually(look)


async def test_pods_reach_each_other_services_and_names_and_the_host_reaches_them(tmp_path):
    async with container_node(tmp_path) as pods:
        host_port = free_port()
        node_port = 30123
        probe = {"httpGet": {"port": 80}, "periodSeconds": 1}
        await pods.run("b", web_server(ports=[{"containerPort": 80, "hostPort": host_port}], readinessProbe=probe))
        await pods.run("shy", web_server("127.0.0.1:80"))
        address = (await serve(pods, "a", type="NodePort", node_port=node_port))["status"]["podIP"]
        await pods.until("b")
        for url in (address, "web", "web.default.svc.cluster.local"):
            await gets(pods, "b", url, "a")
        await gets(pods, "a", "web", "a")
        assert ELSEWHERE["outside.test."] in await shell(pods, "b", "nslookup -type=a outside.test.")
        assert [await fetch(address, 80), await fetch("127.0.0.1", node_port)] == ["a", "a"]
        assert await fetch("127.0.0.1", host_port) == "b"
        await started(pods, "shy")
        assert (await pods.read("shy", Connect(80), b"\0" + REQUEST))[0].endswith("shy\n")
        async with await asyncio.start_server(answer_as_api, "127.0.0.1", 6443):
            await gets(pods, "b", "$KUBERNETES_SERVICE_HOST:443", "api")


async def test_generated_policies_let_through_what_a_plain_model_does(tmp_path):
    async with container_node(tmp_path) as pods:
        await compare_with_the_model([pods], seed=2, rounds=25)


async def test_two_clusters_with_one_node_name_and_one_cluster_ip_share_a_machine(tmp_path):
    images = (image_file(tmp_path, IMAGE),)
    async with (
        container_node(tmp_path / "one") as one,
        running_node(tmp_path / "two", "containerd", controllers="endpointslice", images=images) as two,
    ):
        clusters = {"one": one, "two": two}
        served = await asyncio.gather(*(serve(pods, name, clusterIP="10.96.0.80") for name, pods in clusters.items()))
        assert served[0]["status"]["podIP"] != served[1]["status"]["podIP"]
        for name, pods in clusters.items():
            await gets(pods, name, "10.96.0.80", name)


async def test_a_node_keeps_off_the_subnets_of_others_and_routes_only_those_that_are_well_named(tmp_path):
    async with container_node(tmp_path) as pods:

        async def own_subnet():
            return (await pods.client.get(NODES, "", pods.node))["metadata"]["labels"][POD_SUBNET_LABEL]

        usual = await own_subnet()
        await pods.agent.stop()
        status = {"addresses": [{"type": "InternalIP", "address": "192.0.2.9"}]}
        for name, subnet in {"rival": usual, "greedy": "192.0.2.0", "garbled": "x"}.items():
            await pods.client.create(
                NODES, {"metadata": {"name": name, "labels": {POD_SUBNET_LABEL: subnet}}, "status": status}
            )
        pods.agent.start()

        async def has_moved():
            return await own_subnet() != usual

        await eventually(has_moved, 30)
        routes = subprocess.check_output(["ip", "route"], text=True).splitlines()
        assert {route.split()[0] for route in routes if "hushkube" in route} == {
            f"{usual}/22",
            f"{await own_subnet()}/22",
        }


async def test_no_label_of_another_node_routes_the_hosts_own_networks(tmp_path, caplog):
    def routed(address):
        return "hushkube" in subprocess.check_output(["ip", "route", "show", "match", address], text=True)

    async with container_node(tmp_path) as pods:
        await pods.run("a")
        own = block_of((await pods.until("a"))["status"]["podIP"])
        lan, host, router, machine, free = (str(Subnet((own + step) % BLOCKS).network[9]) for step in range(1, 6))
        script = f"""address add {lan}/24 dev lan
            address add {host}/8 dev lan noprefixroute
            route add 203.0.113.0/24 via {router} dev lan onlink"""
        subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=True)
        for number, address in enumerate((lan, host, router, machine, free)):
            status = {"addresses": [{"type": "InternalIP", "address": machine}]}
            metadata = {"name": f"other{number}", "labels": {POD_SUBNET_LABEL: address}}
            await pods.client.create(NODES, {"metadata": metadata, "status": status})
        await eventually(lambda: routed(free))
        assert not [*filter(routed, (lan, host, router, machine))]
        assert "node other0" in caplog.text
