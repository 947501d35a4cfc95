import asyncio

import pytest

from hushkube.api.kinds import CONTROLLER_REVISIONS, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, STATEFUL_SETS
from hushkube.api.objects import is_deleting
from tests.rigs.workloads import claim, image_of, is_serving, names, node, running_shop, template, workload

pytestmark = pytest.mark.virtual_time


def images(shop):
    return [image_of(shop.get(PODS, name)) for name in names(shop.all(PODS))]


async def test_pods_start_in_order_and_stop_in_reverse():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(
            STATEFUL_SETS, workload(3, template(hollow={"start-delay": 10, "stop-time": 10}), serviceName="db")
        )
        for count in (1, 2, 3):
            assert names(shop.all(PODS)) == [f"web-{ordinal}" for ordinal in range(count)]
            await shop.wait(11)
        spec = shop.get(PODS, "web-1")["spec"]
        assert (spec["hostname"], spec["subdomain"]) == ("web-1", "db")
        await shop.set(STATEFUL_SETS, "web", replicas=0)
        for ordinal in (2, 1, 0):
            assert names(filter(is_deleting, shop.all(PODS))) == [f"web-{ordinal}"]
            await shop.wait(11)
        assert not shop.all(PODS)


async def test_parallel_pods_do_not_wait_and_may_start_from_another_ordinal():
    async with running_shop() as shop:
        await shop.create(STATEFUL_SETS, workload(3, podManagementPolicy="Parallel", ordinals={"start": 5}))
        assert names(shop.all(PODS)) == ["web-5", "web-6", "web-7"]


async def test_a_failed_pod_comes_back_under_its_name():
    async with running_shop() as shop:
        await shop.create(STATEFUL_SETS, workload(1))
        await shop.start_pods()
        await shop.report("web-0", "Failed")
        assert shop.status(PODS, "web-0")["phase"] == "Pending" and shop.events("RecreatingFailedPod")


async def test_the_name_of_a_deleted_pod_is_free_long_enough_for_kubectl_to_see_it_gone():
    async with running_shop() as shop:
        await shop.create(STATEFUL_SETS, workload(1))
        await shop.client.delete(PODS, shop.namespace, "web-0")
        await asyncio.sleep(0.2)
        assert not shop.all(PODS)
        await asyncio.sleep(0.1)
        assert names(shop.all(PODS)) == ["web-0"]


async def test_an_update_rolls_downwards_to_the_partition_and_pods_below_it_keep_their_revision():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(STATEFUL_SETS, workload(3, updateStrategy={"rollingUpdate": {"partition": 1}}))
        await shop.wait(5)
        made = shop.arrivals(PODS)
        serving = shop.watch(PODS, lambda pods: sum(map(is_serving, pods)))
        await shop.set(STATEFUL_SETS, "web", template=template(image="shop:2"))
        await shop.wait(5)
        assert [each["metadata"]["name"] for each in made] == ["web-2", "web-1"] and min(serving) == 2
        await shop.delete(PODS, "web-0")
        await shop.wait(5)
        status = shop.status(STATEFUL_SETS, "web")
        assert (images(shop), status["currentReplicas"], status["updatedReplicas"]) == (
            ["shop:1", "shop:2", "shop:2"],
            1,
            2,
        )
        await shop.set(STATEFUL_SETS, "web", updateStrategy={"rollingUpdate": {"partition": 0}})
        await shop.wait(5)
        assert shop.status(STATEFUL_SETS, "web")["currentRevision"] == status["updateRevision"]
        assert await shop.is_silent()


async def test_on_delete_waits_for_the_user():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(STATEFUL_SETS, workload(2, updateStrategy={"type": "OnDelete"}))
        await shop.wait(5)
        await shop.set(STATEFUL_SETS, "web", template=template(image="shop:2"))
        await shop.delete(PODS, "web-0")
        await shop.wait(5)
        status = shop.status(STATEFUL_SETS, "web")
        assert images(shop) == ["shop:2", "shop:1"] and status["currentRevision"] != status["updateRevision"]
        await shop.delete(PODS, "web-1")
        await shop.wait(5)
        status = shop.status(STATEFUL_SETS, "web")
        assert (status["currentRevision"], status["currentReplicas"]) == (status["updateRevision"], 2)


async def test_revisions_are_reused_and_limited():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(STATEFUL_SETS, workload(1, revisionHistoryLimit=1))
        for image in ("shop:2", "shop:3", "shop:2"):
            await shop.wait(5)
            await shop.set(STATEFUL_SETS, "web", template=template(image=image))
        await shop.wait(5)
        kept = {each["revision"]: image_of(each["data"]["spec"]["template"]) for each in shop.all(CONTROLLER_REVISIONS)}
        assert kept == {3: "shop:3", 4: "shop:2"}


@pytest.mark.parametrize(
    ("scaled", "deleted", "after_scaling", "after_deletion"),
    [("Retain", "Retain", 2, 2), ("Delete", "Retain", 1, 1), ("Retain", "Delete", 2, 0), ("Delete", "Delete", 1, 0)],
)
async def test_claims_follow_the_retention_policy(scaled, deleted, after_scaling, after_deletion):
    async with running_shop(hollow_nodes=2) as shop:
        policy = {"whenScaled": scaled, "whenDeleted": deleted}
        await shop.create(
            STATEFUL_SETS,
            workload(2, volumeClaimTemplates=[claim("data")], persistentVolumeClaimRetentionPolicy=policy),
        )
        await shop.wait(5)
        homes = shop.placement()
        await shop.delete(PODS, "web-1")
        await shop.wait(5)
        assert shop.placement() == homes and names(shop.all(PERSISTENT_VOLUME_CLAIMS)) == ["data-web-0", "data-web-1"]
        await shop.set(STATEFUL_SETS, "web", replicas=1)
        await shop.wait(5)
        assert len(shop.all(PERSISTENT_VOLUME_CLAIMS)) == after_scaling
        await shop.delete(STATEFUL_SETS, "web")
        await shop.wait(5)
        assert len(shop.all(PERSISTENT_VOLUME_CLAIMS)) == len(shop.all(PERSISTENT_VOLUMES)) == after_deletion


async def test_a_deleted_claim_is_made_again_with_its_pod():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(STATEFUL_SETS, workload(1, volumeClaimTemplates=[claim("my-data")], name="my-db"))
        await shop.wait(5)
        before = names(shop.all(PERSISTENT_VOLUMES))
        await shop.delete(PERSISTENT_VOLUME_CLAIMS, "my-data-my-db-0")
        await shop.delete(PODS, "my-db-0")
        await shop.wait(5)
        assert is_serving(shop.get(PODS, "my-db-0")) and names(shop.all(PERSISTENT_VOLUMES)) != before


async def test_a_set_that_is_made_again_goes_on_as_soon_as_its_predecessors_pod_has_stopped():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(STATEFUL_SETS, workload(1))
        await shop.delete(STATEFUL_SETS, "web")
        await shop.create(STATEFUL_SETS, workload(1, template(image="shop:2")))
        await shop.wait(500)
        await shop.delete(PODS, "web-0", gracePeriodSeconds=0)
        await shop.wait(0.2)
        assert images(shop) == ["shop:2"]
