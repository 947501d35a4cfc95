import asyncio
from collections import Counter

import pytest

from hushkube.api.kinds import NAMESPACES, NODES, PODS, REPLICA_SETS
from hushkube.api.objects import find_condition
from hushkube.scheduler import scores
from tests.rigs.workloads import (
    PREFERRED,
    REQUIRED,
    ZONE,
    Shop,
    node,
    pod,
    pod_rule,
    running_shop,
    spread,
    template,
    workload,
)

pytestmark = pytest.mark.virtual_time


def unschedulable_message(shop, name):
    return find_condition(shop.get(PODS, name), "PodScheduled")["message"]


def pod_counts(shop, by=lambda name: name):
    return Counter(name and by(name) for name in shop.placement().values())


async def add_zoned_nodes(shop, *nodes):
    """A node's zone is the first letter of its name."""
    await shop.add_nodes(*(node(name, labels={ZONE: name[0]}) for name in nodes))


async def test_it_says_why_a_pod_does_not_fit_and_places_it_when_room_is_made():
    async with running_shop() as shop:
        await shop.create(PODS, pod("first", cpu="600m"))
        assert unschedulable_message(shop, "first") == "no nodes available to schedule pods"
        await shop.add_nodes(
            node("a", cpu="1"),
            node("b", unschedulable=True),
            node("c", taints=[{"key": "team", "value": "data", "effect": "NoSchedule"}]),
        )
        await shop.create(PODS, pod("second", cpu="600m"))
        assert unschedulable_message(shop, "second") == (
            "0/3 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint {team: data}, "
            "1 node(s) were unschedulable. preemption: 0/3 nodes are available: "
            "1 No preemption victims found for incoming pod, 2 Preemption is not helpful for scheduling."
        )
        assert await shop.is_silent()
        await shop.report("first", "Succeeded")
        assert shop.placement()["second"] == "a" and len(shop.events("Scheduled")) == 2


async def test_a_freed_place_costs_two_attempts_however_many_pods_wait():
    async with running_shop("*,-replicaset") as shop:
        await shop.add_nodes(node("a", pods="1"))
        for number in range(50):
            await shop.create(PODS, pod(f"p{number}"))
        attempts = shop.cluster.env.metrics.total("scheduler_schedule_attempts_total")
        await shop.delete(PODS, "p0", gracePeriodSeconds=0)
        assert shop.placement()["p1"] == "a"
        assert shop.cluster.env.metrics.total("scheduler_schedule_attempts_total") == attempts + 2
        await shop.add_nodes(node("b"))
        assert pod_counts(shop) == {"a": 1, "b": 48}


async def test_replicas_spread_over_zones_and_nodes_even_onto_a_busier_one():
    async with running_shop() as shop:
        await add_zoned_nodes(shop, "e1", "e2", "w1", "w2")
        await shop.create(PODS, pod("busy", "other", cpu="3", nodeName="e1"))
        await shop.create(REPLICA_SETS, workload(2))
        assert pod_counts(shop, lambda name: name[0]) == {"e": 2, "w": 1}
        await shop.set(REPLICA_SETS, "web", replicas=8)
        assert pod_counts(shop) == {"e1": 3, "e2": 2, "w1": 2, "w2": 2}


async def test_preferences_outweigh_emptiness():
    async with running_shop() as shop:
        await shop.add_nodes(
            node("a", taints=[{"key": "old", "effect": "PreferNoSchedule"}]),
            node("b"),
            node("c", labels={"disk": "ssd"}),
        )
        await shop.create(PODS, pod("db", "db", cpu="3", nodeName="c"))
        await shop.create(PODS, pod("plain"))
        fast = {"weight": 1, "preference": {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}}
        await shop.create(PODS, pod("fast", affinity={"nodeAffinity": {PREFERRED: [fast]}}))
        near = {"weight": 1, "podAffinityTerm": pod_rule("podAffinity", "db")["podAffinity"][REQUIRED][0]}
        await shop.create(PODS, pod("near", affinity={"podAffinity": {PREFERRED: [near]}}))
        assert shop.placement() == {"db": "c", "plain": "b", "fast": "c", "near": "c"}


