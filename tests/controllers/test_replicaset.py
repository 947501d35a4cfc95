import pytest

from hushkube.api.kinds import (
    DAEMON_SETS,
    DEPLOYMENTS,
    JOBS,
    NODES,
    PODS,
    REPLICA_SETS,
    REPLICATION_CONTROLLERS,
    SERVICE_ACCOUNTS,
    SERVICES,
    STATEFUL_SETS,
)
from hushkube.api.objects import with_metadata
from hushkube.api.status import Unavailable
from hushkube.base.tasks import background
from hushkube.controllers.framework.pod_counts import PodCounts
from hushkube.controllers.names import ControllerSettings, run_controllers
from tests.rigs.workloads import is_active, is_serving, job, names, owners, pod, running_shop, said, template, workload

pytestmark = pytest.mark.virtual_time


async def test_it_keeps_its_count_and_then_falls_silent():
    async with running_shop(hollow_nodes=3) as shop:
        await shop.create(REPLICA_SETS, workload(7))
        await shop.delete(PODS, names(shop.all(PODS))[0])
        await shop.wait(5)
        assert sum(map(is_serving, shop.all(PODS))) == len(shop.all(PODS)) == 7
        counts = dict.fromkeys(("replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas"), 7)
        assert shop.status(REPLICA_SETS, "web") == counts | {"observedGeneration": 1}
        assert await shop.is_silent()


async def test_more_than_one_burst_is_made_and_deleted():
    async with running_shop("replicaset,serviceaccount") as shop:
        await shop.create(REPLICA_SETS, workload(600))
        assert len(shop.all(PODS)) == 600
        await shop.set(REPLICA_SETS, "web", replicas=1)
        assert len(shop.all(PODS)) == 1


async def test_the_least_useful_pods_go_first():
    async with running_shop("*,-scheduler") as shop:
        for name in "bcdef":
            await shop.create(PODS, pod(name, nodeName=name))
        await shop.create(PODS, pod("a"))
        await shop.report("c", ready=False)
        for name in "dfe":
            await shop.report(name)
            await shop.wait(2)
        await shop.patch(PODS, "d", {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}})
        await shop.create(REPLICA_SETS, workload(6))
        for replicas in range(5, 0, -1):
            await shop.set(REPLICA_SETS, "web", replicas=replicas)
            assert names(filter(is_active, shop.all(PODS))) == list("abcdef"[-replicas:])


async def test_a_replication_controller_adopts_and_releases():
    async with running_shop() as shop:
        await shop.create(PODS, pod("stray"))
        await shop.create(REPLICATION_CONTROLLERS, {"metadata": {"name": "web"}, "spec": {"template": template()}})
        assert [owners(each) for each in shop.all(PODS)] == [[("ReplicationController", "web")]]
        await shop.patch(PODS, "stray", {"metadata": {"labels": {"app": "debug"}}})
        assert (owners(shop.get(PODS, "stray")), len(shop.all(PODS))) == ([], 2)
        await shop.patch(PODS, "stray", {"metadata": {"labels": {"app": "web"}}})
        assert [owners(each) for each in shop.all(PODS)] == [[("ReplicationController", "web")]]


async def test_a_pod_becomes_available_after_min_ready_seconds():
    async with running_shop() as shop:
        await shop.create(REPLICA_SETS, workload(1, minReadySeconds=30))
        await shop.start_pods()
        await shop.wait(28)
        assert "availableReplicas" not in shop.status(REPLICA_SETS, "web")
        await shop.wait(3)
        assert shop.status(REPLICA_SETS, "web")["availableReplicas"] == 1


async def test_rejected_pods_are_replaced_ever_more_slowly():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(REPLICA_SETS, workload(1, template(cpu="9999", nodeName="hollow-0")))
        await shop.wait(600)
        assert {each["status"].get("reason") for each in shop.all(PODS)} == {"OutOfcpu"}
        assert 8 <= len(shop.all(PODS)) <= 15


