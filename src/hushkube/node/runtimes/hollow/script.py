"""What a hollow container does, as its pod's annotations and the rules say. `docs/reference/hollow.md` lists them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from hushkube.api.objects import EMPTY, Object, annotations_of, controller_of, parse_time
from hushkube.api.values.durations import parse_duration
from hushkube.api.values.quantity import parse_quantity
from hushkube.node.sandbox.protocol import Blocked, Purpose, Run

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.runtimes.hollow.behaviour import Behaviour
    from hushkube.node.runtimes.hollow.usage import Curve

PREFIX = "hollow.hushkube.io/"
JOB_RUN_TIME = 0.2
KILLED = 137
OOM_KILLED = "OOMKilled"

_FIELDS = {
    "start-delay": "start_delay",
    "run-time": "run_time",
    "exit-code": "exit_code",
    "stop-time": "stop_time",
    "fail-probes": "failing",
    "fail-pull": "fail_pull",
    "cpu-usage": "cpu_usage",
    "memory-usage": "memory_usage",
    "disk-usage": "disk_usage",
}
_NAMES = (*_FIELDS, "real")
_ENDINGS = ("run-time", "exit-code")
_MOST_USAGE = 1 << 56
"""So that the sum over a node's containers is still a number that clients can read."""


class HollowScript(NamedTuple):
    """How one simulated container behaves: how long it takes, and how it fails."""

    start_delay: float = 0.0
    run_time: float | None = None
    """None: until it is stopped."""
    exit_code: int = 0
    stop_time: float = 0.0
    failing: frozenset[str] = frozenset()
    fail_pull: bool = False
    cpu_usage: int = 0
    """In billionths of a processor."""
    memory_usage: int = 0
    disk_usage: int = 0
    reason: str = ""
    """Of the exit, if its code does not tell it."""
    usage: Curve | None = None
    """Adds to the fixed usage."""
    logs: Sequence[Object] = ()
    answers: Sequence[Object] = ()
    """As a PodRule's `exec`."""


class Luck(NamedTuple):
    """What the draws of rules for one run depend on."""

    pod: Pod
    run: Run
    failed_pulls: int
    lots: dict[object, str]
    """What each rule has made of the pod. It is kept for as long as the pod is."""


class Ruling(NamedTuple):
    """What the rules say of one run."""

    behaviour: Behaviour
    luck: Luck


def script_of(pod: Pod, container: str, ruling: Ruling | None = None) -> HollowScript:
    """`NAME.CONTAINER` is for one container, and `NAME` for all but init containers. Raises Blocked for a bad value."""
    init = _init_container(pod, container)
    given = _annotations_for(pod, container, general=init is None)
    if init is not None:
        run_time = None if init.get("restartPolicy") == "Always" else 0.0
    else:
        owner = controller_of(pod)
        run_time = JOB_RUN_TIME if "exit-code" in given or (owner and owner["kind"] == "Job") else None
    script = HollowScript(run_time=run_time)
    if ruling is not None:
        script = ruling.behaviour.script(script, ruling.luck, may_fail=given.keys().isdisjoint(_ENDINGS))
    if not given:
        return script
    annotated = {
        "start-delay": _seconds(given, "start-delay"),
        "run-time": None if given.get("run-time") == "forever" else _seconds(given, "run-time"),
        "exit-code": _exit_code(given.get("exit-code", "0")),
        "stop-time": _seconds(given, "stop-time"),
        "fail-probes": _purposes(given.get("fail-probes", "")),
        "fail-pull": _flag(given, "fail-pull"),
        "cpu-usage": _amount(given, "cpu-usage", "250m", 10**9),
        "memory-usage": _amount(given, "memory-usage", "64Mi"),
        "disk-usage": _amount(given, "disk-usage", "1Gi"),
    }
    _flag(given, "real")
    changes: dict[str, Any] = {_FIELDS[name]: value for name, value in annotated.items() if name in given}
    return script._replace(**changes, usage=script.usage and unannotated(script.usage, pod, container))


def lenient_script_of(pod: Pod, container: str, ruling: Ruling | None = None) -> HollowScript:
    """For a container that runs. An annotation that turns bad stops only the next start."""
    with suppress(Blocked):
        return script_of(pod, container, ruling)
    return HollowScript()


def unannotated(usage: Curve, pod: Pod, container: str) -> Curve:
    """A rule's usage, less the resources of which the pod's annotations speak."""
    with suppress(Blocked):
        for name in _annotations_for(pod, container, general=_init_container(pod, container) is None):
            if name.endswith("-usage"):
                usage = usage.without(name.removesuffix("-usage"))
    return usage


def reported_times(pod: Pod, container: str, now: float, *, previous: bool = False) -> tuple[float, float]:
    """When a container's latest run began and ended, by the pod's status. `now` stands for what that does not say."""
    status: Object = pod.get("status", EMPTY)
    for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        if each["name"] == container:
            state = each.get("state", EMPTY)
            if previous or "waiting" in state:
                state = each.get("lastState", EMPTY)
            run = state.get("running") or state.get("terminated") or EMPTY
            began, ended = (parse_time(run[name]) if run.get(name) else now for name in ("startedAt", "finishedAt"))
            return began, ended
    return now, now


def _init_container(pod: Pod, name: str) -> Object | None:
    return next((spec for spec in pod["spec"].get("initContainers", ()) if spec["name"] == name), None)


def _annotations_for(pod: Pod, container: str, *, general: bool) -> dict[str, str]:
    given: dict[str, str] = {}
    for key in sorted(key for key in annotations_of(pod) if key.startswith(PREFIX)):
        name, _, target = key.removeprefix(PREFIX).partition(".")
        if name not in _NAMES:
            raise Blocked("CreateContainerConfigError", f"unknown annotation {key}: use one of {', '.join(_NAMES)}")
        if target == container or (general and not target):
            given[name] = annotations_of(pod)[key].strip()
    return given


def _bad(name: str, text: str, wanted: str) -> Blocked:
    return Blocked("CreateContainerConfigError", f'the annotation {PREFIX}{name} is "{text}": it must be {wanted}')


def _seconds(given: dict[str, str], name: str) -> float:
    text = given.get(name, "0")
    seconds = parse_duration(text)
    if seconds is None:
        raise _bad(name, text, "a duration such as 500ms, 3s or 1m30s")
    return seconds


def _amount(given: dict[str, str], name: str, example: str, scale: int = 1) -> int:
    text = given.get(name, "0")
    with suppress(ValueError):
        amount = math.ceil(parse_quantity(text) * scale)
        if 0 <= amount <= _MOST_USAGE:
            return amount
    raise _bad(name, text, f"a quantity such as {example}")


def _exit_code(text: str) -> int:
    if not re.fullmatch("[0-9]{1,3}", text) or int(text) > 255:
        raise _bad("exit-code", text, "a number from 0 to 255")
    return int(text)


def _purposes(text: str) -> frozenset[str]:
    named = frozenset(text.replace(",", " ").split())
    if not named.issubset(get_args(Purpose)):
        raise _bad("fail-probes", text, f"some of {', '.join(get_args(Purpose))}")
    return named


def _flag(given: dict[str, str], name: str) -> bool:
    text = given.get(name, "false")
    if text not in ("true", "false"):
        raise _bad(name, text, "true or false")
    return text == "true"
