"""What a hollow container does, as its pod's annotations say. `docs/reference/hollow.md` lists them."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, get_args

from hushkube.api.objects import annotations_of, controller_of
from hushkube.api.values.durations import parse_duration
from hushkube.api.values.quantity import parse_quantity
from hushkube.node.sandbox.protocol import Blocked, Purpose

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

PREFIX = "hollow.hushkube.io/"
JOB_RUN_TIME = 0.2

_NAMES = (
    *("start-delay", "run-time", "exit-code", "stop-time", "fail-probes", "fail-pull"),
    *("cpu-usage", "memory-usage", "disk-usage"),
)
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


def script_of(pod: Pod, container: str) -> HollowScript:
    """`NAME.CONTAINER` is for one container, and `NAME` for all but init containers. Raises Blocked for a bad value."""
    init = next((spec for spec in pod["spec"].get("initContainers", ()) if spec["name"] == container), None)
    given = _annotations_for(pod, container, general=init is None)
    if init is not None:
        run_time = None if init.get("restartPolicy") == "Always" else 0.0
    else:
        owner = controller_of(pod)
        run_time = JOB_RUN_TIME if "exit-code" in given or (owner and owner["kind"] == "Job") else None
    if not given:
        return HollowScript(run_time=run_time)
    if "run-time" in given:
        run_time = None if given["run-time"] == "forever" else _seconds(given, "run-time")
    return HollowScript(
        start_delay=_seconds(given, "start-delay"),
        run_time=run_time,
        exit_code=_exit_code(given.get("exit-code", "0")),
        stop_time=_seconds(given, "stop-time"),
        failing=_purposes(given.get("fail-probes", "")),
        fail_pull=_flag(given.get("fail-pull", "false")),
        cpu_usage=_amount(given, "cpu-usage", "250m", 10**9),
        memory_usage=_amount(given, "memory-usage", "64Mi"),
        disk_usage=_amount(given, "disk-usage", "1Gi"),
    )


def lenient_script_of(pod: Pod, container: str) -> HollowScript:
    """For a container that runs. An annotation that turns bad stops only the next start."""
    with suppress(Blocked):
        return script_of(pod, container)
    return HollowScript()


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


def _flag(text: str) -> bool:
    if text not in ("true", "false"):
        raise _bad("fail-pull", text, "true or false")
    return text == "true"
