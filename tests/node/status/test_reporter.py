"""What reporting costs, counted in writes, requests and reports."""

import asyncio
from collections import Counter

import pytest
from msgspec.structs import replace

from hushkube.api.kinds import NAMESPACES, NODES, PODS, SERVICE_ACCOUNTS
from hushkube.api.objects import find_condition, is_finished
from hushkube.api.strategy import PatchType
from hushkube.link.messages import Answer, Outcome, PodStatus, Report
from tests.rigs.nodes import NODE, container, hollow, is_ready, main, outcome, running_node
from tests.rigs.waiting import eventually
from tests.rigs.wire import once

pytestmark = pytest.mark.virtual_time

PROBE = {"exec": {"command": ["true"]}, "periodSeconds": 1}
UNREADY = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}


async def run_many(pods, count, *containers, **fields):
    names = [f"p{index}" for index in range(count)]
    await asyncio.gather(*(pods.run(name, *containers, **fields) for name in names))
    await eventually(lambda: all_ready(pods), every=0.5)
    return names


async def all_ready(pods):
    return all(map(is_ready, await pods.all()))


def pod_writes(pods):
    return pods.cluster.env.metrics.total("hushkube_storage_writes_total", resource="pods")


def traffic(pods):
    requests = pods.cluster.env.metrics.total("hushkube_local_requests_total", client="system:kubelet")
    return pods.cluster.revision, requests, len(pods.wire.reports), len(pods.wire.dials)


def sets_phase(phase):
    def test(message):
        items = message.items if isinstance(message, Report) else ()
        return any(isinstance(item, PodStatus) and item.status["phase"] == phase for item in items)

    return test


