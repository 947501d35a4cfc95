import asyncio

import pytest

from hushkube.api.kinds import LEASES, NODES, PODS
from hushkube.api.objects import find_condition, has_condition, labels_of
from hushkube.api.strategy import PatchType
from hushkube.link.lease import LinkState
from hushkube.node.launch import hollow_fleet
from hushkube.node.settings import FleetSettings
from tests.rigs.cluster import running_cluster
from tests.rigs.nodes import Pods, is_ready, uplink_of

pytestmark = pytest.mark.virtual_time

LONG_AGO = "2020-01-01T00:00:00Z"
DECLARED = {"hollow.hushkube.io/node": "true"}
STATUS = {
    "capacity": {"cpu": "4", "memory": "8Gi", "pods": "20", "example.com/gpu": "2"},
    "allocatable": {"cpu": "3500m", "memory": "8Gi", "pods": "20", "example.com/gpu": "2"},
    "addresses": [{"type": "InternalIP", "address": "192.0.2.7"}],
    "nodeInfo": {"kubeletVersion": "v1.31.2", "architecture": "arm64", "osImage": "Debian"},
    "conditions": [
        {"type": kind, "status": status, "reason": "Theirs", "lastTransitionTime": LONG_AGO}
        for kind, status in {
            "Ready": "True",
            "MemoryPressure": "False",
            "DiskPressure": "True",
            "PIDPressure": "False",
        }.items()
    ],
}


async def declare(cluster, name="n", annotations=DECLARED, **parts):
    node = await cluster.client.create(NODES, {"metadata": {"name": name, "annotations": annotations}, **parts})
    await asyncio.sleep(1)
    return node


async def patch_status(cluster, **status):
    await cluster.client.patch(NODES, "", "n", {"status": status}, how=PatchType.STRATEGIC, subresource="status")
    await asyncio.sleep(1)


async def the_node(cluster):
    return await cluster.client.get(NODES, "", "n")


async def lose_and_revive(cluster):
    cluster.plane.hub.disconnect("n")
    cluster.plane.hub.liveness.declare("n", LinkState.SILENT)
    await asyncio.sleep(5)
    assert has_condition(await the_node(cluster), "Ready", "Unknown")
    cluster.plane.hub.reconnect("n")
    await asyncio.sleep(5)


async def test_a_bare_node_comes_alive_and_runs_pods():
    async with running_cluster() as cluster:
        await declare(cluster, spec={"podCIDR": "198.51.100.0/24"})
        node = await the_node(cluster)
        assert is_ready(node) and "taints" not in node["spec"]
        assert labels_of(node)["kubernetes.io/hostname"] == "n" and node["status"]["allocatable"]["pods"] == "110"
        pods = Pods(cluster, node="")
        await pods.run("p")
        await asyncio.sleep(1)
        (pod,) = await pods.all()
        assert is_ready(pod) and pod["status"]["podIP"] == "198.51.100.2"
        assert pod["status"]["hostIP"] == node["status"]["addresses"][0]["address"] == "10.64.0.1"


async def test_a_node_without_the_annotation_is_left_alone():
    async with running_cluster() as cluster:
        await declare(cluster, annotations={"kwok.x-k8s.io/node": "fake"})
        assert not cluster.plane.hub.attached()


async def test_the_status_that_a_node_was_created_with_stays_through_a_restart_in_silence():
    async with running_cluster() as cluster:
        created = await declare(cluster, status=STATUS)
        await cluster.restart()
        await asyncio.sleep(5)
        revision = cluster.revision
        await asyncio.sleep(600)
        assert (await the_node(cluster))["status"] == created["status"]
        assert cluster.revision == revision and "n" in cluster.plane.hub.attached()
        assert cluster.env.metrics.total("hushkube_report_items_total") == 0


async def test_changes_of_the_status_stay_even_after_the_node_was_lost():
    async with running_cluster() as cluster:
        await declare(cluster, status={"capacity": {"cpu": "4", "memory": "1Gi"}, "allocatable": {"cpu": "3"}})
        pressure = {"type": "MemoryPressure", "status": "True", "reason": "Mine"}
        await patch_status(cluster, capacity={"cpu": "8", "memory": "2Gi"}, conditions=[pressure])
        await lose_and_revive(cluster)
        node = await the_node(cluster)
        assert node["status"]["allocatable"] == {"cpu": "3", "memory": "2Gi", "pods": "110"}
        assert is_ready(node) and find_condition(node, "MemoryPressure")["reason"] == "Mine"
        assert [taint["key"] for taint in node["spec"]["taints"]] == ["node.kubernetes.io/memory-pressure"]


