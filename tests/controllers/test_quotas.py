import pytest

from hushkube.api.kinds import DEPLOYMENTS, PODS, RESOURCE_QUOTAS
from tests.rigs.workloads import pod, running_shop, said, workload

pytestmark = pytest.mark.virtual_time


async def test_the_status_follows_what_is_made_finished_and_deleted():
    async with running_shop() as shop:
        await shop.create(PODS, pod("before", container={"resources": {"requests": {"cpu": "250m", "memory": "1Gi"}}}))
        hard = {
            "pods": "5",
            "requests.cpu": "2",
            "memory": "4Gi",
            "count/deployments.apps": "3",
            "count/x.shop.test": "1",
        }
        await shop.create(RESOURCE_QUOTAS, {"metadata": {"name": "all"}, "spec": {"hard": hard}})
        await shop.create(PODS, pod("after", container={"resources": {"requests": {"cpu": "1", "memory": "512Mi"}}}))
        await shop.create(DEPLOYMENTS, workload(0))
        used = {"pods": "2", "requests.cpu": "1250m", "memory": "1536Mi", "count/deployments.apps": "1"}
        assert shop.status(RESOURCE_QUOTAS, "all") == {"hard": hard, "used": used}
        await shop.report("before", "Succeeded")
        await shop.delete(PODS, "after")
        await shop.delete(DEPLOYMENTS, "web")
        assert shop.status(RESOURCE_QUOTAS, "all")["used"] == dict.fromkeys(used, "0")


async def test_a_replica_set_goes_on_as_soon_as_its_quota_is_raised():
    async with running_shop() as shop:
        await shop.create(RESOURCE_QUOTAS, {"metadata": {"name": "few"}, "spec": {"hard": {"pods": "2"}}})
        await shop.create(DEPLOYMENTS, workload(4))
        await shop.wait(500)
        assert len(shop.all(PODS)) == 2 and said(shop.get(DEPLOYMENTS, "web"), "ReplicaFailure") == (
            "True",
            "FailedCreate",
        )
        await shop.set(RESOURCE_QUOTAS, "few", hard={"pods": "9"})
        assert len(shop.all(PODS)) == 4 and not said(shop.get(DEPLOYMENTS, "web"), "ReplicaFailure")
