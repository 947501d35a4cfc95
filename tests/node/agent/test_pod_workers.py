import asyncio

import pytest

from hushkube.api.objects import is_finished
from tests.rigs.nodes import container, hollow, is_ready, running_node

pytestmark = pytest.mark.virtual_time

WHOLE_NODE = container(resources={"requests": {"cpu": "32"}})
ON_PORT = container(ports=[{"containerPort": 80, "hostPort": 80}])


@pytest.mark.parametrize(
    ("claim", "fields", "reason"),
    [
        (WHOLE_NODE, {}, "OutOfcpu"),
        (ON_PORT, {}, "NodePorts"),
        (container(), {"nodeSelector": {"a": "b"}}, "NodeAffinity"),
        (container(), {"os": {"name": "windows"}}, "PodOSNotSupported"),
    ],
)
async def test_a_pod_that_does_not_fit_fails_with_the_kubelets_reason(tmp_path, claim, fields, reason):
    async with running_node(tmp_path) as pods:
        await pods.run("first", claim)
        await pods.run("second", claim, **fields)
        status = (await pods.until("second", is_finished))["status"]
        assert (status["phase"], status["reason"]) == ("Failed", reason)
        assert status["message"].startswith("Pod was rejected: ") and len(await pods.events(reason)) == 1
        await pods.until("first")


async def test_a_terminating_pod_keeps_its_room_and_a_finished_one_does_not(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("first", WHOLE_NODE, annotations=hollow(stop_time=5), metadata={"finalizers": ["x.io/hold"]})
        await pods.until("first")
        await pods.delete("first")
        assert (await pods.finish("second", WHOLE_NODE))["status"]["reason"] == "OutOfcpu"
        await pods.until("first", is_finished)
        await pods.run("third", WHOLE_NODE)
        await pods.until("third")


@pytest.mark.parametrize("successor", ["first", "second"])
async def test_a_pod_waits_for_a_force_deleted_one_to_be_killed_and_is_not_refused(tmp_path, successor):
    async with running_node(tmp_path) as pods:
        await pods.run("first", ON_PORT, annotations=hollow(stop_time="1h"))
        await pods.until("first")
        await pods.delete("first", grace=0)
        await pods.run(successor, ON_PORT)
        await asyncio.sleep(0.9)
        assert (await pods.get(successor))["status"]["phase"] == "Pending"
        await pods.until(successor, within=0.2)


async def test_after_a_restart_running_pods_keep_their_room_against_older_newcomers(tmp_path):
    async with running_node(tmp_path, keep_pods=True) as pods:
        await pods.run("a-older", ON_PORT, nodeName="")
        await asyncio.sleep(2)
        await pods.run("running", ON_PORT)
        await pods.until("running")
        await pods.agent.cancel()
        await pods.bind("a-older")
        pods.agent.start()
        assert (await pods.until("a-older", is_finished))["status"]["reason"] == "NodePorts"
        assert is_ready(await pods.get("running"))


async def test_a_pod_that_is_made_smaller_gives_up_its_room(tmp_path):
    half = {"requests": {"cpu": "16"}}
    async with running_node(tmp_path) as pods:
        await pods.run("first", WHOLE_NODE)
        await pods.until("first")
        await pods.patch("first", {"spec": {"containers": [{"name": "main", "resources": half}]}}, "resize")
        for name in ("second", "third"):
            await pods.run(name, container(resources=half))
        await pods.until("second")
        assert (await pods.until("third", is_finished))["status"]["reason"] == "OutOfcpu"