async def test_pressure_from_usage_passes_again():
    async with running_cluster() as cluster:
        await declare(cluster, status={"capacity": {"memory": "1Gi"}})
        await Pods(cluster, node="n").run("p", metadata={"annotations": {"hollow.hushkube.io/memory-usage": "2Gi"}})
        await asyncio.sleep(10)
        assert has_condition(await the_node(cluster), "MemoryPressure")
        await asyncio.sleep(400)
        assert has_condition(await the_node(cluster), "MemoryPressure", "False")


@pytest.mark.parametrize("is_down", [False, True])
async def test_a_deleted_node_is_not_made_again_and_its_name_can_be_reused(is_down):
    async with running_cluster() as cluster:
        await declare(cluster)
        if is_down:
            cluster.plane.hub.disconnect("n")
        await cluster.client.delete(NODES, "", "n")
        await asyncio.sleep(60)
        assert not await cluster.client.list(NODES) and not await cluster.client.list(LEASES, "kube-node-lease")
        await declare(cluster)
        await cluster.client.delete(NODES, "", "n")
        await declare(cluster, status={"capacity": {"cpu": "2"}})
        await asyncio.sleep(60)
        node = await the_node(cluster)
        assert is_ready(node) and node["status"]["allocatable"]["cpu"] == "2"


async def test_a_fleet_cannot_take_a_declared_node_and_says_so_once(caplog):
    async with running_cluster() as cluster:
        created = await declare(cluster, "hollow-0", status=STATUS)
        async with hollow_fleet(FleetSettings(1), uplink_of(cluster)):
            await asyncio.sleep(60)
            assert (await cluster.client.get(NODES, "", "hollow-0"))["status"] == created["status"]
        assert [record.getMessage() for record in caplog.records if "hollow-0" in record.getMessage()] == [
            "node hollow-0 is left to the server, since its Node is declared"
        ]


def foreign(phase, state, *, ready=False, **more):
    container = {"name": "main", "image": "i", "imageID": "", "ready": ready, "restartCount": 3, "state": state, **more}
    conditions = [{"type": kind, "status": str(ready)} for kind in ("Ready", "ContainersReady")]
    return {"phase": phase, "startTime": LONG_AGO, "conditions": conditions, "containerStatuses": [container]}


ENDED = {"terminated": {"exitCode": 1, "reason": "Error", "containerID": "containerd://1"}}
FOREIGN = {
    "running": foreign("Running", {"running": {"startedAt": LONG_AGO}}, ready=True, containerID="containerd://1"),
    "pending": foreign("Pending", {"waiting": {"reason": "ImagePullBackOff"}}),
    "creating": foreign("Pending", {"waiting": {"reason": "ContainerCreating"}}),
    "crashing": foreign("Running", {"waiting": {"reason": "CrashLoopBackOff"}}, lastState=ENDED),
    "failed": foreign("Failed", ENDED, containerID="containerd://1"),
}


async def bring_foreign_pods(cluster):
    await asyncio.sleep(1)
    pods = Pods(cluster, node="n")
    for name, status in FOREIGN.items():
        await pods.run(name)
        await cluster.client.patch(PODS, "default", name, {"status": status}, subresource="status")
    before = await pods.all()
    await declare(cluster, status=STATUS)
    return pods, before


async def test_pods_that_came_with_a_status_rest_until_they_are_deleted():
    async with running_cluster() as cluster:
        pods, before = await bring_foreign_pods(cluster)
        await cluster.restart()
        await asyncio.sleep(3600)
        assert await pods.all() == before
        assert cluster.env.metrics.total("hushkube_report_items_total") == 0
        for name in FOREIGN:
            await cluster.client.delete(PODS, "default", name)
        await asyncio.sleep(5)
        assert not await pods.all()


async def test_a_resting_pod_is_ready_again_after_its_node_and_obeys_an_annotation():
    async with running_cluster() as cluster:
        await bring_foreign_pods(cluster)
        await lose_and_revive(cluster)
        assert is_ready(await cluster.client.get(PODS, "default", "running"))
        patch = {"metadata": {"annotations": {"hollow.hushkube.io/exit-code": "7"}}}
        await cluster.client.patch(PODS, "default", "running", patch)
        await asyncio.sleep(5)
        (container,) = (await cluster.client.get(PODS, "default", "running"))["status"]["containerStatuses"]
        assert container["lastState"]["terminated"]["exitCode"] == 7
