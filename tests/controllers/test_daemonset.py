import json

import pytest

from hushkube.api.kinds import CONTROLLER_REVISIONS, DAEMON_SETS, NODES, PODS
from tests.rigs.workloads import image_of, is_active, is_serving, names, node, running_shop, template, workload

pytestmark = pytest.mark.virtual_time


def covered(shop):
    return sorted(each["spec"].get("nodeName") for each in shop.all(PODS) if is_active(each))


def taint(effect):
    return [{"key": "team", "effect": effect}]


async def test_it_follows_nodes_their_labels_and_their_taints():
    async with running_shop() as shop:
        await shop.add_nodes(node("a", labels={"on": "yes"}), node("b"))
        await shop.create(DAEMON_SETS, workload(pods=template(nodeSelector={"on": "yes"})))
        await shop.add_nodes(
            node("c", labels={"on": "yes"}, unschedulable=True),
            node("d", labels={"on": "yes"}, taints=taint("NoSchedule")),
        )
        assert covered(shop) == ["a", "c"]
        await shop.patch(NODES, "b", {"metadata": {"labels": {"on": "yes"}}})
        await shop.patch(NODES, "c", {"metadata": {"labels": {"on": "no"}}})
        await shop.set(NODES, "a", taints=taint("NoSchedule"))
        status = shop.status(DAEMON_SETS, "web")
        assert (covered(shop), status["desiredNumberScheduled"], status["numberMisscheduled"]) == (["a", "b"], 1, 2)
        await shop.set(NODES, "a", taints=taint("NoExecute"))
        assert covered(shop) == ["b"]


@pytest.mark.parametrize(("surge", "unavailable", "most", "fewest"), [(0, 1, 6, 5), (0, "50%", 6, 3), (2, 0, 8, 6)])
async def test_a_rolling_update_never_leaves_its_bounds(surge, unavailable, most, fewest):
    async with running_shop(hollow_nodes=6) as shop:
        strategy = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
        await shop.create(DAEMON_SETS, workload(updateStrategy=strategy))
        await shop.wait(5)
        seen = shop.watch(PODS, lambda pods: (sum(map(is_active, pods)), sum(map(is_serving, pods))))
        await shop.set(DAEMON_SETS, "web", template=template(image="shop:2", hollow={"start-delay": 1}))
        await shop.wait(60)
        assert (max(active for active, _ in seen), min(serving for _, serving in seen)) == (most, fewest)
        assert [image_of(each) for each in shop.all(PODS)] == ["shop:2"] * 6
        status = shop.status(DAEMON_SETS, "web")
        assert status["updatedNumberScheduled"] == status["numberAvailable"] == 6 and await shop.is_silent()


async def test_on_delete_waits_for_the_user():
    async with running_shop(hollow_nodes=2) as shop:
        await shop.create(DAEMON_SETS, workload(updateStrategy={"type": "OnDelete"}))
        await shop.set(DAEMON_SETS, "web", template=template(image="shop:2"))
        await shop.delete(PODS, names(shop.all(PODS))[0])
        await shop.wait(5)
        assert sorted(map(image_of, shop.all(PODS))) == ["shop:1", "shop:2"]


async def test_a_node_that_rejects_the_pod_is_tried_ever_more_slowly():
    async with running_shop(hollow_nodes=1) as shop:
        made = shop.arrivals(PODS)
        await shop.create(DAEMON_SETS, workload(pods=template(cpu="9999", nodeName="hollow-0")))
        await shop.wait(600)
        assert 8 <= len(made) <= 15 and shop.events("FailedDaemonPod")


async def test_a_revision_has_the_template_with_its_keys_sorted_as_go_sorts_them():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(DAEMON_SETS, workload())
        await shop.wait(5)
        patch = {"spec": {"template": {**shop.get(DAEMON_SETS, "web")["spec"]["template"], "$patch": "replace"}}}
        assert [json.dumps(each["data"]) for each in shop.all(CONTROLLER_REVISIONS)] == [
            json.dumps(patch, sort_keys=True)
        ]