async def test_a_refusal_is_reported_holds_up_no_other_and_ends_with_its_cause():
    async with running_shop() as shop:
        await shop.create(REPLICA_SETS, workload(50, template(serviceAccountName="clerk")))
        await shop.create(REPLICA_SETS, workload(2, name="other"))
        await shop.wait(600)
        assert said(shop.get(REPLICA_SETS, "web"), "ReplicaFailure") == ("True", "FailedCreate")
        assert "clerk" in shop.events("FailedCreate")[0]["message"] and not shop.events("FailedSync")
        assert shop.cluster.env.metrics.total("hushkube_local_requests_total", verb="POST", resource="pods") < 40
        assert len(shop.all(PODS)) == 2
        await shop.create(SERVICE_ACCOUNTS, {"metadata": {"name": "clerk"}})
        assert len(shop.all(PODS)) == 52 and "conditions" not in shop.status(REPLICA_SETS, "web")


class SlowLine:
    """A connection on which the first request for a pod times out, and may yet arrive."""

    def __init__(self, client):
        self._client = client
        self.late = None

    def __getattr__(self, name):
        return getattr(self._client, name)

    async def create(self, kind, obj):
        if kind == PODS and self.late is None:
            self.late = obj
            raise Unavailable("timed out")
        return await self._client.create(kind, obj)


async def test_a_creation_of_unknown_outcome_is_tried_again_under_its_name():
    async with running_shop("serviceaccount") as shop:
        line = SlowLine(shop.client)
        settings = ControllerSettings(resync_seconds=None)
        async with background(run_controllers({"replicaset"}, lambda _: line, shop.cluster.env, settings)):
            await shop.create(REPLICA_SETS, workload(1))
            assert names(shop.all(PODS)) == names([line.late])


async def test_a_resync_finds_nothing_to_repair():
    async with running_shop(hollow_nodes=2, resync_seconds=60) as shop:
        for kind, body in ((DEPLOYMENTS, workload(3)), (STATEFUL_SETS, workload(2, name="db")), (JOBS, job())):
            await shop.create(kind, body)
        await shop.create(DAEMON_SETS, workload(name="agent"))
        service = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
        await shop.create(SERVICES, {"metadata": {"name": "web"}, "spec": service})
        await shop.wait(10)
        queued = shop.cluster.env.metrics.total("workqueue_adds_total")
        assert await shop.is_silent(200)
        assert shop.cluster.env.metrics.total("workqueue_adds_total") > queued
        assert shop.cluster.env.metrics.total("hushkube_resync_repairs_total") == 0


async def test_a_resync_repairs_and_counts_what_a_lost_change_left_undone():
    async with running_shop("serviceaccount") as shop:
        settings = ControllerSettings(resync_seconds=60)
        async with background(run_controllers({"replicaset"}, lambda _: shop.client, shop.cluster.env, settings)):
            await shop.create(REPLICA_SETS, workload(1))
            with pytest.MonkeyPatch.context() as deaf:
                deaf.setattr(PodCounts, "update", lambda *_: False)
                await shop.delete(PODS, names(shop.all(PODS))[0])
            assert not shop.all(PODS)
            await shop.wait(75)
            assert len(shop.all(PODS)) == 1
            assert shop.cluster.env.metrics.total("hushkube_resync_repairs_total") >= 1


async def test_an_owner_backs_off_while_a_taint_evicts_its_pods_on_arrival():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.set(NODES, "hollow-0", taints=[{"key": "x", "effect": "NoExecute"}])
        made = shop.arrivals(PODS)
        await shop.create(REPLICA_SETS, workload(1, template(nodeName="hollow-0")))
        await shop.wait(60)
        assert 3 < len(made) < 12
        await shop.set(NODES, "hollow-0", taints=None)
        await shop.wait(300)
        assert shop.status(REPLICA_SETS, "web")["readyReplicas"] == 1


class Relabelling(SlowLine):
    async def create(self, kind, obj):
        return await self._client.create(kind, with_metadata(obj, labels={"app": "other"}))


async def test_an_owner_backs_off_while_its_pods_arrive_with_other_labels():
    async with running_shop("serviceaccount") as shop:
        line = Relabelling(shop.client)
        settings = ControllerSettings(resync_seconds=None)
        async with background(run_controllers({"replicaset"}, lambda _: line, shop.cluster.env, settings)):
            await shop.create(REPLICA_SETS, workload(1))
            await shop.wait(60)
            assert 3 < len(shop.all(PODS)) < 12
