"""The row of a pod."""

from collections.abc import Sequence

from hushkube.api import kinds
from hushkube.api.objects import EMPTY, Object, dig, find_condition, has_condition, is_deleting, is_finished
from hushkube.api.printers.table import NONE, since, table


def _completion(pod: Object) -> Sequence[Object]:
    if not is_finished(pod):
        return ()
    phase = pod["status"]["phase"]
    message = "The pod has completed successfully." if phase == "Succeeded" else "The pod failed."
    return [{"type": "Completed", "status": "True", "reason": phase, "message": message}]


@table("Name|Ready|Status|Restarts|Age|IP+|Node+|Nominated Node+|Readiness Gates+", kinds.PODS, conditions=_completion)
def _pod(pod: Object, now: float) -> Sequence[object]:
    spec = pod["spec"]
    status = pod["status"]
    sidecars = {each["name"] for each in spec.get("initContainers", ()) if each.get("restartPolicy") == "Always"}
    initializing, passed = _init_progress(pod, sidecars)
    started = [each for each in passed if each["name"] in sidecars]
    ready = sum(each["ready"] for each in started if each.get("started"))
    if initializing and not has_condition(pod, "Initialized"):
        reason = initializing
        counted = passed
    else:
        main = status.get("containerStatuses", ())
        reason = _main_reason(pod, initializing)
        counted = [*started, *main]
        ready += sum(each["ready"] and "running" in each["state"] for each in main)
    if is_deleting(pod) and status.get("reason") == "NodeLost":
        reason = "Unknown"
    elif is_deleting(pod) and not is_finished(pod):
        reason = "Terminating"
    gates = [has_condition(pod, gate["conditionType"]) for gate in spec.get("readinessGates", ())]
    return [
        f"{ready}/{len(spec['containers']) + len(sidecars)}",
        reason,
        _restarts(counted, now),
        status.get("podIP", NONE),
        spec.get("nodeName", NONE),
        status.get("nominatedNodeName", NONE),
        f"{sum(gates)}/{len(gates)}" if gates else NONE,
    ]


def _init_progress(pod: Object, sidecars: set[str]) -> tuple[str, Sequence[Object]]:
    """What holds up the init containers, if anything, and the statuses as far as that one."""
    statuses = pod["status"].get("initContainerStatuses", ())
    for index, container in enumerate(statuses):
        ended = container["state"].get("terminated")
        waiting = dig(container, "state", "waiting", "reason")
        if (ended and ended["exitCode"] == 0) or (container["name"] in sidecars and container.get("started")):
            continue
        if ended:
            why = _end_reason(ended)
        elif waiting and waiting != "PodInitializing":
            why = waiting
        else:
            why = f"{index}/{len(pod['spec'].get('initContainers', ()))}"
        return f"Init:{why}", statuses[: index + 1]
    return "", statuses


def _end_reason(ended: Object) -> str:
    return ended.get("reason") or (
        f"Signal:{ended['signal']}" if "signal" in ended else f"ExitCode:{ended['exitCode']}"
    )


def _main_reason(pod: Object, initializing: str) -> str:
    status = pod["status"]
    gated = (find_condition(pod, "PodScheduled") or EMPTY).get("reason") == "SchedulingGated"
    reason: str = initializing or ("SchedulingGated" if gated else status.get("reason") or status.get("phase", ""))
    running = False
    failure = ""
    for container in reversed(status.get("containerStatuses", ())):
        state = container["state"]
        waiting = dig(state, "waiting", "reason")
        if waiting:
            reason = waiting
        elif "terminated" in state:
            reason = _end_reason(state["terminated"])
            failure = reason if state["terminated"]["exitCode"] else failure
        else:
            running |= container["ready"] and "running" in state
    if reason != "Completed":
        return reason
    if running and has_condition(pod, "Ready"):
        return "Running"
    return failure or ("NotReady" if running else reason)


def _restarts(containers: Sequence[Object], now: float) -> str:
    count = sum(container["restartCount"] for container in containers)
    last = max((dig(container, "lastState", "terminated", "finishedAt") or "" for container in containers), default="")
    return f"{count} ({since(last, now)} ago)" if count and last else str(count)
