"""Resizes on a hollow node of 32 CPUs, on a clock that jumps."""

import asyncio

import pytest

from hushkube.api.objects import find_condition, is_finished
from hushkube.node.runtimes.hollow.sandbox import HollowSandbox
from hushkube.node.sandbox.protocol import Blocked
from tests.rigs.nodes import container, hollow, is_ready, main, running_node

pytestmark = pytest.mark.virtual_time


def asking(cpu, memory="1Gi"):
    return {"requests": {"cpu": str(cpu), "memory": memory}}


async def run(pods, name, cpu, policy=(), **fields):
    await pods.run(name, container(resources=asking(cpu), resizePolicy=list(policy)), **fields)
    await pods.until(name)


async def resize(pods, name, resources):
    """The pod, once the node has come to rest."""
    await pods.patch(name, {"spec": {"containers": [{"name": "main", "resources": resources}]}}, "resize")
    await asyncio.sleep(1)
    return await pods.get(name)


async def refuse(_):
    raise Blocked("ResizeError", "cannot resize main", retry=True)


def size(pod):
    """Its CPUs, and the reasons of its resize conditions."""
    assert main(pod)["resources"]["requests"] == main(pod)["allocatedResources"]
    conditions = [each for each in pod["status"]["conditions"] if each["type"].startswith("PodResize")]
    return int(main(pod)["allocatedResources"]["cpu"]), *(each.get("reason") for each in conditions)


async def test_a_resize_beyond_the_node_is_infeasible_and_takes_no_room_until_it_is_taken_back(tmp_path):
    async with running_node(tmp_path) as pods:
        await run(pods, "a", 1)
        pod = await resize(pods, "a", asking(33))
        pending = find_condition(pod, "PodResizePending")
        assert size(pod) == (1, "Infeasible")
        assert pending["message"] == "Node didn't have enough capacity: cpu, requested: 33000, capacity: 32000"
        assert pending["observedGeneration"] == pod["status"]["observedGeneration"] == 2
        await run(pods, "b", 31)
        assert size(await resize(pods, "a", asking(1))) == (1,)
        assert len(await pods.events("ResizeInfeasible")) == 1


@pytest.mark.parametrize("rival", ["shrinks", "is deleted"])
async def test_a_deferred_resize_is_granted_when_there_is_room(tmp_path, rival):
    async with running_node(tmp_path) as pods:
        await run(pods, "a", 1)
        await run(pods, "rival", 30)
        pod = await resize(pods, "a", asking(8))
        assert size(pod) == (1, "Deferred")
        assert find_condition(pod, "PodResizePending")["message"].endswith("8000, used: 30000, capacity: 32000")
        await (resize(pods, "rival", asking(24)) if rival == "shrinks" else pods.delete("rival"))
        await asyncio.sleep(1)
        pod = await pods.get("a")
        assert (size(pod), main(pod)["restartCount"]) == ((8,), 0)
        assert (await pods.finish("late", container(resources=asking(25))))["status"]["reason"] == "OutOfcpu"


async def test_the_scheduler_keeps_room_for_a_deferred_resize_and_none_for_an_infeasible_one(tmp_path):
    async with running_node(tmp_path, controllers="*") as pods:
        await run(pods, "a", 1)
        await run(pods, "rival", 16)
        assert size(await resize(pods, "a", asking(20))) == (1, "Deferred")
        await pods.run("new", container(resources=asking(1)), nodeName="")
        await asyncio.sleep(5)
        assert "nodeName" not in (await pods.get("new"))["spec"]
        await resize(pods, "a", asking(33))
        await pods.until("new")


async def test_room_goes_to_the_higher_priority_and_then_to_the_longer_wait(tmp_path):
    async with running_node(tmp_path) as pods:
        await run(pods, "rival", 29)
        await run(pods, "second", 1)
        await run(pods, "first", 1)
        await run(pods, "urgent", 1, priorityClassName="system-node-critical")
        for name in ("first", "second", "urgent"):
            await resize(pods, name, asking(15))
        await pods.delete("rival")
        await asyncio.sleep(1)
        sizes = {pod["metadata"]["name"]: size(pod) for pod in await pods.all()}
        assert sizes == {"urgent": (15,), "first": (15,), "second": (1, "Deferred")}


async def test_a_pending_resize_is_still_pending_after_a_restart_of_the_agent(tmp_path):
    async with running_node(tmp_path, keep_pods=True) as pods:
        await run(pods, "a", 1)
        await pods.run("b", annotations=hollow(exit_code=0), restartPolicy="Never")
        await pods.until("b", is_finished)
        await asyncio.sleep(2)
        await run(pods, "rival", 30)
        before = await resize(pods, "a", asking(8))
        await pods.agent.cancel()
        pods.agent.start()
        await asyncio.sleep(2)
        assert await pods.get("a") == before


async def test_only_a_resource_whose_policy_says_so_restarts_the_container(tmp_path):
    policy = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    async with running_node(tmp_path) as pods:
        await run(pods, "a", 1, policy, annotations=hollow(stop_time=5))
        pod = await resize(pods, "a", asking(2))
        assert (size(pod), main(pod)["restartCount"]) == ((2,), 0)
        pod = await resize(pods, "a", asking(2, "2Gi"))
        assert main(pod)["resources"] == asking(2) and find_condition(pod, "PodResizeInProgress")
        pod = await pods.until("a", lambda pod: is_ready(pod) and main(pod)["restartCount"] == 1)
        assert (main(pod)["resources"], size(pod)) == (asking(2, "2Gi"), (2,))


async def test_a_failing_resize_does_not_keep_an_adopted_pod_from_restarting(tmp_path, monkeypatch):
    async with running_node(tmp_path, keep_pods=True) as pods:
        await run(pods, "a", 1, annotations=hollow(run_time=20))
        monkeypatch.setattr(HollowSandbox, "prepare", refuse)
        await resize(pods, "a", asking(2))
        await pods.agent.cancel()
        pods.agent.start()
        await pods.until("a", lambda pod: main(pod)["restartCount"] == 1 and size(pod) == (2,))


async def test_a_resize_that_the_runtime_refuses_stays_in_progress_with_the_error(tmp_path, monkeypatch):
    async with running_node(tmp_path) as pods:
        await run(pods, "a", 1)
        with monkeypatch.context() as patch:
            patch.setattr(HollowSandbox, "prepare", refuse)
            pod = await resize(pods, "a", asking(2))
        assert main(pod)["resources"] == asking(1)
        assert find_condition(pod, "PodResizeInProgress")["message"] == "cannot resize main"
        await pods.until("a", lambda pod: main(pod)["resources"] == asking(2) and size(pod) == (2,))
