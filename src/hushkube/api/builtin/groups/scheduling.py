"""PriorityClasses."""

from hushkube.api.objects import Object
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.status import forbidden

book = Rulebook("scheduling.v1")

HIGHEST_FOR_USERS = 1_000_000_000
SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def _check(priority: Object, old: Object | None, subresource: str) -> Faults:
    name = priority["metadata"].get("name", "")
    value = priority["value"]
    if old is not None:
        if value != old["value"]:
            yield forbidden("value", "may not be changed in an update.")
    elif name.startswith("system-"):
        if SYSTEM_CLASSES.get(name) != value or "globalDefault" in priority:
            yield forbidden(
                "metadata.name", "priority class names with 'system-' prefix are reserved for system use only"
            )
    elif value > HIGHEST_FOR_USERS:
        yield forbidden("value", f"maximum allowed value of a user defined priority is {HIGHEST_FOR_USERS}")


book.defaults("PriorityClass", preemptionPolicy="PreemptLowerPriority")
book.kind("PriorityClass", KindRules(generation=("value",), immutable=("preemptionPolicy",), check=_check))
