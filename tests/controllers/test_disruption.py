import pytest

from hushkube.api.kinds import DAEMON_SETS, DEPLOYMENTS, POD_DISRUPTION_BUDGETS, PODS, REPLICA_SETS, RESOURCE_QUOTAS
from hushkube.api.objects import timestamp
from tests.rigs.workloads import names, running_shop, said, workload

pytestmark = pytest.mark.virtual_time


def budget(**spec):
    return {"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": {"app": "web"}}, **spec}}


def figures(shop):
    status = shop.status(POD_DISRUPTION_BUDGETS, "web")
    return tuple(status[name] for name in ("expectedPods", "desiredHealthy", "currentHealthy", "disruptionsAllowed"))


@pytest.mark.parametrize(
    ("spec", "desired"),
    [
        ({"minAvailable": 2}, 2),
        ({"minAvailable": "50%"}, 3),
        ({"maxUnavailable": 1}, 4),
        ({"maxUnavailable": "30%"}, 3),
    ],
)
async def test_the_budget_follows_healthy_pods(spec, desired):
    async with running_shop() as shop:
        await shop.create(DEPLOYMENTS, workload(5))
        await shop.create(POD_DISRUPTION_BUDGETS, budget(**spec))
        assert figures(shop) == (5, desired, 0, 0)
        await shop.start_pods()
        assert figures(shop) == (5, desired, 5, 5 - desired)
        assert said(shop.get(POD_DISRUPTION_BUDGETS, "web"), "DisruptionAllowed") == ("True", "SufficientPods")


async def test_a_granted_eviction_counts_until_it_happens_or_lapses():
    async with running_shop() as shop:
        await shop.create(REPLICA_SETS, workload(2))
        await shop.start_pods()
        await shop.create(POD_DISRUPTION_BUDGETS, budget(minAvailable=1))
        granted = {names(shop.all(PODS))[0]: timestamp(shop.cluster.env.clock.now())}
        await shop.patch(POD_DISRUPTION_BUDGETS, "web", {"status": {"disruptedPods": granted}}, "status")
        assert figures(shop) == (2, 1, 1, 0)
        await shop.wait(121)
        assert figures(shop) == (2, 1, 2, 1) and "disruptedPods" not in shop.status(POD_DISRUPTION_BUDGETS, "web")


async def test_nothing_is_allowed_when_the_controller_has_no_scale():
    async with running_shop(hollow_nodes=2) as shop:
        await shop.create(DAEMON_SETS, workload())
        await shop.create(POD_DISRUPTION_BUDGETS, budget(maxUnavailable=1))
        assert said(shop.get(POD_DISRUPTION_BUDGETS, "web"), "DisruptionAllowed") == ("False", "SyncFailed")


async def test_a_budget_follows_the_scale_of_its_deployment_also_when_no_pod_changes():
    async with running_shop() as shop:
        await shop.create(DEPLOYMENTS, workload(2))
        await shop.create(POD_DISRUPTION_BUDGETS, budget(maxUnavailable=1))
        await shop.create(RESOURCE_QUOTAS, {"metadata": {"name": "full"}, "spec": {"hard": {"pods": "2"}}})
        await shop.set(DEPLOYMENTS, "web", replicas=5)
        assert (len(shop.all(PODS)), figures(shop)[0]) == (2, 5)
