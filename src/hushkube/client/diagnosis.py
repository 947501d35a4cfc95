"""Explaining a pod in plain words: what has happened to it, and what it is waiting for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from hushkube.api.objects import Object, controller_of, dig, find_condition, has_condition, is_deleting, parse_time
from hushkube.api.semantics.device_claims import ClaimNotReady, by_resource_claim, usable_claims

GetClaim = Callable[[str, str], Object | None]
"""Gives the ResourceClaim of a namespace and a name, if it exists."""


class TimelineEntry(NamedTuple):
    """One line of a pod's timeline."""

    at: float
    text: str
    warning: bool = False


_CONDITIONS = {
    ("Initialized", "True"): "initialized",
    ("Ready", "True"): "ready",
    ("Ready", "False"): "not ready",
    ("DisruptionTarget", "True"): "marked for disruption",
}
_TOLD_BY_STATUS = ("Scheduled", "Created", "Started")


def event_time(event: Object) -> float:
    seen = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return parse_time(seen or event["metadata"]["creationTimestamp"])


def timeline(pod: Object | None, events: Sequence[Object]) -> list[TimelineEntry]:
    """Times are whole seconds, so within one second the order is that of a pod's life."""
    ordered = sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))
    told = [event for event in ordered if pod is None or event.get("reason") not in _TOLD_BY_STATUS]
    early = [_event_entry(event) for event in told if event.get("reason") == "FailedScheduling"]
    late = [_event_entry(event) for event in told if event.get("reason") != "FailedScheduling"]
    own = [*_status_entries(pod)] if pod else []
    return sorted([*own[:1], *early, *own[1:], *late], key=lambda entry: entry.at)


def _event_entry(event: Object) -> TimelineEntry:
    times = f" ({event['count']} times)" if event.get("count", 1) > 1 else ""
    text = f"{event.get('reason', 'Event')}: {event.get('message', '')}{times}"
    return TimelineEntry(event_time(event), text, event.get("type") == "Warning")


def _status_entries(pod: Object) -> Iterator[TimelineEntry]:
    metadata = pod["metadata"]
    owner = controller_of(pod)
    yield TimelineEntry(
        parse_time(metadata["creationTimestamp"]), f"created by {owner['kind']} {owner['name']}" if owner else "created"
    )
    node = pod["spec"].get("nodeName")
    if node:
        when = (find_condition(pod, "PodScheduled") or {}).get("lastTransitionTime") or metadata["creationTimestamp"]
        yield TimelineEntry(parse_time(when), f"scheduled to node {node}")
    for container in _statuses(pod):
        for run in (*container.get("lastState", {}).values(), *container.get("state", {}).values()):
            if run.get("startedAt"):
                yield TimelineEntry(parse_time(run["startedAt"]), f"container {container['name']} started")
            if run.get("finishedAt"):
                yield TimelineEntry(
                    parse_time(run["finishedAt"]), f"container {container['name']} {_exit(run)}", bool(run["exitCode"])
                )
    for condition in pod["status"].get("conditions", ()):
        words = _CONDITIONS.get((condition["type"], condition["status"]))
        if (
            words
            and condition.get("lastTransitionTime")
            and (words != "initialized" or pod["spec"].get("initContainers"))
        ):
            yield TimelineEntry(parse_time(condition["lastTransitionTime"]), words)
    if is_deleting(pod):
        grace = metadata.get("deletionGracePeriodSeconds", 0)
        yield TimelineEntry(
            parse_time(metadata["deletionTimestamp"]) - grace, f"deletion asked for, with {grace} s of grace"
        )


def verdict(
    pod: Object, events: Sequence[Object], node: Object | None, now: float, get_claim: GetClaim | None = None
) -> str:
    """What the pod is waiting for, in a sentence. `node` is the pod's Node, if it has one that exists."""
    status = pod["status"]
    name = pod["spec"].get("nodeName")
    node_problem = ""
    if name and node is None:
        node_problem = f"its node, {name}, does not exist"
    elif name and node is not None and not has_condition(node, "Ready"):
        node_problem = f"its node, {name}, is not ready"
    if is_deleting(pod):
        return _deletion(pod, node_problem, now)
    if status.get("phase") == "Succeeded":
        return "It has finished, and waits for nothing."
    if status.get("phase") == "Failed":
        return f"It has failed, and will not run again: {status.get('message') or _first_failure(pod)}"
    if not name:
        return _missing_claim(pod, events, get_claim) or _scheduling(pod)
    if node_problem:
        return f"It is waiting because {node_problem}."
    if has_condition(pod, "Ready"):
        return "It is running and ready, and waits for nothing."
    return next(_obstacles(pod, events), f"It is waiting for node {name} to start it.")