async def test_affinity_waits_for_its_partner_unless_it_is_to_itself():
    async with running_shop() as shop:
        await add_zoned_nodes(shop, "e1", "w1", "w2")
        await shop.create(REPLICA_SETS, workload(3, template(affinity=pod_rule("podAffinity"))))
        assert len(pod_counts(shop)) == 1 and None not in pod_counts(shop)
        await shop.create(PODS, pod("cache", "cache", affinity=pod_rule("podAffinity", "db", ZONE)))
        assert "3 node(s) didn't match pod affinity rules" in unschedulable_message(shop, "cache")
        await shop.create(PODS, pod("db", "db", nodeName="w2"))
        assert shop.placement()["cache"] in ("w1", "w2")


async def test_anti_affinity_binds_newcomers_too():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(PODS, pod("hermit", "hermit", affinity=pod_rule("podAntiAffinity")))
        await shop.create(PODS, pod("late"))
        assert "existing pods anti-affinity" in unschedulable_message(shop, "late")
        await shop.patch(PODS, "late", {"metadata": {"labels": {"app": "quiet"}}})
        assert shop.placement()["late"] == "a"


async def test_a_rule_can_reach_into_namespaces_by_their_labels():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await Shop(shop.cluster, "default").create(PODS, pod("db", "db"))
        await shop.create(
            PODS,
            pod("cache", affinity=pod_rule("podAffinity", "db", namespaceSelector={"matchLabels": {"tier": "data"}})),
        )
        assert shop.placement() == {"cache": None}
        await shop.patch(NAMESPACES, "default", {"metadata": {"labels": {"tier": "data"}}})
        assert shop.placement() == {"cache": "a"}


async def test_a_hard_spread_holds_pods_back_for_a_full_zone():
    async with running_shop() as shop:
        await shop.add_nodes(node("e1", labels={ZONE: "e"}), node("w1", labels={ZONE: "w"}, pods="1"), node("nowhere"))
        await shop.create(REPLICA_SETS, workload(6, template(topologySpreadConstraints=spread())))
        assert pod_counts(shop) == {"e1": 2, "w1": 1, None: 3}
        await add_zoned_nodes(shop, "w2")
        assert pod_counts(shop, lambda name: name[0]) == {"e": 3, "w": 3}


async def test_gated_pods_and_those_of_other_schedulers_are_left_alone():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(PODS, pod("gated", schedulingGates=[{"name": "shop.test/budget"}]))
        await shop.create(PODS, pod("foreign", schedulerName="other"))
        assert pod_counts(shop) == {None: 2}
        await shop.set(PODS, "gated", schedulingGates=None)
        assert shop.placement() == {"gated": "a", "foreign": None}


async def test_many_nodes_are_ranked_over_several_turns_and_pods_keep_their_order(monkeypatch):
    monkeypatch.setattr(scores, "NODES_PER_TURN", 2)
    async with running_shop() as shop:
        await shop.add_nodes(*(node(f"small-{n}", cpu="1") for n in range(9)), node("large", cpu="2"))
        await asyncio.gather(*(shop.create(PODS, pod(name, cpu="1500m")) for name in ("first", "second")))
        assert shop.placement()["first"] == "large" and not shop.placement()["second"]
        assert unschedulable_message(shop, "second").startswith("0/10 nodes are available: 10 Insufficient cpu.")


async def test_many_pending_pods_learn_new_reasons_in_rounds_and_not_with_each_node():
    async with running_shop("scheduler,replicaset,nodelifecycle") as shop:
        await shop.add_nodes(node("small"))
        await shop.create(REPLICA_SETS, workload(60, template(cpu="8")))
        writes = shop.watch(PODS, len)
        for number in range(5):  # each has the taint of a node that is not ready, for a moment
            await shop.client.create(NODES, node(f"n{number}"))
            await shop.wait(0.01)
        await shop.add_nodes(node("cordoned", unschedulable=True))
        await shop.wait(1)
        assert all("1 node(s) were unschedulable" in unschedulable_message(shop, name) for name in shop.placement())
        assert len(writes) < 2 * 60


async def test_pending_pods_do_not_wait_for_the_round_of_a_larger_group_that_is_gone():
    async with running_shop("scheduler,replicaset,nodelifecycle") as shop:
        await shop.add_nodes(node("small"))
        await shop.create(REPLICA_SETS, workload(200, template(cpu="8")))
        await shop.add_nodes(node("cordoned", unschedulable=True))  # their round is due in 2 s
        await shop.set(REPLICA_SETS, "web", replicas=0)
        await shop.create(REPLICA_SETS, workload(40, template("few", cpu="8"), "few"))
        await shop.delete(NODES, "cordoned")
        await shop.wait(0.4)
        assert len(shop.placement()) == 40
        assert not any("unschedulable" in unschedulable_message(shop, name) for name in shop.placement())
