import pytest

from hushkube.api.kinds import DEPLOYMENTS, PODS, REPLICA_SETS, RESOURCE_QUOTAS
from hushkube.api.objects import annotations_of
from hushkube.controllers.deployment.replica_sets import HISTORY, REVISION
from hushkube.controllers.deployment.sizes import (
    ReplicaSetSize,
    RolloutBounds,
    in_proportion,
    next_new_size,
    next_old_sizes,
)
from hushkube.controllers.framework.history import MAX_COLLISIONS
from tests.rigs.workloads import image_of, is_active, is_serving, names, owners, running_shop, said, template, workload

pytestmark = pytest.mark.virtual_time


def revisions(shop):
    return {annotations_of(each)[REVISION]: each["spec"]["replicas"] for each in shop.all(REPLICA_SETS)}


@pytest.mark.parametrize(
    ("bounds", "new", "old", "expected"),
    [
        (RolloutBounds(10, 3, 2), ReplicaSetSize(0), [ReplicaSetSize(10, 10, 10)], (3, [8])),
        (
            RolloutBounds(10, 3, 2),
            ReplicaSetSize(3, 3),
            [ReplicaSetSize(8, 10, 10)],
            (3, [8]),
        ),  # two old pods have yet to go
        (RolloutBounds(10, 3, 2), ReplicaSetSize(3, 3), [ReplicaSetSize(8, 8, 8)], (5, [8])),
        (RolloutBounds(10, 3, 2), ReplicaSetSize(5, 5, 4), [ReplicaSetSize(8, 8, 8)], (5, [4])),
        (
            RolloutBounds(10, 0, 1),
            ReplicaSetSize(0),
            [ReplicaSetSize(4, 4, 4), ReplicaSetSize(6, 6, 0)],
            (0, [4, 5]),
        ),  # the broken set gives way first
        (RolloutBounds(2, 1, 0), ReplicaSetSize(5, 5, 5), [], (2, [])),
    ],
)
def test_a_step_keeps_within_surge_and_unavailability(bounds, new, old, expected):
    assert (next_new_size(bounds, new, old), next_old_sizes(bounds, new, old)) == expected


@pytest.mark.parametrize(("replicas", "expected"), [(15, [11, 7]), (5, [5, 3]), (0, [0, 0])])
def test_scaling_during_a_rollout_is_proportional(replicas, expected):
    assert (
        in_proportion(
            RolloutBounds(replicas, 3, 2), [ReplicaSetSize(8, max_replicas=13), ReplicaSetSize(5, max_replicas=13)]
        )
        == expected
    )


@pytest.mark.parametrize(
    ("surge", "unavailable", "most", "fewest"), [(1, 0, 11, 10), (0, 1, 10, 9), ("25%", "25%", 13, 8)]
)
async def test_a_rolling_update_never_leaves_its_bounds(surge, unavailable, most, fewest):
    async with running_shop(hollow_nodes=3) as shop:
        strategy = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
        await shop.create(DEPLOYMENTS, workload(10, strategy=strategy))
        await shop.wait(5)
        seen = shop.watch(PODS, lambda pods: (sum(map(is_active, pods)), sum(map(is_serving, pods))))
        await shop.set(DEPLOYMENTS, "web", template=template(image="shop:2", hollow={"start-delay": 1}))
        await shop.wait(60)
        assert (max(active for active, _ in seen), min(serving for _, serving in seen)) == (most, fewest)
        assert [image_of(each) for each in shop.all(PODS)] == ["shop:2"] * 10
        deployment = shop.get(DEPLOYMENTS, "web")
        assert said(deployment, "Progressing") == ("True", "NewReplicaSetAvailable")
        assert (annotations_of(deployment)[REVISION], deployment["status"]["observedGeneration"]) == ("2", 2)
        assert deployment["metadata"]["generation"] == 2 and await shop.is_silent(1000)


async def test_recreate_waits_until_the_old_pods_have_stopped():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(DEPLOYMENTS, workload(3, template(hollow={"stop-time": 5}), strategy={"type": "Recreate"}))
        await shop.wait(2)
        running = shop.watch(
            PODS, lambda pods: {image_of(each) for each in pods if each["status"]["phase"] in ("Pending", "Running")}
        )
        await shop.set(DEPLOYMENTS, "web", template=template(image="shop:2"))
        await shop.wait(20)
        assert max(map(len, running)) == 1 and revisions(shop) == {"1": 0, "2": 3}