def _first_failure(pod: Object) -> str:
    for container in _statuses(pod):
        end = dig(container, "state", "terminated")
        if end and end["exitCode"]:
            return f"container {container['name']} {_exit(end)}"
    return "no reason was given"


def _deletion(pod: Object, node_problem: str, now: float) -> str:
    metadata = pod["metadata"]
    if not metadata.get("deletionGracePeriodSeconds"):
        finalizers = ", ".join(metadata.get("finalizers", ()))
        return f"It is being deleted, and is waiting for its finalizers to be removed: {finalizers}."
    if node_problem:
        return f"It is being deleted, but nothing can confirm that it has stopped: {node_problem}."
    # The cluster's clock may be ahead of ours, as after a test has advanced it.
    left = min(max(parse_time(metadata["deletionTimestamp"]) - now, 0), metadata["deletionGracePeriodSeconds"])
    return f"It is being deleted, and is waiting for its containers to stop. They are killed within {left:.0f} s."


def _missing_claim(pod: Object, events: Sequence[Object], get_claim: GetClaim | None) -> str:
    """The scheduler says nothing of a pod whose ResourceClaims are not all there."""
    try:
        if get_claim is not None:
            usable_claims(pod, get_claim)
    except ClaimNotReady as error:
        return f"It is waiting because {error}{_latest_warning(events, 'FailedResourceClaimCreation')}"
    return ""


def _latest_warning(events: Sequence[Object], *reasons: str) -> str:
    """As the end of a sentence."""
    told = [event for event in events if event.get("reason") in reasons]
    return f": {max(told, key=event_time).get('message', '')}" if told else "."


def _scheduling(pod: Object) -> str:
    gates = pod["spec"].get("schedulingGates")
    if gates:
        return f"It is waiting for its scheduling gates to be removed: {', '.join(gate['name'] for gate in gates)}."
    scheduled = find_condition(pod, "PodScheduled") or {}
    why = scheduled.get("message", "").partition(" preemption:")[0].removesuffix(" still not schedulable,")
    if scheduled.get("reason") == "SchedulerError":
        return f"It cannot be scheduled until an error is put right: {why}"
    if "cannot allocate all claims" in why:
        names = ", ".join(name for _, name in by_resource_claim(pod))
        return f"It is waiting for a node with free devices that suit its ResourceClaims ({names}): {why}"
    if why:
        return f"It is waiting for a node that it fits: {why}"
    return (
        f"It is waiting for the scheduler {pod['spec'].get('schedulerName')}, which has said nothing. Is that running?"
    )


def _obstacles(pod: Object, events: Sequence[Object]) -> Iterator[str]:
    latest_warning = partial(_latest_warning, events)
    for container in _statuses(pod):
        name = container["name"]
        waiting = dig(container, "state", "waiting")
        if waiting and waiting.get("reason") == "CrashLoopBackOff":
            last = _exit(dig(container, "lastState", "terminated") or {})
            yield f"Container {name} keeps ending, and is waiting to be restarted. Last time it {last}."
        elif waiting and waiting.get("message"):
            yield f"Container {name} cannot start ({waiting.get('reason')}): {waiting['message']}"
        elif waiting:
            why = latest_warning("FailedMount", "FailedCreatePodSandBox", "FailedPrepareDynamicResources")
            yield f"It is waiting for container {name} to be set up{why}"
        elif "running" in container.get("state", {}) and not container.get("ready"):
            if not container.get("started", True):
                yield f"It is waiting for the startup probe of container {name} to pass{latest_warning('Unhealthy')}"
            elif container in pod["status"].get("initContainerStatuses", ()) and not has_condition(pod, "Initialized"):
                yield f"It is waiting for init container {name} to finish."
            else:
                yield f"It is waiting for the readiness probe of container {name} to pass{latest_warning('Unhealthy')}"
    for gate in pod["spec"].get("readinessGates", ()) if has_condition(pod, "ContainersReady") else ():
        if not has_condition(pod, gate["conditionType"]):
            yield f"It is waiting for its readiness gate {gate['conditionType']} to be set to True."


def _statuses(pod: Object) -> list[Object]:
    return [*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ())]


def _exit(end: Object) -> str:
    reason = end.get("reason", "")
    return f"exited with code {end.get('exitCode')}" + ("" if reason in ("", "Error", "Completed") else f" ({reason})")
