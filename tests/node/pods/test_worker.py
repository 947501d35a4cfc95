"""The lifecycle's timing, on the hollow runtime and a clock that jumps."""

import asyncio
from itertools import pairwise

import pytest

from hushkube.api.kinds import CONFIG_MAPS, PODS
from hushkube.api.objects import find_condition, is_finished, parse_time
from hushkube.node.runtimes.hollow.sandbox import HollowSandbox
from tests.rigs.nodes import container, hollow, is_ready, main, outcome, running_node, waiting_reason

pytestmark = pytest.mark.virtual_time


def probe(**fields):
    return {"exec": {"command": ["true"]}, "periodSeconds": 2, **fields}


async def seconds_taken(work):
    begun = asyncio.get_running_loop().time()
    await work
    return pytest.approx(asyncio.get_running_loop().time() - begun, abs=0.2)


def starts(history):
    runs = {main(pod)["restartCount"]: main(pod)["state"]["running"] for pod in history if is_ready(pod)}
    return [parse_time(run["startedAt"]) for run in runs.values()]


async def test_restarts_back_off_from_nothing_to_five_minutes(tmp_path):
    async with running_node(tmp_path) as pods:
        history = await pods.history()
        await pods.run("a", annotations=hollow(run_time=1, exit_code=1))
        await asyncio.sleep(950)
        assert [later - earlier - 1 for earlier, later in pairwise(starts(history))] == [
            0,
            10,
            20,
            40,
            80,
            160,
            300,
            300,
        ]
        pod = await pods.get("a")
        assert (pod["status"]["phase"], waiting_reason(pod)) == ("Running", "CrashLoopBackOff")
        assert main(pod)["state"]["waiting"]["message"].startswith("back-off 5m0s restarting failed container=main")
        assert main(pod)["lastState"]["terminated"]["exitCode"] == 1
        assert [event["count"] for event in await pods.events("BackOff")] == [8]


async def test_a_long_run_forgives_earlier_crashes(tmp_path):
    async with running_node(tmp_path) as pods:
        history = await pods.history()
        await pods.run("a", annotations=hollow(run_time="10m1s"))
        await asyncio.sleep(2000)
        assert [later - earlier for earlier, later in pairwise(starts(history))] == [601] * 3


