import asyncio

import pytest

from hushkube.api.kinds import JOBS, NODES, PODS
from hushkube.api.objects import has_condition, labels_of
from hushkube.api.wellknown import ZONE_LABEL
from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.node.launch import hollow_fleet
from hushkube.node.runtimes.hollow.driver import fleet_machines
from hushkube.node.runtimes.hollow.rulebook import RuleBook
from hushkube.node.settings import FleetSettings
from hushkube.node.transports import link
from hushkube.server.link import session
from tests.rigs.cluster import running_cluster
from tests.rigs.nodes import Pods, container, is_ready, uplink_of
from tests.rigs.wire import Wire

pytestmark = pytest.mark.virtual_time


async def test_nodes_have_the_capacity_labels_taints_and_zones_that_they_are_given():
    taint = {"key": "fake", "effect": "NoSchedule"}
    settings = FleetSettings(3, "sim", capacity={"cpu": "0.5"}, labels={"a": "b"}, taints=(taint,), zones=("x", "y"))
    async with running_cluster() as cluster, hollow_fleet(settings, uplink_of(cluster)):
        await asyncio.sleep(5)
        nodes = await cluster.client.list(NODES)
        assert [(node["metadata"]["name"], labels_of(node)[ZONE_LABEL]) for node in nodes] == [
            ("sim-0", "x"),
            ("sim-1", "y"),
            ("sim-2", "x"),
        ]
        for node in nodes:
            assert is_ready(node) and labels_of(node)["a"] == "b" and node["spec"]["taints"] == [taint]
            assert node["status"]["allocatable"]["cpu"] == "500m"
        assert cluster.env.metrics.total("hushkube_report_items_total") == 0


@pytest.mark.parametrize("link_per_node", [False, True])
async def test_pods_keep_distinct_addresses_across_restarts_of_the_fleet_and_the_server(link_per_node):
    async with running_cluster() as cluster:
        pods = Pods(cluster, node="")
        wire = Wire(cluster.dialer, cluster.env)
        for life in range(3):
            async with hollow_fleet(FleetSettings(5, link_per_node=link_per_node), uplink_of(cluster, wire)):
                await asyncio.sleep(0.5)
                assert len(wire.dials) == (5 if link_per_node else 1)
                await asyncio.gather(*(pods.run(f"p{life}-{index}") for index in range(20)))
                await asyncio.sleep(1)
                before = await pods.all(), await cluster.client.list(NODES)
                await cluster.restart()
                await asyncio.sleep(30)
                assert (await pods.all(), await cluster.client.list(NODES)) == before
                wire.dials.clear()
        assert len({pod["status"]["podIP"] for pod in await pods.all() if is_ready(pod)}) == 60
        assert cluster.env.metrics.total("hushkube_report_items_total", type="PodStatus") == 60
        assert cluster.env.metrics.total("hushkube_local_requests_total", client="system:kubelet") == 0


async def test_a_jobs_pods_complete():
    template = {"spec": {"restartPolicy": "Never", "containers": [container()]}}
    job = {"metadata": {"namespace": "default", "name": "j"}, "spec": {"completions": 3, "template": template}}
    async with running_cluster(hollow_nodes=1) as cluster:
        await cluster.client.create(JOBS, job)
        await asyncio.sleep(10)
        assert has_condition(await cluster.client.get(JOBS, "default", "j"), "Complete")
        assert [pod["status"]["phase"] for pod in await cluster.client.list(PODS)] == ["Succeeded"] * 3


async def test_a_fleet_attaches_more_nodes_than_may_wait_at_the_server(monkeypatch):
    monkeypatch.setattr(session, "MAX_INBOX", 10)
    monkeypatch.setattr(link, "UNANSWERED_ATTACHES", 8)
    async with running_cluster() as cluster:
        wire = Wire(cluster.dialer, cluster.env)
        async with hollow_fleet(FleetSettings(50), uplink_of(cluster, wire)):
            await asyncio.sleep(5)
            assert sum(map(is_ready, await cluster.client.list(NODES))) == 50 and len(wire.dials) == 1


async def test_a_fleet_of_up_to_65536_nodes_has_an_address_for_every_pod():
    machines = fleet_machines(FleetSettings(65_536), Clock(), RuleBook())
    addresses = [runtime.addresses for _, runtime in (next(machines), next(machines))]
    taken = {each.host for each in addresses} | {each.take() for each in addresses for _ in range(110)}
    assert len(taken) == 2 * 111 and None not in taken
    with pytest.raises(FatalError, match="addresses for 65536 nodes"):
        next(fleet_machines(FleetSettings(65_537), Clock(), RuleBook()))