async def test_a_new_pod_costs_one_status_write_that_the_server_stores_as_sent(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", container(resources={"requests": {"cpu": "1"}}), container(name="second"))
        await asyncio.sleep(30)
        [item] = pods.wire.pod_items()
        assert (await pods.until("a"))["status"] == item.status


async def test_a_steady_node_with_110_pods_is_silent_for_ten_minutes(tmp_path):
    async with running_node(tmp_path, controllers="*") as pods:
        await run_many(pods, 110, container(readinessProbe=PROBE, livenessProbe=PROBE))
        await asyncio.sleep(5)
        before = traffic(pods)
        await asyncio.sleep(600)
        assert traffic(pods) == before


async def test_an_agent_restart_with_nothing_changed_writes_no_pod_and_no_node(tmp_path):
    async with running_node(tmp_path, controllers="*", keep_pods=True) as pods:
        sidecar = container(name="sidecar", restartPolicy="Always", startupProbe=PROBE)
        await run_many(pods, 10, container(readinessProbe=PROBE), initContainers=[container(name="init"), sidecar])
        await pods.finish("done", annotations=hollow(exit_code=3))
        await pods.run("unpulled", annotations=hollow(fail_pull="true"))
        await pods.run("unmounted", volumes=[{"name": "v", "secret": {"secretName": "absent"}}])
        await pods.finish("refused", container(resources={"requests": {"cpu": "1000"}}))
        await asyncio.sleep(5)
        before = await pods.all(), await pods.client.get(NODES, "", NODE)
        await pods.agent.cancel()
        pods.agent.start()
        await asyncio.sleep(60)
        assert (await pods.all(), await pods.client.get(NODES, "", NODE)) == before


@pytest.mark.parametrize("fault", ["report lost", "answer lost", "report fails", "server killed", "agent killed"])
async def test_a_terminal_state_arrives_and_is_written_once(tmp_path, fault):
    async with running_node(tmp_path, keep_pods=True) as pods:
        await pods.run("a", annotations=hollow(run_time="5s", exit_code=7), restartPolicy="Never")
        await pods.until("a")
        wire = pods.wire
        writes = pod_writes(pods)
        match fault:
            case "report lost":
                wire.loses = once(sets_phase("Failed"))
            case "answer lost":
                wire.loses = once(lambda message: isinstance(message, Answer))
            case "report fails":
                wire.alter_item = lambda item: replace(item, revision="1")
                wire.alter_outcome = lambda _: Outcome(503)
            case "server killed":
                await pods.cluster.stop()
            case "agent killed":
                await pods.agent.cancel()
        await asyncio.sleep(10)
        wire.alter_item = wire.alter_outcome = lambda same: same
        if fault == "server killed":
            await pods.cluster.start()
        elif fault == "agent killed":
            pods.agent.start()
        assert outcome(await pods.until("a", is_finished, within=20)) == ("Failed", 7)
        await asyncio.sleep(60)
        assert pod_writes(pods) == writes + 1


async def test_a_late_status_does_not_land_on_a_new_pod_of_the_same_name(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", annotations=hollow(run_time="5s", exit_code=7), restartPolicy="Never")
        await pods.until("a")
        pods.wire.delay = lambda: 1
        await eventually(lambda: pods.wire.pod_items()[-1].status["phase"] == "Failed")
        history = await pods.history()
        await pods.delete("a", grace=0)
        successor = await pods.run("a")
        await pods.until("a")
        await asyncio.sleep(10)
        phases = [pod["status"]["phase"] for pod in history if pod["metadata"]["uid"] == successor["metadata"]["uid"]]
        assert phases == ["Pending", "Running"]


async def test_a_late_status_does_not_undo_what_another_writer_added_meanwhile(tmp_path):
    async with running_node(tmp_path) as pods:
        pods.wire.delay = lambda: 1
        await pods.run("a")
        await eventually(pods.wire.pod_items)
        await pods.patch("a", {"status": {"conditions": [{"type": "x.io/seen", "status": "True"}]}}, "status")
        assert find_condition(await pods.until("a"), "x.io/seen")


async def test_a_rival_write_between_ours_and_its_answer_is_repaired(tmp_path):
    def falsify(old, new):
        if not rivals and is_ready(new):
            rivals.append(asyncio.create_task(pods.patch(new["metadata"]["name"], UNREADY, "status")))

    rivals = []
    async with running_node(tmp_path) as pods:
        (await pods.client.informer(PODS)).subscribe(falsify)
        await run_many(pods, 110)  # with its events, the report takes the server several turns
        assert not is_ready(await rivals[0])
        assert len(pods.wire.pod_items()) == 111


async def test_the_nodes_status_is_repaired_and_keeps_what_others_own(tmp_path):
    async with running_node(tmp_path) as pods:
        conditions = [{"type": "Ready", "status": "Unknown"}, {"type": "KernelDeadlock", "status": "False"}]
        patch = {"status": {"conditions": conditions, "capacity": {"x.io/dongle": "4"}}}
        await pods.client.patch(NODES, "", NODE, patch, how=PatchType.STRATEGIC, subresource="status")
        await asyncio.sleep(1)
        node = await pods.client.get(NODES, "", NODE)
        assert is_ready(node) and find_condition(node, "KernelDeadlock")
        assert node["status"]["allocatable"]["x.io/dongle"] == "4"


async def test_a_server_that_rewrites_every_status_causes_no_loop(tmp_path):
    def rewrite(item):
        if not isinstance(item, PodStatus):
            return item
        return replace(item, status=item.status | {"phase": "Pending", "message": str(len(pods.wire.reports))})

    async with running_node(tmp_path) as pods:
        pods.wire.alter_item = rewrite
        await pods.run("a")
        await asyncio.sleep(600)
        assert len(pods.wire.pod_items()) == 1


async def test_a_refused_status_is_parked_with_an_event_and_does_not_hold_up_deletion(tmp_path):
    def spoil(item):
        spoilt = isinstance(item, PodStatus) and item.name == "a" and item.status is not None
        return replace(item, status=item.status | {"podIP": "nonsense", "podIPs": []}) if spoilt else item

    async with running_node(tmp_path) as pods:
        pods.wire.alter_item = spoil
        await pods.run("a")
        await pods.run("b")
        await asyncio.sleep(600)
        assert sorted(item.name for item in pods.wire.pod_items()) == ["a", "b"]
        assert is_ready(await pods.get("b"))
        [event] = await pods.events("StatusRefused")
        assert "nonsense" in event["message"]
        await pods.delete("a")
        await pods.gone("a", within=1)


@pytest.mark.parametrize("answer", [Outcome(500), Outcome(409), Outcome(429, {"details": {"retryAfterSeconds": 20}})])
async def test_a_server_that_always_fails_is_asked_ever_more_rarely(tmp_path, answer):
    async with running_node(tmp_path) as pods:
        pods.wire.alter_item = lambda item: replace(item, revision="1") if isinstance(item, PodStatus) else item
        pods.wire.alter_outcome = lambda _: answer
        await pods.run("a")
        await asyncio.sleep(300)
        assert 10 < len(pods.wire.pod_items()) <= (16 if answer.code == 429 else 32)


async def test_a_rival_that_always_overwrites_meets_growing_pauses(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a")
        for _ in range(3000):
            if is_ready(await pods.get("a")):
                await pods.patch("a", UNREADY, "status")
            await asyncio.sleep(0.02)
        assert 5 < len(pods.wire.pod_items()) < 16
        await pods.until("a", within=16)


async def test_deleting_100_pods_sends_one_final_status_and_one_delete_each(tmp_path):
    async with running_node(tmp_path) as pods:
        names = await run_many(pods, 100)
        since = len(pods.wire.reports)
        await asyncio.gather(*map(pods.delete, names))
        await asyncio.sleep(2)
        assert await pods.all() == []
        items = pods.wire.pod_items(since)
        assert Counter((item.name, item.status["phase"], item.delete) for item in items) == {
            (name, "Succeeded", True): 1 for name in names
        }


async def test_a_finalizer_keeps_a_stopped_pod_without_further_deletes(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", metadata={"finalizers": ["x.io/hold"]})
        await pods.until("a")
        await pods.delete("a")
        await asyncio.sleep(60)
        await pods.patch("a", {"metadata": {"labels": {"touched": "yes"}}})
        await asyncio.sleep(60)
        held = await pods.get("a")
        assert "terminated" in main(held)["state"]
        assert held["status"]["observedGeneration"] == held["metadata"]["generation"] > 1
        assert sum(item.delete for item in pods.wire.pod_items()) == 1


@pytest.mark.parametrize("how", ["pods", "namespace"])
async def test_1000_pods_that_are_gone_cost_at_most_one_more_item_each(tmp_path, how):
    async with running_node(tmp_path, controllers="*", capacity={"pods": "1000"}) as pods:
        await pods.client.create(NAMESPACES, {"metadata": {"name": "doomed"}})
        await eventually(lambda: pods.client.get(SERVICE_ACCOUNTS, "doomed", "default"))
        names = await run_many(pods, 1000, metadata={"namespace": "doomed"})
        await asyncio.sleep(1)
        since = len(pods.wire.reports)
        if how == "pods":
            await asyncio.gather(
                *(pods.client.delete(PODS, "doomed", name, {"gracePeriodSeconds": 0}) for name in names)
            )
        else:
            await pods.client.delete(NAMESPACES, "", "doomed")
        await asyncio.sleep(2)
        assert await pods.all() == []
        assert max(Counter(item.name for item in pods.wire.pod_items(since)).values(), default=0) <= 1
        settled = len(pods.wire.reports)
        await asyncio.sleep(120)
        assert len(pods.wire.reports) == settled