async def test_a_pod_deleted_during_back_off_ends_with_its_last_exit(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", annotations=hollow(exit_code=5), metadata={"finalizers": ["x.io/hold"]})
        await pods.until("a", lambda pod: waiting_reason(pod) == "CrashLoopBackOff")
        await pods.delete("a")
        assert outcome(await pods.until("a", is_finished, within=1)) == ("Failed", 5)


async def test_readiness_obeys_its_delay_and_both_thresholds(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", container(readinessProbe=probe(initialDelaySeconds=5, successThreshold=2)))
        assert await seconds_taken(pods.until("a")) == 7
        await pods.annotate("a", fail_probes="readiness")
        assert await seconds_taken(pods.until("a", lambda pod: not is_ready(pod))) == 4
        assert main(await pods.get("a"))["restartCount"] == 0


async def test_a_failure_in_the_first_second_neither_counts_nor_costs_a_period(tmp_path):
    async with running_node(tmp_path) as pods:
        probed = container(readinessProbe=probe(periodSeconds=60), livenessProbe=probe(failureThreshold=1))
        await pods.run("a", probed, annotations=hollow(fail_probes="readiness,liveness"))
        await asyncio.sleep(0.5)
        await pods.annotate("a", fail_probes="")
        assert main(await pods.until("a", within=0.6))["restartCount"] == 0
        assert await pods.events("Unhealthy") == []


async def test_a_startup_probe_holds_the_others_off_and_restarts_when_it_gives_up(tmp_path):
    async with running_node(tmp_path) as pods:
        probed = container(startupProbe=probe(failureThreshold=5), livenessProbe=probe(failureThreshold=1))
        await pods.run("a", probed, annotations=hollow(fail_probes="startup,liveness"))
        pod = await pods.until("a", lambda pod: "running" in main(pod)["state"])
        assert not main(pod)["started"] and not is_ready(pod)
        assert await seconds_taken(pods.until("a", lambda pod: main(pod)["restartCount"] == 1)) == 9
        await pods.annotate("a", fail_probes="")
        assert main(await pods.until("a"))["started"]


@pytest.mark.parametrize("policy", ["OnFailure", "Never"])
async def test_a_failed_liveness_probe_restarts_even_a_clean_exit_unless_the_policy_is_never(tmp_path, policy):
    async with running_node(tmp_path) as pods:
        await pods.run(
            "a", container(livenessProbe=probe()), annotations=hollow(fail_probes="liveness"), restartPolicy=policy
        )
        await asyncio.sleep(6)
        pod = await pods.get("a")
        assert (is_finished(pod), main(pod)["restartCount"]) == ((True, 0) if policy == "Never" else (False, 1))


async def test_a_probe_has_its_own_grace_period(tmp_path):
    async with running_node(tmp_path) as pods:
        probed = container(livenessProbe=probe(failureThreshold=1, terminationGracePeriodSeconds=3))
        await pods.run("a", probed, annotations=hollow(fail_probes="liveness", stop_time="1h"))
        assert await seconds_taken(pods.until("a", lambda pod: main(pod)["restartCount"] == 1)) == 1 + 3


async def test_readiness_gates_are_followed_at_once_however_often_they_change(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", readinessGates=[{"conditionType": "x.io/gate"}])
        await pods.until("a", lambda pod: find_condition(pod, "Ready") is not None)
        assert find_condition(await pods.get("a"), "Ready")["reason"] == "ReadinessGatesNotReady"
        for value in [True, False] * 10:
            await pods.patch("a", {"status": {"conditions": [{"type": "x.io/gate", "status": str(value)}]}}, "status")
            await asyncio.sleep(0.01)
            assert is_ready(await pods.get("a")) == value


async def test_a_post_start_hook_holds_up_its_container_and_the_next(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", container(lifecycle={"postStart": {"sleep": {"seconds": 5}}}), container(name="next"))
        await asyncio.sleep(4)
        statuses = (await pods.get("a"))["status"]["containerStatuses"]
        assert [status["state"] for status in statuses] == [{"waiting": {"reason": "ContainerCreating"}}] * 2
        assert await seconds_taken(pods.until("a")) == 1


@pytest.mark.parametrize(
    ("hook", "stop_time", "expected"), [(0, 3, 3), (0, 99, 10), (4, 1, 5), (4, 99, 10), (9, 99, 11), (10, 99, 12)]
)
async def test_pre_stop_and_sigterm_share_the_grace_period(tmp_path, hook, stop_time, expected):
    async with running_node(tmp_path) as pods:
        hooked = container(lifecycle={"preStop": {"sleep": {"seconds": hook}}})
        await pods.run("a", hooked, annotations=hollow(stop_time=stop_time), terminationGracePeriodSeconds=10)
        await pods.until("a")
        await pods.delete("a")
        assert await seconds_taken(pods.gone("a")) == expected


async def test_a_shorter_second_grace_period_moves_the_kill(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", annotations=hollow(stop_time="1h"))
        await pods.until("a")
        await pods.delete("a")
        await asyncio.sleep(1)
        await pods.delete("a", grace=3)
        assert await seconds_taken(pods.gone("a")) == 3


async def test_sidecars_stop_after_the_main_container_and_in_reverse_order(tmp_path):
    async with running_node(tmp_path) as pods:
        sidecars = [container(name=name, restartPolicy="Always") for name in ("one", "two")]
        script = hollow(stop_time=2, stop_time__one=2, stop_time__two=2)
        await pods.run("a", annotations=script, initContainers=sidecars, metadata={"finalizers": ["x.io/hold"]})
        await pods.until("a")
        await pods.delete("a")
        status = (await pods.until("a", is_finished))["status"]
        ended = [each["state"]["terminated"] for each in status["initContainerStatuses"] + status["containerStatuses"]]
        one, two, first = (parse_time(state["finishedAt"]) for state in ended)
        assert (two - first, one - two) == (2, 2)


@pytest.mark.parametrize(("hook", "expected"), [(3, 6), (8, 9), (10, 11)])
async def test_a_sidecars_hook_runs_while_the_main_container_stops(tmp_path, hook, expected):
    async with running_node(tmp_path) as pods:
        proxy = container(name="proxy", restartPolicy="Always", lifecycle={"preStop": {"sleep": {"seconds": hook}}})
        script = hollow(stop_time=5, stop_time__proxy=1)
        await pods.run("a", annotations=script, initContainers=[proxy], terminationGracePeriodSeconds=10)
        await pods.until("a")
        await pods.delete("a")
        assert await seconds_taken(pods.gone("a")) == expected


async def test_a_named_port_is_looked_up_and_an_unknown_one_keeps_the_pod_unready(tmp_path):
    async with running_node(tmp_path) as pods:
        for name in ("web", "absent"):
            ports = [{"name": "web", "containerPort": 80}]
            await pods.run(name, container(ports=ports, readinessProbe={"httpGet": {"port": name}}))
        await asyncio.sleep(60)
        assert [is_ready(await pods.get(name)) for name in ("web", "absent")] == [True, False]


async def test_a_probe_that_fails_while_the_agent_is_starting_does_not_flip_readiness(tmp_path, monkeypatch):
    """On a busy machine, the first checks of an adopted pod time out behind the agent's own start."""

    def slowed(method):
        async def slow(*arguments):
            await asyncio.sleep(max(busy_until - asyncio.get_running_loop().time(), 0))
            return await method(*arguments)

        return slow

    async with running_node(tmp_path, keep_pods=True) as pods:
        await pods.run("a", container(readinessProbe=probe(failureThreshold=1)))
        await asyncio.sleep(5)
        before = await pods.until("a")
        await pods.agent.cancel()
        busy_until = asyncio.get_running_loop().time() + 5
        for name in ("run_handler", "prepare"):
            monkeypatch.setattr(HollowSandbox, name, slowed(getattr(HollowSandbox, name)))
        pods.agent.start()
        await asyncio.sleep(10)
        assert await pods.get("a") == before
        await pods.annotate("a", fail_probes="readiness")
        await pods.until("a", lambda pod: not is_ready(pod), within=3)


async def test_sidecars_are_not_kept_waiting_past_the_deadline(tmp_path):
    async with running_node(tmp_path) as pods:
        sidecars = [container(name=name, restartPolicy="Always") for name in ("one", "two", "three")]
        script = hollow(stop_time="1h", stop_time__one="1h", stop_time__two="1h", stop_time__three="1h")
        await pods.run("a", annotations=script, initContainers=sidecars, terminationGracePeriodSeconds=5)
        await pods.until("a")
        await pods.delete("a")
        assert await seconds_taken(pods.gone("a")) == 7


async def test_a_restarting_sidecar_makes_the_pod_unready_but_not_uninitialized(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run(
            "a", annotations=hollow(run_time__s=1), initContainers=[container(name="s", restartPolicy="Always")]
        )
        await asyncio.sleep(5)
        pod = await pods.get("a")
        assert (pod["status"]["phase"], find_condition(pod, "Initialized")["status"]) == ("Running", "True")
        assert find_condition(pod, "Ready")["message"] == "containers with unready status: [s]"


async def test_the_active_deadline_fails_the_pod_and_can_be_shortened(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", activeDeadlineSeconds=100)
        await pods.until("a")
        await pods.patch("a", {"spec": {"activeDeadlineSeconds": 10}})
        assert await seconds_taken(pods.until("a", is_finished)) == 10
        status = (await pods.get("a"))["status"]
        assert (status["phase"], status["reason"]) == ("Failed", "DeadlineExceeded")


async def test_a_new_image_replaces_the_container(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", restartPolicy="OnFailure")
        await pods.until("a")
        await pods.patch("a", {"spec": {"containers": [{"name": "main", "image": "newer"}]}})
        pod = await pods.until("a", lambda pod: is_ready(pod) and main(pod)["restartCount"] == 1)
        assert (main(pod)["image"], pod["status"]["observedGeneration"]) == ("newer", 2)


@pytest.mark.parametrize(("start_delay", "stays_ready"), [(0.5, True), (3, False)])
async def test_a_pod_stays_ready_if_its_new_image_starts_promptly(tmp_path, start_delay, stays_ready):
    async with running_node(tmp_path) as pods:
        await pods.run("a", annotations=hollow(start_delay=start_delay))
        await pods.until("a")
        history = await pods.history()
        await pods.patch("a", {"spec": {"containers": [{"name": "main", "image": "newer"}]}})
        await pods.until("a", lambda pod: is_ready(pod) and main(pod)["restartCount"] == 1)
        assert all(map(is_ready, history)) is stays_ready


async def test_an_ephemeral_container_runs_once_and_changes_nothing_else(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", annotations=hollow(exit_code__debug=1))
        await pods.until("a")
        await pods.patch("a", {"spec": {"ephemeralContainers": [container(name="debug")]}}, "ephemeralcontainers")
        await asyncio.sleep(60)
        pod = await pods.get("a")
        [debug] = pod["status"]["ephemeralContainerStatuses"]
        assert is_ready(pod) and (debug["state"]["terminated"]["exitCode"], debug["restartCount"]) == (1, 0)


async def test_a_pod_that_another_has_failed_is_stopped_and_stays_failed(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a")
        await pods.until("a")
        await pods.patch("a", {"status": {"phase": "Failed"}}, "status")
        assert outcome(await pods.until("a", lambda pod: "terminated" in main(pod)["state"])) == ("Failed", 0)


async def test_a_missing_source_is_named_and_its_arrival_starts_the_pod_at_once(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("mounts", volumes=[{"name": "v", "configMap": {"name": "late"}}])
        await pods.run("reads", container(envFrom=[{"configMapRef": {"name": "late"}}]))
        await asyncio.sleep(600)
        for name, reason in {"mounts": "ContainerCreating", "reads": "CreateContainerConfigError"}.items():
            waiting = main(await pods.get(name))["state"]["waiting"]
            assert waiting["reason"] == reason and 'configmap "late" not found' in waiting["message"]
        assert [event["count"] for event in await pods.events("FailedMount")] == [1]
        await pods.client.create(CONFIG_MAPS, {"metadata": {"namespace": "default", "name": "late"}})
        await asyncio.sleep(0.1)
        assert all(map(is_ready, await pods.client.list(PODS)))


async def test_an_init_container_that_waits_for_a_volume_says_that_the_pod_initializes(tmp_path):
    async with running_node(tmp_path) as pods:
        volumes = [{"name": "v", "configMap": {"name": "late"}}]
        await pods.run("a", initContainers=[container(name="first")], volumes=volumes)
        await asyncio.sleep(5)
        waiting = (await pods.get("a"))["status"]["initContainerStatuses"][0]["state"]["waiting"]
        assert waiting["reason"] == "PodInitializing" and 'configmap "late" not found' in waiting["message"]


async def test_a_failed_pull_backs_off_until_it_is_mended(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", annotations=hollow(fail_pull="true"))
        await pods.until("a", lambda pod: waiting_reason(pod) == "ErrImagePull")
        await pods.until("a", lambda pod: waiting_reason(pod) == "ImagePullBackOff")
        await pods.annotate("a", fail_pull="false")
        await pods.until("a", within=0.1)


async def test_pods_stopped_with_the_agent_come_back_if_their_policy_allows(tmp_path):
    async with running_node(tmp_path) as pods:
        for policy in ("Always", "OnFailure", "Never"):
            await pods.run(policy.lower(), restartPolicy=policy, annotations=hollow(stop_time=1))
            await pods.until(policy.lower())
        await pods.agent.stop()
        assert not any(map(is_ready, await pods.all()))
        pods.agent.start()
        assert [main(await pods.until(name))["restartCount"] for name in ("always", "onfailure")] == [1, 1]
        never = await pods.get("never")
        assert (never["status"]["phase"], never["status"]["reason"]) == ("Failed", "Terminated")
        assert find_condition(never, "DisruptionTarget")["reason"] == "TerminationByKubelet"


async def test_the_start_of_a_pod_is_timed(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", annotations=hollow(start_delay=3))
        await pods.until("a")
        histograms = {meaning.name: each for meaning, each in pods.cluster.env.metrics.histograms.items()}
        assert histograms["kubelet_pod_start_duration_seconds"].sums == {(): pytest.approx(3, abs=0.1)}


@pytest.mark.parametrize(("frozen", "restarts"), [(0, 1), (30, 0)])
async def test_a_timeout_counts_unless_the_agent_stood_still(tmp_path, monkeypatch, frozen, restarts):
    answer = HollowSandbox.run_handler
    hangs = [frozen]

    async def hang_once(*arguments):
        if hangs:
            asyncio.get_running_loop().stall(hangs.pop())
            await asyncio.Future()
        return await answer(*arguments)

    monkeypatch.setattr(HollowSandbox, "run_handler", hang_once)
    async with running_node(tmp_path) as pods:
        await pods.run("a", container(livenessProbe=probe(failureThreshold=1, initialDelaySeconds=2)))
        await asyncio.sleep(60)
        assert not hangs and main(await pods.until("a"))["restartCount"] == restarts
