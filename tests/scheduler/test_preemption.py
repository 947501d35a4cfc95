import pytest

from hushkube.api.kinds import POD_DISRUPTION_BUDGETS, PODS, PRIORITY_CLASSES
from hushkube.api.objects import is_deleting
from tests.rigs.workloads import names, node, pod, pod_rule, running_shop, said

pytestmark = pytest.mark.virtual_time


async def add_priority_classes(shop):
    for name, value, policy in (("low", 1, None), ("mid", 5, None), ("high", 9, None), ("non-preempting", 9, "Never")):
        await shop.create(PRIORITY_CLASSES, {"metadata": {"name": name}, "value": value, "preemptionPolicy": policy})


def terminating(shop):
    return names(filter(is_deleting, shop.all(PODS)))


async def test_the_fewest_and_least_important_pods_make_way_and_the_room_is_kept():
    async with running_shop() as shop:
        await add_priority_classes(shop)
        await shop.add_nodes(node("a", cpu="2"), node("b", cpu="2"))
        for name, rank, where in (("a1", "mid", "a"), ("a2", "mid", "a"), ("b1", "mid", "b"), ("b2", "low", "b")):
            await shop.create(PODS, pod(name, cpu="1", priorityClassName=rank, nodeName=where))
        await shop.create(PODS, pod("waiting", cpu="1", priorityClassName="low"))
        await shop.create(PODS, pod("urgent", cpu="1", priorityClassName="high"))
        assert (terminating(shop), shop.status(PODS, "urgent")["nominatedNodeName"]) == (["b2"], "b")
        assert said(shop.get(PODS, "b2"), "DisruptionTarget") == ("True", "PreemptionByScheduler")
        await shop.cluster.restart()
        await shop.wait()
        await shop.delete(PODS, "b2", gracePeriodSeconds=0)
        assert (terminating(shop), shop.placement()["urgent"], shop.placement()["waiting"]) == ([], "b", None)


@pytest.mark.parametrize(("rank", "cpu"), [("non-preempting", "1"), ("mid", "1"), ("high", "2")])
async def test_nobody_goes_for_a_pod_that_may_not_preempt_is_no_higher_or_would_not_fit(rank, cpu):
    async with running_shop() as shop:
        await add_priority_classes(shop)
        await shop.add_nodes(node("a", cpu="1"))
        await shop.create(PODS, pod("there", cpu="1", priorityClassName="mid"))
        await shop.create(PODS, pod("new", cpu=cpu, priorityClassName=rank))
        assert shop.placement() == {"there": "a", "new": None} and not terminating(shop)


async def test_a_disruption_budget_steers_the_choice():
    async with running_shop() as shop:
        await add_priority_classes(shop)
        await shop.add_nodes(node("a", pods="1"), node("b", pods="1"))
        await shop.create(PODS, pod("guarded", "db", priorityClassName="low"))
        await shop.create(PODS, pod("plain", priorityClassName="mid"))
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
        await shop.create(POD_DISRUPTION_BUDGETS, {"metadata": {"name": "db"}, "spec": spec})
        await shop.create(PODS, pod("urgent", priorityClassName="high"))
        assert terminating(shop) == ["plain"]


async def test_a_higher_pod_takes_over_room_that_was_made_for_another():
    async with running_shop() as shop:
        await add_priority_classes(shop)
        await shop.add_nodes(node("a", pods="1"))
        for rank in ("low", "mid", "high"):
            await shop.create(PODS, pod(rank, priorityClassName=rank))
        await shop.delete(PODS, "low", gracePeriodSeconds=0)
        assert shop.placement() == {"mid": None, "high": "a"} and "nominatedNodeName" not in shop.status(PODS, "mid")


async def test_anti_affinity_is_a_reason_to_preempt():
    async with running_shop(hollow_nodes=1) as shop:
        await add_priority_classes(shop)
        await shop.create(PODS, pod("rival"))
        await shop.create(PODS, pod("bystander", "other"))
        await shop.create(PODS, pod("urgent", "urgent", priorityClassName="high", affinity=pod_rule("podAntiAffinity")))
        await shop.wait(5)
        assert shop.placement() == {"bystander": "hollow-0", "urgent": "hollow-0"}
