"""When a node is short of something, which pod has to go, and what it is told. No I/O."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from fractions import Fraction
from typing import NamedTuple

from hushkube.api.objects import Object, dig, is_static
from hushkube.api.semantics.fit import pod_total, tolerates, units
from hushkube.api.values.quantity import format_quantity, whole
from hushkube.node.pods.states import EVICTED, LOW_ON_RESOURCE, PodFailure
from hushkube.node.sandbox.meter import PodDisk, Room

MEMORY = "memory"
DISK = "ephemeral-storage"
INODES = "inodes"
PIDS = "pids"
REQUESTABLE = (MEMORY, DISK)
"""Those that pods request and that a node has a capacity of. They are counted in bytes."""
SIGNALS = {MEMORY: "memory.available", DISK: "nodefs.available", INODES: "nodefs.inodesFree", PIDS: "pid.available"}
"""The kubelet's name for what is left of each resource. Of several shortages, the first is dealt with first."""

MEMORY_THRESHOLD = 100 << 20
MOST_DISK_THRESHOLD = 1 << 30
NOTABLE_DISK = 100 << 20
"""Pods that hold less than a hundredth of a disk must have added this much to count as the cause of its shortage."""
CRITICAL_PRIORITY = 2_000_000_000

_MEMORY_TAINT = {"key": "node.kubernetes.io/memory-pressure", "effect": "NoSchedule"}


class Pressure(NamedTuple):
    """The names that go with one of a node's conditions."""

    condition: str
    begun: str
    ended: str
    message: str


MEMORY_PRESSURE = Pressure(
    "MemoryPressure", "HasInsufficientMemory", "HasSufficientMemory", "kubelet has insufficient memory available"
)
DISK_PRESSURE = Pressure("DiskPressure", "HasDiskPressure", "HasNoDiskPressure", "kubelet has disk pressure")
PID_PRESSURE = Pressure(
    "PIDPressure", "HasInsufficientPID", "HasSufficientPID", "kubelet has insufficient PID available"
)
PRESSURES = {MEMORY: MEMORY_PRESSURE, DISK: DISK_PRESSURE, INODES: DISK_PRESSURE, PIDS: PID_PRESSURE}


class Shortage(NamedTuple):
    """Less of a resource is available than its threshold."""

    resource: str
    threshold: int
    available: int


class PodUse(NamedTuple):
    """How much of one resource a pod uses: in all and, if containers can request it, by container."""

    pod: Object
    total: int
    containers: Mapping[str, int]


class DiskGrowth:
    """Tells pods that fill a disk from pods that only hold their files while something else fills it."""

    def __init__(self) -> None:
        self._least: int | None = None

    def added(self, used_by_pods: int) -> int:
        """How far this is above the least that was given since the last `reset`."""
        if self._least is None or used_by_pods < self._least:
            self._least = used_by_pods
        return used_by_pods - self._least

    def reset(self) -> None:
        self._least = None


def threshold_of(text: str, capacity: int) -> int:
    """`text` is a quantity or a percentage."""
    return int(Fraction(text[:-1]) * capacity / 100) if text.endswith("%") else whole(text)


def may_lack_disk(disk: Room) -> bool:
    """Whether `default_disk_threshold` could be met, so that it is worth measuring the pods' files."""
    return disk.available < min(disk.capacity // 10, MOST_DISK_THRESHOLD)


def default_disk_threshold(disk: Room, used_by_pods: int, added_by_pods: int) -> int:
    """A tenth as upstream, but of the room that other things leave to the pods, and not of the whole disk.

    `added_by_pods` is the part of their use that is new since the disk became nearly full.
    """
    if used_by_pods >= disk.capacity // 100:
        taken = used_by_pods
    elif added_by_pods >= NOTABLE_DISK:
        taken = added_by_pods
    else:
        return 0
    return min((disk.available + taken) // 10, MOST_DISK_THRESHOLD)


def is_critical(pod: Object) -> bool:
    return is_static(pod) or pod["spec"].get("priority", 0) >= CRITICAL_PRIORITY


def rank(use: PodUse, resource: str) -> tuple[bool, int, int]:
    """The lowest goes first: pods above their request, then those of low priority, then those furthest above."""
    excess = use.total - pod_total(use.pod["spec"], "requests", units).get(resource, 0)
    is_within_request = resource in REQUESTABLE and excess <= 0
    return is_within_request, use.pod["spec"].get("priority", 0), -excess


def for_shortage(use: PodUse, shortage: Shortage) -> PodFailure:
    resource = shortage.resource
    message = f"{LOW_ON_RESOURCE}{resource}. "
    written = _bytes if resource in REQUESTABLE else _count
    message += f"Threshold quantity: {written(shortage.threshold)}, available: {written(max(shortage.available, 0))}. "
    spec = use.pod["spec"]
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        request = dig(container, "resources", "requests", resource) or "0"
        used = use.containers.get(container["name"], 0)
        if used > whole(request):
            message += f"Container {container['name']} was using {_bytes(used)}, request is {request}, "
            message += f"has larger consumption of {resource}. "
    return PodFailure(EVICTED, message)


def has_disk_limits(pod: Object) -> bool:
    spec = pod["spec"]
    is_sized = any(dig(volume, "emptyDir", "sizeLimit") for volume in spec.get("volumes", ()))
    return is_sized or DISK in pod_total(spec, "limits", units)


def for_disk_limits(pod: Object, files: PodDisk) -> PodFailure | None:
    """The first limit that the pod's files exceed: an emptyDir's, the pod's, or a container's."""
    spec = pod["spec"]
    for volume in spec.get("volumes", ()):
        limit = dig(volume, "emptyDir", "sizeLimit") or "0"
        if 0 < whole(limit) < files.empty_dirs.get(volume["name"], 0):
            return PodFailure(EVICTED, f'Usage of EmptyDir volume "{volume["name"]}" exceeds the limit "{limit}". ')
    total = pod_total(spec, "limits", units).get(DISK)
    if total is not None and files.total > total:
        message = f"Pod ephemeral local storage usage exceeds the total limit of containers {_bytes(total)}. "
        return PodFailure(EVICTED, message)
    for container in spec["containers"]:
        limit = dig(container, "resources", "limits", DISK) or "0"
        if 0 < whole(limit) < files.of_container(container["name"]):
            message = f'Container {container["name"]} exceeded its local ephemeral storage limit "{limit}". '
            return PodFailure(EVICTED, message)
    return None


def refusal(pod: Object, pressures: Collection[Pressure]) -> PodFailure | None:
    """A node that is short of memory alone still admits pods that request something, or tolerate that."""
    if not pressures or is_critical(pod):
        return None
    tolerant = any(tolerates(toleration, _MEMORY_TAINT) for toleration in pod["spec"].get("tolerations", ()))
    if set(pressures) == {MEMORY_PRESSURE} and (tolerant or dig(pod, "status", "qosClass") != "BestEffort"):
        return None
    conditions = " ".join(pressure.condition for pressure in dict.fromkeys(PRESSURES.values()) if pressure in pressures)
    return PodFailure(EVICTED, f"Pod was rejected: The node had condition: [{conditions}]. ")


def _bytes(amount: int) -> str:
    return format_quantity(Fraction(amount), binary=True)


def _count(amount: int) -> str:
    return format_quantity(Fraction(amount), binary=False)
