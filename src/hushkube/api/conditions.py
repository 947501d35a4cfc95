"""Setting the conditions in a status. `lastTransitionTime` moves only when a condition's `status` does."""

from collections.abc import Sequence
from typing import Any

from hushkube.api.objects import Object, dig, timestamp


def conditions_of(obj: Object) -> list[Object]:
    return list(dig(obj, "status", "conditions") or ())


def condition(kind: str, status: bool | str, reason: str, message: str, now: float, *stamps: str) -> dict[str, Any]:
    """A condition that changed just now, in the form in which it is stored. `stamps` names its other time fields."""
    fields = {"type": kind, "status": str(status), "reason": reason, "message": message}
    times = dict.fromkeys(("lastTransitionTime", *stamps), timestamp(now))
    return {name: value for name, value in fields.items() if value} | times


def replacing(old: Object | None, new: Object) -> Object:
    """`new` as it is to stand in the place of `old`, a condition of the same type."""
    if old is not None and old.get("status") == new["status"] and old.get("lastTransitionTime"):
        return {**new, "lastTransitionTime": old["lastTransitionTime"]}
    return new


def with_condition(conditions: Sequence[Object], new: Object) -> list[Object]:
    """Put a condition in the place of the one of its type, or else at the end."""
    old = next((each for each in conditions if each.get("type") == new["type"]), None)
    if old is None:
        return [*conditions, new]
    return [replacing(old, new) if each is old else each for each in conditions]


def without_condition(conditions: Sequence[Object], kind: str) -> list[Object]:
    return [each for each in conditions if each.get("type") != kind]


def merge_conditions(current: Sequence[Object], owned: Sequence[Object], times: Object) -> list[Object]:
    """Set several at once. `owned` has no times: a condition takes `times` when it changes, and else stays as it is."""
    pending = {each.get("type"): each for each in owned}
    merged = []
    for old in current:
        new = pending.pop(old["type"], None)
        if new is None or _says_the_same(old, new):
            merged.append(old)
        else:
            merged.append(replacing(old, {**new, **times}))
    return merged + [{**new, **times} for new in pending.values()]


def _says_the_same(old: Object, new: Object) -> bool:
    return all(old.get(name) == new.get(name) for name in ("status", "reason", "message", "observedGeneration"))
