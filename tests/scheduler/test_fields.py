"""Fields that change where a pod goes, each beside what happens without it."""

import pytest

from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS, PODS, REPLICA_SETS, STORAGE_CLASSES
from tests.rigs.workloads import (
    REQUIRED,
    ZONE,
    Shop,
    claim,
    mounting,
    node,
    pod,
    pod_rule,
    running_shop,
    spread,
    template,
    workload,
)
from tests.scheduler.test_loop import add_zoned_nodes, pod_counts, unschedulable_message

pytestmark = pytest.mark.virtual_time


def labelled(body, **labels):
    return {**body, "metadata": {**body["metadata"], "labels": {**body["metadata"]["labels"], **labels}}}


@pytest.mark.parametrize(("fields", "waiting"), [({}, 0), ({"minDomains": 3}, 2)])
async def test_min_domains_holds_pods_back_until_there_are_enough_zones(fields, waiting):
    async with running_shop() as shop:
        await add_zoned_nodes(shop, "e1", "w1")
        await shop.create(REPLICA_SETS, workload(4, template(topologySpreadConstraints=spread(**fields))))
        assert pod_counts(shop)[None] == waiting
        await add_zoned_nodes(shop, "n1")
        assert pod_counts(shop)[None] == 0


@pytest.mark.parametrize(("fields", "placed"), [({}, 3), ({"nodeAffinityPolicy": "Ignore"}, 1)])
async def test_the_node_affinity_policy_says_whether_unselected_zones_count(fields, placed):
    async with running_shop() as shop:
        await add_zoned_nodes(shop, "e1", "w1")
        pods = template(nodeSelector={ZONE: "e"}, topologySpreadConstraints=spread(**fields))
        await shop.create(REPLICA_SETS, workload(3, pods))
        assert pod_counts(shop)["e1"] == placed


@pytest.mark.parametrize(("fields", "placed"), [({}, 1), ({"nodeTaintsPolicy": "Honor"}, 3)])
async def test_the_node_taints_policy_says_whether_tainted_zones_count(fields, placed):
    async with running_shop() as shop:
        await add_zoned_nodes(shop, "e1")
        await shop.add_nodes(node("w1", labels={ZONE: "w"}, taints=[{"key": "team", "effect": "NoSchedule"}]))
        await shop.create(REPLICA_SETS, workload(3, template(topologySpreadConstraints=spread(**fields))))
        assert pod_counts(shop)["e1"] == placed


@pytest.mark.parametrize(("fields", "place"), [({}, None), ({"matchLabelKeys": ["version"]}, "e1")])
async def test_match_label_keys_narrow_a_spread(fields, place):
    async with running_shop() as shop:
        await add_zoned_nodes(shop, "e1")
        await shop.add_nodes(node("w1", labels={ZONE: "w"}, pods="0"))
        await shop.create(PODS, labelled(pod("old", nodeName="e1"), version="1"))
        await shop.create(PODS, labelled(pod("new", topologySpreadConstraints=spread(**fields)), version="2"))
        assert shop.placement()["new"] == place


@pytest.mark.parametrize(
    ("field", "tenant", "place"),
    [
        ("matchLabelKeys", "same", None),
        ("matchLabelKeys", "other", "a"),
        ("mismatchLabelKeys", "same", "a"),
        ("mismatchLabelKeys", "other", None),
    ],
)
async def test_label_keys_narrow_an_anti_affinity(field, tenant, place):
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(PODS, labelled(pod("first"), tenant="same"))
        apart = pod_rule("podAntiAffinity", **{field: ["tenant"]})
        await shop.create(PODS, labelled(pod("second", affinity=apart), tenant=tenant))
        assert shop.placement()["second"] == place


@pytest.mark.parametrize(("fields", "place"), [({}, None), ({"namespaces": ["default"]}, "a")])
async def test_an_affinity_reaches_the_namespaces_that_it_names(fields, place):
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await Shop(shop.cluster, "default").create(PODS, pod("db", "db"))
        await shop.create(PODS, pod("cache", affinity=pod_rule("podAffinity", "db", **fields)))
        assert shop.placement() == {"cache": place}


async def test_a_soft_spread_prefers_the_emptier_zone_and_holds_nothing_back():
    async with running_shop() as shop:
        await add_zoned_nodes(shop, "e1", "e2", "e3")
        await shop.add_nodes(node("w1", labels={ZONE: "w"}, pods="2"))
        await shop.create(REPLICA_SETS, workload(4, template(topologySpreadConstraints=spread(when="ScheduleAnyway"))))
        assert pod_counts(shop, lambda name: name[0]) == {"e": 2, "w": 2}
        await shop.set(REPLICA_SETS, "web", replicas=7)
        assert pod_counts(shop, lambda name: name[0]) == {"e": 5, "w": 2}


async def test_a_required_node_affinity_takes_any_of_its_terms():
    def affinity(*least):
        terms = [{"matchExpressions": [{"key": "cores", "operator": "Gt", "values": [each]}]} for each in least]
        return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}

    async with running_shop() as shop:
        await shop.add_nodes(node("a", labels={"cores": "4"}), node("b", labels={"cores": "16"}))
        await shop.create(PODS, pod("big", affinity=affinity("64", "8")))
        await shop.create(PODS, pod("huge", affinity=affinity("64")))
        assert shop.placement() == {"big": "b", "huge": None}
        assert "2 node(s) didn't match Pod's node affinity/selector" in unschedulable_message(shop, "huge")


async def test_a_host_port_is_given_once_on_a_node_for_each_protocol():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        for name, protocol in (("first", "TCP"), ("second", "TCP"), ("third", "UDP")):
            ports = [{"containerPort": 80, "hostPort": 80, "protocol": protocol}]
            await shop.create(PODS, pod(name, container={"ports": ports}))
        assert shop.placement() == {"first": "a", "second": None, "third": "a"}
        assert "didn't have free ports" in unschedulable_message(shop, "second")


async def test_allowed_topologies_say_where_a_volume_is_made():
    async with running_shop() as shop:
        await add_zoned_nodes(shop, "e1", "w1")
        western = {
            "metadata": {"name": "western"},
            "provisioner": "hushkube.io/folder",
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["w"]}]}],
        }
        await shop.create(STORAGE_CLASSES, western)
        await shop.create(PERSISTENT_VOLUME_CLAIMS, claim("data", storageClassName="western"))
        await shop.create(PODS, pod("db", volumes=mounting("data")))
        await shop.wait(5)
        assert shop.placement() == {"db": "w1"}