async def test_going_back_reuses_the_old_set_and_history_is_limited():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(DEPLOYMENTS, workload(1, revisionHistoryLimit=1))
        for image in ("shop:2", "shop:3", "shop:2"):
            await shop.wait(5)
            await shop.set(DEPLOYMENTS, "web", template=template(image=image))
        await shop.wait(5)
        assert revisions(shop) == {"3": 0, "4": 1}
        assert [annotations_of(each).get(HISTORY) for each in shop.all(REPLICA_SETS)] == ["2", None]


async def test_a_paused_deployment_scales_but_does_not_roll():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(DEPLOYMENTS, workload(2))
        await shop.set(DEPLOYMENTS, "web", paused=True, replicas=4, template=template(image="shop:2"))
        await shop.wait(1000)
        assert revisions(shop) == {"1": 4}
        assert said(shop.get(DEPLOYMENTS, "web"), "Progressing") == ("Unknown", "DeploymentPaused")
        await shop.set(DEPLOYMENTS, "web", paused=False)
        await shop.wait(10)
        assert revisions(shop) == {"1": 0, "2": 4}


async def test_a_stuck_rollout_times_out_and_can_still_finish():
    async with running_shop() as shop:
        await shop.create(DEPLOYMENTS, workload(1, progressDeadlineSeconds=60))
        await shop.wait(58)
        assert said(shop.get(DEPLOYMENTS, "web"), "Progressing") == ("True", "ReplicaSetUpdated")
        await shop.wait(4)
        assert said(shop.get(DEPLOYMENTS, "web"), "Progressing") == ("False", "ProgressDeadlineExceeded")
        await shop.start_pods()
        assert said(shop.get(DEPLOYMENTS, "web"), "Progressing") == ("True", "NewReplicaSetAvailable")


async def test_a_name_that_is_taken_counts_as_a_collision():
    async with running_shop() as shop:
        await shop.create(DEPLOYMENTS, workload(0))
        (name,) = names(shop.all(REPLICA_SETS))
        await shop.delete(DEPLOYMENTS, "web")
        await shop.create(REPLICA_SETS, workload(0, template("other"), name=name))
        await shop.create(DEPLOYMENTS, workload(1))
        assert shop.status(DEPLOYMENTS, "web")["collisionCount"] == len(shop.all(PODS)) == 1


async def test_an_orphaned_set_is_adopted_without_a_new_pod():
    async with running_shop() as shop:
        await shop.create(DEPLOYMENTS, workload(2))
        before = names(shop.all(PODS))
        await shop.delete(DEPLOYMENTS, "web", propagationPolicy="Orphan")
        await shop.create(DEPLOYMENTS, workload(2))
        assert [owners(each) for each in shop.all(REPLICA_SETS)] == [[("Deployment", "web")]]
        assert names(shop.all(PODS)) == before


async def test_a_set_that_cannot_be_created_shows_in_the_status_until_it_can():
    quota = {"metadata": {"name": "sets"}, "spec": {"hard": {"count/replicasets.apps": "0"}}}
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(RESOURCE_QUOTAS, quota)
        await shop.create(DEPLOYMENTS, workload(1))
        refused = shop.get(DEPLOYMENTS, "web")
        assert said(refused, "Progressing") == ("False", "ReplicaSetCreateError")
        await shop.wait(10)
        assert shop.get(DEPLOYMENTS, "web") is refused
        await shop.delete(RESOURCE_QUOTAS, "sets")
        await shop.wait(30)
        assert said(shop.get(DEPLOYMENTS, "web"), "Progressing") == ("True", "NewReplicaSetAvailable")


async def test_a_rival_that_changes_each_new_set_does_not_get_sets_without_end():
    async with running_shop() as shop:
        made = shop.arrivals(REPLICA_SETS)
        await shop.create(DEPLOYMENTS, workload(1))
        for _ in range(2 * MAX_COLLISIONS):
            await shop.set(REPLICA_SETS, names(made[-1:])[0], template={"metadata": {"annotations": {"by": "rival"}}})
        assert len(made) == MAX_COLLISIONS + 1 and "webhook" in shop.events("FailedSync")[0]["message"]
        await shop.set(DEPLOYMENTS, "web", template=template(image="shop:2"))
        assert len(made) == MAX_COLLISIONS + 2


async def test_it_counts_on_from_the_revision_of_an_adopted_set_however_large():
    async with running_shop(hollow_nodes=1) as shop:
        earlier = workload(1)
        earlier["metadata"] |= {"labels": earlier["spec"]["selector"]["matchLabels"]}
        earlier["metadata"] |= {"annotations": {REVISION: str(2**63 - 2)}}
        await shop.create(REPLICA_SETS, earlier)
        await shop.create(DEPLOYMENTS, workload(1, template(image="shop:2")))
        await shop.wait(5)
        assert revisions(shop) == {str(2**63 - 2): 0, str(2**63 - 1): 1}
