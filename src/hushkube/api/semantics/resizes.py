"""The resources that a pod asks for, and those that its node has granted. They differ while a resize is pending."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from hushkube.api.objects import EMPTY, Object, dig, find_condition
from hushkube.api.semantics.fit import Demand, demand_of

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

PENDING = "PodResizePending"
IN_PROGRESS = "PodResizeInProgress"
DEFERRED = "Deferred"
INFEASIBLE = "Infeasible"

_FIELDS = {"initContainers": "initContainerStatuses", "containers": "containerStatuses"}

Sizes = Mapping[str, Object]
"""The `resources` of containers, by their names."""


def sizes_of(pod: Object) -> Sizes:
    return {spec["name"]: spec.get("resources", EMPTY) for field in _FIELDS for spec in pod["spec"].get(field, ())}


def reported_sizes(pod: Object) -> Sizes:
    """What the node has granted, as far as the pod's status tells."""
    sizes = dict(sizes_of(pod))
    for field in _FIELDS.values():
        for status in dig(pod, "status", field) or ():
            name = status["name"]
            if "resources" in status:
                sizes[name] = status["resources"]
            if "allocatedResources" in status:
                sizes[name] = {**sizes.get(name, EMPTY), "requests": status["allocatedResources"]}
    return sizes


def with_sizes(pod: Object, sizes: Sizes) -> Pod:
    """The pod as it would be with these resources. It is the same object if it has them."""
    if sizes_of(pod) == sizes:
        return cast("Pod", pod)
    spec: Object = pod["spec"]
    resized = {
        field: [{**container, "resources": sizes.get(container["name"], EMPTY)} for container in spec[field]]
        for field in _FIELDS
        if field in spec
    }
    return cast("Pod", {**pod, "spec": {**spec, **resized}})


def demand_while_pending(pod: Object) -> Demand | None:
    """The room to count for a pod whose resize is pending: what it has, and what it may yet be granted."""
    pending = find_condition(pod, PENDING)
    if pending is None:
        return None
    granted = demand_of(with_sizes(pod, reported_sizes(pod)))
    if pending.get("reason") == INFEASIBLE:
        return granted
    most = dict(granted.requests)
    for name, amount in demand_of(pod).requests:
        most[name] = max(amount, most.get(name, 0))
    return granted._replace(requests=tuple(most.items()))
