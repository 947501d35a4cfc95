import pytest

from hushkube.api.kinds import CLUSTER_ROLES
from tests.rigs.workloads import running_shop

pytestmark = pytest.mark.virtual_time


async def test_rules_are_gathered_through_a_chain_of_roles_and_withdrawn_again():
    async with running_shop() as shop:
        rule = {"apiGroups": ["shop.test"], "resources": ["widgets"], "verbs": ["get"]}
        labels = {"rbac.authorization.k8s.io/aggregate-to-view": "true"}
        await shop.create(CLUSTER_ROLES, {"metadata": {"name": "widgets", "labels": labels}, "rules": [rule]})
        assert all(rule in shop.get(CLUSTER_ROLES, name)["rules"] for name in ("view", "edit", "admin"))
        await shop.delete(CLUSTER_ROLES, "widgets")
        assert rule not in shop.get(CLUSTER_ROLES, "admin")["rules"]


async def test_changes_to_a_long_list_of_rules_share_writes_and_none_is_lost():
    def rule(n):
        return {"apiGroups": [f"g{n // 2}"], "resources": ["widgets"], "verbs": ["get"]}

    async def add(numbers, pause):
        for n in numbers:
            metadata = {"name": f"r{n:03}", "labels": {"for": "all"}}
            await shop.client.create(CLUSTER_ROLES, {"metadata": metadata, "rules": [rule(n)]})
            await shop.wait(pause)
        await shop.wait()

    async with running_shop("clusterrole-aggregation") as shop:
        await add(range(200), 0)
        selectors = [{"matchLabels": {"for": "all"}}]
        await shop.create(
            CLUSTER_ROLES, {"metadata": {"name": "all"}, "aggregationRule": {"clusterRoleSelectors": selectors}}
        )
        before = shop.cluster.revision
        await add(range(200, 300), 0.001)
        assert shop.cluster.revision - before < 100 + 10
        assert shop.get(CLUSTER_ROLES, "all")["rules"] == [rule(n) for n in range(0, 300, 2)]
        await shop.patch(CLUSTER_ROLES, "r000", {"metadata": {"labels": None}})
        await shop.patch(CLUSTER_ROLES, "r001", {"metadata": {"labels": None}})
        assert rule(0) not in shop.get(CLUSTER_ROLES, "all")["rules"]
