"""The same reporter over watches, patches and a Lease."""

import asyncio

import pytest

from hushkube.api.kinds import NODES, SECRETS
from hushkube.api.objects import is_finished
from hushkube.node.launch import hollow_fleet
from hushkube.node.settings import FleetSettings
from tests.rigs.cluster import running_cluster
from tests.rigs.nodes import Pods, container, hollow, is_ready, outcome, running_node, uplink_of, waiting_reason

pytestmark = pytest.mark.virtual_time


def requests(cluster, **labels):
    return cluster.env.metrics.total("hushkube_local_requests_total", client="system:kubelet", **labels)


async def test_a_pods_whole_life_costs_two_patches_and_a_delete(tmp_path):
    async with running_node(tmp_path, controllers="*", heartbeat="lease") as pods:
        await pods.run("a")
        await pods.until("a")
        await pods.delete("a")
        await pods.gone("a")
        await asyncio.sleep(60)
        counts = [requests(pods.cluster, verb=verb, resource="pods") for verb in ("GET", "PATCH", "DELETE")]
        assert counts == [0, 2, 1] and not pods.wire.dials


async def test_a_steady_node_only_renews_its_lease_and_stays_ready(tmp_path):
    async with running_node(tmp_path, controllers="*", heartbeat="lease") as pods:
        await pods.run("a")
        await asyncio.sleep(5)
        before = requests(pods.cluster), requests(pods.cluster, resource="leases"), await pods.client.list(NODES)
        await asyncio.sleep(600)
        renewals = requests(pods.cluster, resource="leases") - before[1]
        assert 60 <= renewals <= 67 and requests(pods.cluster) - before[0] == renewals
        assert await pods.client.list(NODES) == before[2]


async def test_a_falsified_status_is_repaired_and_a_restart_writes_nothing(tmp_path):
    async with running_node(tmp_path, heartbeat="lease", keep_pods=True) as pods:
        await pods.run("a", annotations=hollow(run_time=100, exit_code=4), restartPolicy="Never")
        await pods.until("a")
        await pods.patch("a", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, "status")
        before = await pods.until("a")
        await pods.agent.cancel()
        pods.agent.start()
        await asyncio.sleep(50)
        assert await pods.get("a") == before
        assert outcome(await pods.until("a", is_finished, within=60)) == ("Failed", 4)


async def test_a_fleet_watches_each_source_once_and_only_while_it_is_used():
    user = container(envFrom=[{"secretRef": {"name": "late"}}])
    async with (
        running_cluster() as cluster,
        hollow_fleet(FleetSettings(3, heartbeat="lease"), uplink_of(cluster)) as nodes,
    ):
        pods = Pods(cluster, node="")
        await asyncio.sleep(1)
        for name in "abcdef":
            await pods.run(name, user)
            await pods.until(name, lambda pod: waiting_reason(pod) == "CreateContainerConfigError")
        await cluster.client.create(SECRETS, {"metadata": {"namespace": "default", "name": "late"}})
        await asyncio.sleep(1)
        assert all(map(is_ready, await pods.all())) and requests(cluster, resource="secrets") == 1
        for name in "abcdef":
            await pods.delete(name, grace=0)
        await asyncio.sleep(2)
        assert [len(node.known_revisions()) for node in nodes.values()] == [1, 1, 1]
