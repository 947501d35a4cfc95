"""Whether a pod's new resources fit its node, and what they ask of a running container. No I/O."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import Object, dig
from hushkube.api.semantics.fit import Demand, Usage
from hushkube.api.semantics.resizes import DEFERRED, INFEASIBLE, PENDING

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

_RESIZABLE = ("memory", "cpu")


class PendingResize(NamedTuple):
    """Why the node has not granted the resources that a generation of a pod asks for."""

    reason: str
    message: str
    generation: int

    def condition(self) -> Object:
        details = {"reason": self.reason, "message": self.message, "observedGeneration": self.generation}
        return {"type": PENDING, "status": "True", **details}


def obstacle(held: Demand, wanted: Demand, usage: Usage, capacity: Mapping[str, int]) -> tuple[str, str] | None:
    """The kubelet's reason and message, if a pod cannot grow now. `usage` includes what it holds."""
    before = dict(held.requests)
    after = dict(wanted.requests)
    growing = [name for name in _RESIZABLE if after.get(name, 0) > before.get(name, 0)]
    for name in growing:
        if after[name] > capacity.get(name, 0):
            amounts = f"requested: {after[name]}, capacity: {capacity.get(name, 0)}"
            return INFEASIBLE, f"Node didn't have enough capacity: {name}, {amounts}"
    for name in sorted(growing):
        others = usage.requested.get(name, 0) - before.get(name, 0)
        if others + after[name] > capacity[name]:
            amounts = f"requested: {after[name]}, used: {others}, capacity: {capacity[name]}"
            return DEFERRED, f"Node didn't have enough resource: {name}, {amounts}"
    return None


def precedence(pod: Pod) -> tuple[int, bool]:
    """Sorts first the pod whose resize is to have room that comes free."""
    return -pod["spec"].get("priority", 0), dig(pod, "status", "qosClass") != "Guaranteed"
