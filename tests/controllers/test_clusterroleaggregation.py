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
