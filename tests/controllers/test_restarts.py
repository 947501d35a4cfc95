import asyncio
from contextlib import suppress

import pytest

from hushkube.api.kinds import (
    DAEMON_SETS,
    DEPLOYMENTS,
    JOBS,
    PODS,
    SERVICES,
    STATEFUL_SETS,
)
from hushkube.api.objects import (
    has_condition,
)
from tests.rigs.process import Hushkube, agent
from tests.rigs.waiting import until
from tests.rigs.workloads import (
    claim,
    image_of,
    is_serving,
    job,
    names,
    node,
    pod,
    running_shop,
    template,
    workload,
)

pytestmark = pytest.mark.virtual_time


async def interrupt(shop, times, made):
    """Kill the control plane each time that pods have changed once or a few times. `made` collects every pod."""
    for turn in range(times):
        made.append(shop.arrivals(PODS))
        changes = asyncio.Queue()
        shop.cluster.registry.store[PODS].listen(changes.put_nowait)
        with suppress(TimeoutError):
            for _ in range(1 + turn % 3):
                await asyncio.wait_for(changes.get(), 30)
        await shop.cluster.restart()
    made.append(shop.arrivals(PODS))
    await shop.wait(120)


@pytest.mark.parametrize(("kind", "replicas"), [(DEPLOYMENTS, 6), (STATEFUL_SETS, 6), (DAEMON_SETS, None)])
async def test_a_rollout_finishes_with_no_surplus_pod_however_often_the_control_plane_is_killed(kind, replicas):
    async with running_shop(hollow_nodes=6) as shop:
        await shop.create(kind, workload(replicas))
        await shop.wait(10)
        await shop.client.patch(kind, "shop", "web", {"spec": {"template": template(image="shop:2")}})
        await interrupt(shop, 14, made := [])
        assert [image_of(each) for each in shop.all(PODS) if is_serving(each)] == ["shop:2"] * 6
        assert len(shop.all(PODS)) == sum(map(len, made)) == 6
        assert sum(map(bool, made)) > 2, "the kills did not fall within the rollout"


@pytest.mark.parametrize("mode", ["NonIndexed", "Indexed"])
async def test_a_job_counts_each_pod_once_however_often_the_control_plane_is_killed(mode):
    async with running_shop(hollow_nodes=2) as shop:
        await shop.create(JOBS, job(completions=8, parallelism=3, completionMode=mode, suspend=True))
        await shop.client.patch(JOBS, "shop", "work", {"spec": {"suspend": False}})
        await interrupt(shop, 14, made := [])
        assert has_condition(shop.get(JOBS, "work"), "Complete")
        assert shop.status(JOBS, "work")["succeeded"] == sum(map(len, made)) == 8


async def test_a_restart_of_a_settled_cluster_rewrites_nothing():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(DEPLOYMENTS, workload(2))
        await shop.create(STATEFUL_SETS, workload(1, name="db", volumeClaimTemplates=[claim("data")]))
        await shop.create(DAEMON_SETS, workload(name="agent"))
        await shop.create(JOBS, job())
        await shop.create(PODS, pod("huge", "huge", cpu="99"))
        service = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
        await shop.create(SERVICES, {"metadata": {"name": "web"}, "spec": service})
        for number, name in enumerate(set(names(shop.all(PODS))) - {"huge"}):
            await shop.report(name, podIP=f"10.1.0.{number + 1}")
        before = shop.cluster.revision
        await shop.cluster.restart()
        await shop.wait(60)
        assert shop.cluster.revision == before


def test_a_rollout_survives_sigkill_of_the_real_process(tmp_path):
    def pods_of(image):
        body = template(image=image, hollow={"start-delay": 0.1})
        return {
            **body,
            "metadata": {**body["metadata"], "finalizers": ["shop.test/keep"]},
        }  # so that all can be counted

    def count(wanted):
        return sum(map(wanted, api.items(PODS.path("default"))))

    with Hushkube(tmp_path / "cluster") as cluster, agent(cluster, "hollow", "--nodes", 2, log=tmp_path / "hollow.log"):
        api = cluster.api()
        api.create(
            DEPLOYMENTS.path("default"),
            workload(30, pods_of("shop:1"), strategy={"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}),
        )
        until(lambda: count(is_serving) == 30)
        api.call("PATCH", DEPLOYMENTS.path("default", "web"), {"spec": {"template": pods_of("shop:2")}})
        for reached in (33, 45):
            until(lambda reached=reached: count(bool) >= reached, every=0.01)
            cluster.kill()
            cluster.start()
        cluster.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
        assert (count(bool), count(lambda each: is_serving(each) and image_of(each) == "shop:2")) == (60, 30)
