"""The same pods on every runtime go through the same statuses."""

import asyncio
import re
from itertools import groupby
from typing import NamedTuple

import pytest

from hushkube.api.objects import is_finished
from tests.rigs.containers import containerd_ready
from tests.rigs.nodes import POLITE, container, hollow, is_ready, main, running_node, waiting_reason

STEP = 0.4


class Life(NamedTuple):
    containers: list
    script: dict
    """For the hollow runtime, what the commands do."""
    spec: dict
    phases: str
    until: object = is_finished
    then_delete: bool = False


def lasting(code, name="main"):
    return container(f"sleep {STEP}; exit {code}", name)


def probed(kind, command):
    return container(**{kind: {"exec": {"command": [command]}, "initialDelaySeconds": 1, "failureThreshold": 1}})


NEVER = {"restartPolicy": "Never"}
LIVES = {
    "succeeds": Life([lasting(0)], {"run_time": STEP}, NEVER, "Running Succeeded"),
    "fails": Life([lasting(3)], {"run_time": STEP, "exit_code": 3}, NEVER, "Running Failed"),
    "one of two fails": Life(
        [lasting(1), container(f"sleep {2 * STEP}", "other")],
        {"run_time": STEP, "exit_code__main": 1, "run_time__other": 2 * STEP},
        NEVER,
        "Running Running Failed",
    ),
    "init containers": Life(
        [lasting(0)],
        {"run_time": STEP, "run_time__one": STEP, "run_time__two": STEP},
        NEVER | {"initContainers": [lasting(0, "one"), lasting(0, "two")]},
        "Pending Pending Running Succeeded",
    ),
    "init fails": Life(
        [lasting(0)],
        {"run_time__init": STEP, "exit_code__init": 2},
        NEVER | {"initContainers": [lasting(2, "init")]},
        "Pending Failed",
    ),
    "crash loop": Life(
        [lasting(1)],
        {"run_time": STEP, "exit_code": 1},
        {},
        "Running Running Running",
        lambda pod: waiting_reason(pod) == "CrashLoopBackOff",
    ),
    "becomes ready": Life([probed("readinessProbe", "true")], {}, {}, "Running Running", is_ready),
    "fails liveness": Life([probed("livenessProbe", "false")], {"fail_probes": "liveness"}, NEVER, "Running Succeeded"),
    "fails postStart": Life(
        [
            container(
                "trap 'exit 0' TERM; sleep 9 & wait",
                lifecycle={"postStart": {"exec": {"command": ["sh", "-c", "sleep 0.2; false"]}}},
            )
        ],
        {"fail_probes": "postStart"},
        NEVER,
        "Succeeded",
    ),
    "deadline": Life([container(POLITE)], {}, {"activeDeadlineSeconds": 3}, "Running Failed"),
    "deleted": Life([container(POLITE)], {}, {}, "Running Succeeded", is_ready, then_delete=True),
    "killed": Life(
        [container("trap '' TERM; sleep 100")],
        {"stop_time": 100},
        {"terminationGracePeriodSeconds": 1},
        "Running Failed",
        is_ready,
        then_delete=True,
    ),
}


def essence(value):
    """A status without its times, addresses and IDs."""
    if isinstance(value, list):
        return list(map(essence, value))
    if not isinstance(value, dict):
        return re.sub(r"\([0-9a-f-]{36}\)", "(uid)", value) if isinstance(value, str) else value
    varies = ("At", "Time", "IP", "IPs", "containerID")
    return {
        name: bool(part) if name.endswith(varies) else essence(part)
        for name, part in value.items()
        if name != "imageID"
    }


def is_lasting(pod):
    """What lasts only until the next start or stop may be overtaken before it is reported."""
    if "containerStatuses" not in pod["status"]:
        return False
    state = main(pod)["state"]
    restarting = "terminated" in state and pod["spec"]["restartPolicy"] == "Always"
    passing = restarting or "reason" in pod["status"] or state == {"waiting": {"reason": "ContainerCreating"}}
    return is_finished(pod) or not passing


def is_starting(status):
    """A real container may take so long to start that the wait for it is reported."""
    states = [each["state"] for each in (*status.get("initContainerStatuses", ()), *status["containerStatuses"])]
    between_two = status["phase"] == "Pending" and not any("running" in state for state in states)
    return between_two or {"waiting": {"reason": "ContainerCreating"}} in states


async def live(folder, runtime, life, **settings):
    async with running_node(folder / runtime, runtime, **settings) as pods:
        history = await pods.history()
        await pods.run("a", *life.containers, annotations=hollow(**life.script), **life.spec)
        await pods.until("a", life.until)
        if life.then_delete:
            await asyncio.sleep(STEP)
            await pods.delete("a")
            await pods.gone("a")
        return [status for status, _ in groupby(essence(pod["status"]) for pod in history if is_lasting(pod))]


@pytest.mark.parametrize("life", LIVES.values(), ids=LIVES)
async def test_all_runtimes_report_the_same_sequence(tmp_path, life):
    real, simulated = await asyncio.gather(*(live(tmp_path, runtime, life) for runtime in ("process", "hollow")))
    assert [status["phase"] for status in real] == life.phases.split()
    assert real == simulated
    with containerd_ready(tmp_path) as needed:
        contained = [status for status in await live(tmp_path, "containerd", life, **needed) if not is_starting(status)]
    assert contained[-1] == real[-1]
    remaining = iter(real)  # a step that is shorter than a container's start may be passed over
    assert all(status in remaining for status in contained), contained
