import asyncio
from contextlib import asynccontextmanager

import pytest

from hushkube.api.kinds import JOBS, NODES, POD_RULES
from hushkube.api.objects import has_condition, parse_time
from hushkube.api.status import BadRequest
from hushkube.link.messages import Exec, Logs
from hushkube.node.launch import hollow_fleet
from hushkube.node.settings import FleetSettings
from hushkube.server.handlers.streams.summaries import summary_of
from tests.rigs.cluster import running_cluster
from tests.rigs.nodes import Pods, container, hollow, is_ready, logs, main, outcome, uplink_of, waiting_reason
from tests.rigs.workloads import job

pytestmark = pytest.mark.virtual_time


async def rule(cluster, name="r", **spec):
    await cluster.client.create(POD_RULES, {"metadata": {"name": name}, "spec": spec})


@asynccontextmanager
async def ruled(*, cluster_seed=0, **spec):
    async with running_cluster(hollow_nodes=1, seed=cluster_seed) as cluster:
        await asyncio.sleep(1)
        await rule(cluster, **spec)
        yield Pods(cluster, node="hollow-0")


def run_time(pod):
    ended = main(pod)["state"]["terminated"]
    return parse_time(ended["finishedAt"]) - parse_time(ended["startedAt"])


@pytest.mark.parametrize(
    ("match", "is_taken"),
    [
        ({}, True),
        ({"namespaces": ["default"], "selector": {"matchLabels": {"app": "web"}}, "images": ["web"]}, True),
        ({"namespaces": ["other"]}, False),
        ({"selector": {"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}}, False),
        ({"images": ["shop/web:1.*"]}, True),
        ({"images": ["example.com:5000/*"]}, True),
        ({"images": ["web:2", "eb", "shop"]}, False),
        ({"containers": ["other"]}, False),
    ],
)
async def test_a_rule_picks_its_pods(match, is_taken):
    async with ruled(match=match, pullFailure={}) as pods:
        await pods.run("p", container(image="example.com:5000/shop/web:1.2"), metadata={"labels": {"app": "web"}})
        await asyncio.sleep(5)
        assert is_ready(await pods.get("p")) != is_taken


async def test_times_are_drawn_from_their_ranges():
    async with ruled(startDelay="10s..20s", runTime="100s..200s") as pods:
        for number in range(20):
            await pods.run(f"p{number}", restartPolicy="Never")
        await asyncio.sleep(9)
        assert {waiting_reason(pod) for pod in await pods.all()} == {"ContainerCreating"}
        await asyncio.sleep(12)
        assert all(map(is_ready, await pods.all()))
        await asyncio.sleep(200)
        times = {run_time(pod) for pod in await pods.all()}
        assert len(times) > 10 and min(times) >= 99 and max(times) <= 201


async def fates(cluster_seed, **seed):
    spec = {"runTime": "10s..100s", "failure": {"chance": 0.3, "exitCode": 3}, "oomKill": {"chance": 0.2}, **seed}
    async with ruled(cluster_seed=cluster_seed, **spec) as pods:
        await pods.client.create(JOBS, job(parallelism=60, completions=60, backoffLimit=999))
        await asyncio.sleep(0.5)
        names = [pod["metadata"]["name"] for pod in await pods.all()]
        await asyncio.sleep(102.5)  # so that each run begins on a whole second
        ended = [await pods.get(name) for name in names]
        return sorted((main(pod)["state"]["terminated"]["reason"], outcome(pod), run_time(pod)) for pod in ended)


async def test_with_a_seed_a_run_repeats_although_the_pods_have_other_names():
    first = await fates(1, seed=7)
    assert await fates(2, seed=7) == first
    assert await fates(1, seed=8) != first
    endings = [fate[:2] for fate in first]
    assert 5 <= endings.count(("OOMKilled", ("Failed", 137))) <= 20
    assert 7 <= endings.count(("Error", ("Failed", 3))) <= 25
    assert endings.count(("Completed", ("Succeeded", 0))) >= 22


async def test_each_pull_is_a_new_draw():
    async with ruled(pullFailure={"chance": 0.5}, seed=1) as pods:
        for number in range(20):
            await pods.run(f"p{number}")
        await asyncio.sleep(5)
        assert 4 <= sum(map(is_ready, await pods.all())) <= 16
        await asyncio.sleep(3600)
        assert all(map(is_ready, await pods.all()))


async def test_each_field_comes_from_an_annotation_or_else_the_highest_priority_or_else_the_first_name():
    async with ruled(runTime="30s", exitCode=1, failure={"chance": 0}) as pods:
        await rule(pods.cluster, "a", runTime="20s", exitCode=2)
        await rule(pods.cluster, "z", priority=1, exitCode=3)
        await pods.run("plain", restartPolicy="Never", initContainers=[container(name="init")])
        await pods.run("annotated", restartPolicy="Never", annotations=hollow(run_time="5s"))
        await asyncio.sleep(60)
        found = [await pods.get(name) for name in ("plain", "annotated")]
        assert [(outcome(pod)[1], run_time(pod)) for pod in found] == [(3, 20), (3, 5)]


@pytest.mark.parametrize("transport", [{}, {"link_per_node": True}, {"heartbeat": "lease"}])
async def test_running_pods_obey_a_rule_from_its_creation_to_its_deletion(transport):
    async with running_cluster() as cluster, hollow_fleet(FleetSettings(2, **transport), uplink_of(cluster)):
        await asyncio.sleep(1)
        pods = Pods(cluster, node="hollow-1")
        await pods.run("p", container(readinessProbe={"exec": {"command": ["true"]}}))
        await pods.until("p")
        await rule(cluster, failProbes=["readiness"])
        await pods.until("p", lambda pod: not is_ready(pod), 60)
        await cluster.client.delete(POD_RULES, "", "r")
        await pods.until("p", is_ready, 60)


async def test_a_rule_that_was_deleted_while_the_link_was_down_is_forgotten():
    async with ruled(pullFailure={}) as pods:
        await pods.run("p")
        await asyncio.sleep(5)
        await pods.cluster.restart()
        await pods.client.delete(POD_RULES, "", "r")
        await pods.until("p", is_ready, 30)


async def test_a_cluster_whose_rules_are_not_due_is_silent():
    steps = [{"cpu": "1"}, {"after": "1s", "cpu": "2"}]
    spec = {"runTime": "2h", "usage": {"steps": steps, "repeat": "2s"}, "logs": [{"text": "x", "every": "1s"}]}
    async with ruled(**spec) as pods:
        await pods.run("p")
        await asyncio.sleep(10)
        revision = pods.cluster.revision
        assert pods.cluster.env.clock.until_next_timer() > 3000
        await asyncio.sleep(3000)
        assert pods.cluster.revision == revision


async def usage_of(pods, name):
    summary = await summary_of(pods.cluster.plane.hub, "hollow-0", False)
    (stats,) = (each for each in summary.pods if each.pod_ref.name == name)
    return stats.cpu.usage_nano_cores // 10**6, stats.memory.working_set_bytes >> 20


async def test_usage_follows_its_steps_and_repeats():
    steps = [{"cpu": "100m", "memory": "10Mi"}, {"after": "1m", "cpu": 2}]
    async with ruled(usage={"steps": steps, "repeat": "2m"}) as pods:
        await pods.run("p")
        await pods.run("annotated", annotations=hollow(cpu_usage="5m"))
        await asyncio.sleep(30)
        for expected in [(100, 10), (2000, 10), (100, 10)]:
            assert await usage_of(pods, "p") == expected
            assert await usage_of(pods, "annotated") == (5, 10)
            await asyncio.sleep(60)


async def test_usage_since_the_rules_creation_is_the_same_for_a_late_pod():
    async with ruled(usage={"since": "RuleCreation", "steps": [{"after": "1m", "cpu": 1}]}) as pods:
        await asyncio.sleep(90)
        await pods.run("p")
        await asyncio.sleep(2)
        assert await usage_of(pods, "p") == (1000, 0)


async def test_growing_memory_ends_in_an_oom_kill_or_an_eviction():
    async with ruled(usage={"steps": [{"memory": "1Mi"}, {"after": "1m", "memory": "1Ti"}]}) as pods:
        await pods.run("limited", container(resources={"limits": {"memory": "1Gi"}}), restartPolicy="Never")
        await pods.run("free")
        await asyncio.sleep(55)
        assert all(map(is_ready, await pods.all()))
        await asyncio.sleep(15)
        assert main(await pods.get("limited"))["state"]["terminated"]["reason"] == "OOMKilled"
        assert (await pods.get("free"))["status"]["reason"] == "Evicted"
        assert has_condition(await pods.client.get(NODES, "", "hollow-0"), "MemoryPressure")


async def test_a_log_has_the_lines_whose_time_has_come():
    lines = [{"text": "one\ntwo\n"}, {"text": "tick", "after": "10s", "every": "10s"}, {"text": "late", "after": "1h"}]
    async with ruled(logs=lines, runTime="45s") as pods:
        await pods.run("p", restartPolicy="Never")
        await asyncio.sleep(25)
        assert await logs(pods, "p") == "one\ntwo\ntick\ntick\n"
        assert await logs(pods, "p", tail_lines=1) == "tick\n"
        assert await logs(pods, "p", limit_bytes=5) == "one\nt"
        assert await logs(pods, "p", since=pods.cluster.env.clock.now() - 10) == "tick\n"
        followed, _, _ = await pods.read("p", Logs("main", follow=True))
        await asyncio.sleep(7200)
        assert followed == await logs(pods, "p") == "one\ntwo\n" + "tick\n" * 4


async def test_a_long_log_is_cut_to_its_end():
    async with ruled(logs=[{"text": "x", "every": "100ms"}]) as pods:
        await pods.run("p")
        await asyncio.sleep(1)
        pods.cluster.env.clock.advance(300 * 86400)
        assert await logs(pods, "p") == "x\n" * 10_000


async def test_exec_and_exec_probes_get_the_first_answer_that_matches():
    answers = [{"command": "cat /etc/[x]", "stdout": "out"}, {"command": "cat *", "stderr": "no", "exitCode": 2}]
    async with ruled(exec=answers) as pods:
        await pods.run("p", container(readinessProbe={"exec": {"command": ["cat", "/ready"]}}))
        await asyncio.sleep(60)
        assert not is_ready(await pods.get("p"))
        out, _, status = await pods.read("p", Exec("main", ["cat", "/etc/[x]"]))
        assert (out, status["status"]) == ("out", "Success")
        _, errors, status = await pods.read("p", Exec("main", ["cat", "y"]))
        assert (errors, status["details"]["causes"][0]["message"]) == ("no", "2")
        with pytest.raises(BadRequest, match="no answer"):
            await pods.read("p", Exec("main", ["ls"]))


async def test_a_fleets_node_keeps_a_pressure_that_a_user_has_set():
    async with running_cluster(hollow_nodes=1) as cluster:
        await asyncio.sleep(1)
        patch = {"status": {"conditions": [{"type": "DiskPressure", "status": "True"}]}}
        await cluster.client.patch(NODES, "", "hollow-0", patch, subresource="status")
        await asyncio.sleep(60)
        node = await cluster.client.get(NODES, "", "hollow-0")
        assert is_ready(node) and has_condition(node, "DiskPressure")
