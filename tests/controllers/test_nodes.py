import asyncio

import pytest

from hushkube.api.kinds import (
    LEASES,
    NODES,
    PODS,
)
from hushkube.api.objects import (
    is_deleting,
    micro_timestamp,
)
from hushkube.api.strategy import PatchType
from hushkube.controllers.nodes.eviction import is_outage
from hushkube.link import lease
from tests.rigs.workloads import (
    Shop,
    is_serving,
    names,
    node,
    pod,
    running_shop,
    said,
)

pytestmark = pytest.mark.virtual_time


UNREACHABLE = "node.kubernetes.io/unreachable"


def taints(shop, name):
    return [
        (each["key"].rpartition("/")[2], each["effect"]) for each in shop.get(NODES, name)["spec"].get("taints", ())
    ]


def tolerating(seconds, key=UNREACHABLE):
    return [{"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]


async def write_lease(shop, name, state=None):
    """As the server does for a node on a link, or without a state as a kubelet does."""
    now = micro_timestamp(shop.cluster.env.clock.now())
    marks = {lease.STATE: state, lease.SINCE: now} if state else {}
    body = {"metadata": {"name": name, "annotations": marks}, "spec": {"renewTime": now}}
    leases = Shop(shop.cluster, lease.NAMESPACE)
    await (leases.patch(LEASES, name, body) if leases.get(LEASES, name) else leases.create(LEASES, body))


async def set_condition(shop, name, kind, status):
    await shop.patch(
        NODES, name, {"status": {"conditions": [{"type": kind, "status": status}]}}, "status", PatchType.STRATEGIC
    )


async def populate(shop, nodes, toleration=60):
    for name in nodes:
        await shop.add_nodes(node(name))
        await shop.create(PODS, pod(name, nodeName=name, tolerations=tolerating(toleration)))
    await shop.start_pods()


def evicted(shop):
    return names(filter(is_deleting, shop.all(PODS)))


@pytest.mark.parametrize(
    ("nodes", "unhealthy", "expected"), [(0, 0, False), (1, 1, True), (3, 2, False), (5, 3, True), (6, 3, False)]
)
def test_what_counts_as_an_outage(nodes, unhealthy, expected):
    assert is_outage(nodes, unhealthy) == expected


async def test_a_closed_link_marks_the_node_and_silence_evicts_its_pods_also_across_a_restart():
    async with running_shop() as shop:
        await populate(shop, "ab")
        await write_lease(shop, "a", "closed")
        assert said(shop.get(NODES, "a"), "Ready") == ("Unknown", "NodeStatusUnknown")
        assert taints(shop, "a") == [("unreachable", "NoSchedule")] and is_serving(shop.get(PODS, "a"))
        await write_lease(shop, "a", "silent")
        assert ("unreachable", "NoExecute") in taints(shop, "a") and not is_serving(shop.get(PODS, "a"))
        await shop.wait(40)
        await shop.cluster.restart()
        await shop.wait(19)
        assert evicted(shop) == []
        await shop.wait(3)
        assert evicted(shop) == ["a"] and said(shop.get(PODS, "a"), "DisruptionTarget") == (
            "True",
            "DeletionByTaintManager",
        )


async def test_a_node_that_returns_in_time_keeps_its_pods():
    async with running_shop() as shop:
        await populate(shop, "ab")
        await write_lease(shop, "a", "silent")
        await write_lease(shop, "a", "attached")
        await set_condition(shop, "a", "Ready", "True")
        assert taints(shop, "a") == [] and await shop.is_silent()


async def test_a_node_that_renews_its_lease_is_judged_by_it_on_real_time():
    async with running_shop(node_grace_seconds=50) as shop:
        await shop.add_nodes(node("a"))
        for _ in range(4):
            await shop.wait(40)
            await write_lease(shop, "a")
        shop.cluster.env.clock.advance(3600)
        await shop.wait(45)
        await shop.cluster.restart()
        await shop.wait(45)
        assert taints(shop, "a") == []
        await shop.wait(6)
        assert taints(shop, "a") == [("unreachable", "NoSchedule"), ("unreachable", "NoExecute")]


async def test_silence_while_we_were_stalled_proves_nothing():
    async with running_shop(node_grace_seconds=50) as shop:
        await shop.add_nodes(node("a"))
        asyncio.get_running_loop()._jumping.now += 120
        await shop.wait(45)
        assert taints(shop, "a") == []
        await shop.wait(6)
        assert taints(shop, "a")


async def test_taints_follow_conditions_and_cordons_and_leave_others_alone():
    async with running_shop() as shop:
        await shop.add_nodes(node("a", taints=[{"key": "team", "effect": "NoSchedule"}], unschedulable=True))
        await set_condition(shop, "a", "DiskPressure", "True")
        assert [key for key, _ in taints(shop, "a")] == ["team", "unschedulable", "disk-pressure"]
        await shop.set(NODES, "a", unschedulable=False)
        await set_condition(shop, "a", "DiskPressure", "False")
        await set_condition(shop, "a", "Ready", "False")
        assert taints(shop, "a") == [("team", "NoSchedule"), ("not-ready", "NoSchedule"), ("not-ready", "NoExecute")]


async def test_a_deliberate_taint_evicts_by_toleration():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        for name, tolerations in (("none", []), ("brief", tolerating(30, "team")), ("ever", tolerating(None, "team"))):
            await shop.create(PODS, pod(name, tolerations=tolerations))
        await shop.set(NODES, "a", taints=[{"key": "team", "effect": "NoExecute"}])
        assert evicted(shop) == ["none"]
        await shop.wait(31)
        assert evicted(shop) == ["brief", "none"]


async def test_unhealthy_nodes_are_emptied_one_after_another():
    async with running_shop(eviction_nodes_per_second=0.1) as shop:
        await populate(shop, "abcd")
        for name in "ab":
            await write_lease(shop, name, "silent")
        await shop.wait(65)
        assert evicted(shop) == ["a"]
        await shop.wait(10)
        assert evicted(shop) == ["a", "b"]


async def test_evictions_stop_in_an_outage_and_the_clock_starts_again_after_it():
    async with running_shop() as shop:
        await populate(shop, "abcd")
        for name in "abc":
            await write_lease(shop, name, "silent")
        await shop.wait(600)
        await write_lease(shop, "a", "attached")
        await set_condition(shop, "a", "Ready", "True")
        await shop.wait(58)
        assert evicted(shop) == []
        await shop.wait(5)
        assert evicted(shop) == ["b", "c"]


async def test_pods_are_collected_when_their_node_stays_deleted():
    async with running_shop() as shop:
        await populate(shop, "ab")
        await shop.delete(NODES, "a")
        await shop.delete(NODES, "b")
        await shop.wait(38)
        await shop.add_nodes(node("b"))
        assert names(shop.all(PODS)) == ["a", "b"]
        await shop.wait(100)
        assert names(shop.all(PODS)) == ["b"]


async def test_terminating_pods_are_removed_from_a_node_that_is_out_of_service():
    async with running_shop() as shop:
        await populate(shop, "ab")
        await write_lease(shop, "a", "silent")
        await shop.set(NODES, "a", taints=[{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}])
        assert names(shop.all(PODS)) == ["b"]
