"""A pod's status as the kubelet words it."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from hushkube.api.objects import Object, find_condition
from hushkube.node.pods.order import incomplete
from hushkube.node.pods.states import ContainerRecord, Finished, Stage
from hushkube.node.sandbox.specs import STATUS_FIELD, ContainerRole
from hushkube.node.status.merge import TERMINAL

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

_Fault = tuple[str, str]
"""Why a condition is false: a reason and a message."""


def lifecycle_status(
    pod: Pod, stage: Stage, records: Sequence[ContainerRecord], *, has_sandbox: bool
) -> dict[str, Any]:
    """The phase, the conditions (without times) and the container statuses."""
    waited_for = incomplete(records)
    if isinstance(stage, Finished):
        phase = stage.phase
    elif all(record.has_run for record in records if record.role is ContainerRole.MAIN):
        phase = "Running"
    else:
        phase = "Pending"
    status: dict[str, Any] = {"phase": phase}
    status["conditions"] = _conditions(pod, phase, records, waited_for, has_sandbox=has_sandbox)
    for record in records:
        status.setdefault(STATUS_FIELD[record.role], []).append(record.status(initialized=not waited_for))
    status["containerStatuses"].sort(key=itemgetter("name"))
    return status


def unmet_readiness_gates(pod: Pod) -> list[str]:
    """For each readiness gate that is not open, why."""
    closed = []
    for gate in pod["spec"].get("readinessGates", ()):
        kind = gate["conditionType"]
        condition = find_condition(pod, kind)
        if condition is None:
            closed.append(f'corresponding condition of pod readiness gate "{kind}" does not exist.')
        elif condition.get("status") != "True":
            value = condition.get("status")
            closed.append(f'the status of pod readiness gate "{kind}" is not "True", but {value}')
    return closed


def _conditions(
    pod: Pod,
    phase: str,
    records: Sequence[ContainerRecord],
    waited_for: Sequence[ContainerRecord],
    *,
    has_sandbox: bool,
) -> list[Object]:
    uninitialized = _listing("ContainersNotInitialized", "incomplete", waited_for)
    unready = _unready(phase, records)
    gates = unmet_readiness_gates(pod)
    initialized = _condition("Initialized", uninitialized)
    return [
        _condition("PodReadyToStartContainers", None if has_sandbox and phase not in TERMINAL else ("", "")),
        {**initialized, "reason": "PodCompleted"} if phase == "Succeeded" else initialized,
        _condition("Ready", unready or (("ReadinessGatesNotReady", ", ".join(gates)) if gates else None)),
        _condition("ContainersReady", unready),
        _condition("PodScheduled", None),
    ]


def _unready(phase: str, records: Sequence[ContainerRecord]) -> _Fault | None:
    if phase in TERMINAL:
        return "PodCompleted" if phase == "Succeeded" else "PodFailed", ""
    serving = [record for record in records if record.role in (ContainerRole.MAIN, ContainerRole.SIDECAR)]
    return _listing("ContainersNotReady", "unready", [record for record in serving if not record.ready])


def _listing(reason: str, adjective: str, records: Sequence[ContainerRecord]) -> _Fault | None:
    if not records:
        return None
    return reason, f"containers with {adjective} status: [{' '.join(record.name for record in records)}]"


def _condition(kind: str, fault: _Fault | None) -> Object:
    if fault is None:
        return {"type": kind, "status": "True"}
    details = {name: text for name, text in zip(("reason", "message"), fault, strict=True) if text}
    return {"type": kind, "status": "False", **details}
