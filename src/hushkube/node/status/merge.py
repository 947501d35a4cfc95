"""Putting the fields that a node owns into the server's copy of a status."""

from hushkube.api.conditions import merge_conditions
from hushkube.api.objects import EMPTY, Object, timestamp
from hushkube.api.semantics.resizes import IN_PROGRESS, PENDING

TERMINAL = ("Succeeded", "Failed")


def merge_pod_status(current: Object, owned: Object, now: float) -> Object:
    """The server's status with the node's fields put in. A terminal phase stays, whoever set it."""
    merged = {**current, **owned}
    if "conditions" in owned:
        times = {"lastProbeTime": None, "lastTransitionTime": timestamp(now)}
        over = {PENDING, IN_PROGRESS} - {condition["type"] for condition in owned["conditions"]}
        kept = [condition for condition in current.get("conditions") or () if condition["type"] not in over]
        merged["conditions"] = merge_conditions(kept, owned["conditions"], times)
    if current.get("phase") in TERMINAL:
        merged["phase"] = current["phase"]
    elif current.get("reason") == "NodeLost" and "reason" not in owned:
        del merged["reason"]
        merged.pop("message", None)
    if "startTime" in current:
        merged["startTime"] = current["startTime"]
    return merged


def merge_node_status(current: Object, owned: Object, now: float) -> Object:
    """The server's status with the agent's fields put in. Resources that others have added become allocatable."""
    capacity = {**current.get("capacity", EMPTY), **owned["capacity"]}
    times = {"lastHeartbeatTime": timestamp(now), "lastTransitionTime": timestamp(now)}
    conditions = merge_conditions(current.get("conditions") or [], owned["conditions"], times)
    return {**current, "allocatable": capacity, **owned, "capacity": capacity, "conditions": conditions}
