"""Building statuses in the form in which they are stored, so that an unchanged one compares equal."""

from collections.abc import Sequence
from typing import Any

from hushkube.api.objects import Object, dig, timestamp


def tidy(**fields: object) -> dict[str, Any]:
    """The fields that are not zero or empty."""
    return {name: value for name, value in fields.items() if value}


def conditions_of(obj: Object) -> list[Object]:
    return list(dig(obj, "status", "conditions") or ())


def condition(kind: str, status: bool | str, reason: str, message: str, now: float, *stamps: str) -> dict[str, Any]:
    """A condition that changed just now. `stamps` names its other time fields."""
    times = dict.fromkeys(("lastTransitionTime", *stamps), timestamp(now))
    return tidy(type=kind, status=str(status), reason=reason, message=message) | times


def with_condition(conditions: Sequence[Object], new: Object) -> list[Object]:
    """Put a condition in the place of the one of its type. The time of transition only moves with the status."""
    old = next((each for each in conditions if each["type"] == new["type"]), None)
    if old is None:
        return [*conditions, new]
    if old["status"] == new["status"] and old.get("lastTransitionTime"):
        new = {**new, "lastTransitionTime": old["lastTransitionTime"]}
    return [new if each is old else each for each in conditions]


def without_condition(conditions: Sequence[Object], kind: str) -> list[Object]:
    return [each for each in conditions if each["type"] != kind]


def scaled(amount: int | str, total: int, *, round_up: bool) -> int:
    """A number, or a percentage of `total`."""
    if isinstance(amount, int):
        return amount
    return (int(amount.removesuffix("%")) * total + (99 if round_up else 0)) // 100
