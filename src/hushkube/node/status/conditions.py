"""Merging the conditions that a node owns into those that the server has."""

from collections.abc import Sequence

from hushkube.api.objects import Object


def merge_conditions(current: Sequence[Object], owned: Sequence[Object], times: Object) -> list[Object]:
    """Merge by type. `owned` has no times: a condition takes `times` when it changes, and keeps its own otherwise."""
    pending = {condition["type"]: condition for condition in owned}
    merged = [_updated(old, pending.pop(old["type"]), times) if old["type"] in pending else old for old in current]
    return merged + [{**condition, **times} for condition in pending.values()]


def not_ready(conditions: Sequence[Object], why: str) -> list[Object]:
    ready = {"type": "Ready", "status": "False", "reason": "KubeletNotReady", "message": why}
    return [ready if condition["type"] == "Ready" else condition for condition in conditions]


def _updated(old: Object, new: Object, times: Object) -> Object:
    if old.get("status") != new["status"]:
        return {**new, **times}
    if all(old.get(name) == new.get(name) for name in ("reason", "message", "observedGeneration")):
        return old
    return {**new, **times, "lastTransitionTime": old.get("lastTransitionTime")}
