"""What a node's conditions and taints should be, given what has been heard from it."""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING

from hushkube.api.conditions import condition, conditions_of, with_condition
from hushkube.api.objects import EMPTY, Object, dig, find_condition, timestamp
from hushkube.api.wellknown import NOT_READY_TAINT, UNREACHABLE_TAINT, UNSCHEDULABLE_TAINT

if TYPE_CHECKING:
    from hushkube.api.generated.types import Node

HEALTH_TAINTS = (NOT_READY_TAINT, UNREACHABLE_TAINT)

_TAINT_FOR = {
    ("Ready", "False"): NOT_READY_TAINT,
    ("Ready", "Unknown"): UNREACHABLE_TAINT,
    ("MemoryPressure", "True"): "node.kubernetes.io/memory-pressure",
    ("DiskPressure", "True"): "node.kubernetes.io/disk-pressure",
    ("PIDPressure", "True"): "node.kubernetes.io/pid-pressure",
    ("NetworkUnavailable", "True"): "node.kubernetes.io/network-unavailable",
}
_MANAGED_TAINTS = {(key, "NoSchedule") for key in (*_TAINT_FOR.values(), UNSCHEDULABLE_TAINT)} | {
    (key, "NoExecute") for key in HEALTH_TAINTS
}


class Contact(Enum):
    """Whether a node is heard from, by its link or by its heartbeats."""

    LINKED = auto()
    RENEWING = auto()
    """It has no link, and its last heartbeat is recent enough."""
    CLOSED = auto()
    """Its agent has hung up. Its pods may well be running."""
    LOST = auto()


def readiness_of(node: Object) -> str | None:
    status: str | None = (find_condition(node, "Ready") or EMPTY).get("status")
    return status


def unknown_conditions(node: Node, now: float) -> list[Object]:
    conditions = conditions_of(node)
    for kind in ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure"):
        old = find_condition(node, kind)
        if old is None:
            new = condition(kind, "Unknown", "NodeStatusNeverUpdated", "Kubelet never posted node status.", now)
            conditions.append(new | {"lastHeartbeatTime": node["metadata"]["creationTimestamp"]})
        elif old["status"] != "Unknown":
            new = condition(kind, "Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.", now)
            conditions = with_condition(conditions, {**old, **new})
    return conditions


def taints_for(node: Node, contact: Contact, now: float) -> list[Object]:
    """All of the node's taints, with those that follow from its conditions brought up to date."""
    present: list[Object] = dig(node, "spec", "taints") or []
    keys = [_TAINT_FOR.get((each["type"], each["status"])) for each in conditions_of(node)]
    keys.append(UNSCHEDULABLE_TAINT if dig(node, "spec", "unschedulable") else None)
    wanted = {(key, "NoSchedule"): timestamp(now) for key in keys if key}
    evicting = [each for each in present if each["key"] in HEALTH_TAINTS and each["effect"] == "NoExecute"]
    since = evicting[0].get("timeAdded", timestamp(now)) if evicting else timestamp(now)
    if NOT_READY_TAINT in keys:
        wanted[NOT_READY_TAINT, "NoExecute"] = since
    elif UNREACHABLE_TAINT in keys and (evicting or contact in (Contact.LOST, Contact.RENEWING)):
        wanted[UNREACHABLE_TAINT, "NoExecute"] = since
    unwanted = _MANAGED_TAINTS - wanted.keys()
    kept = [each for each in present if (each["key"], each["effect"]) not in unwanted]
    for taint in kept:
        wanted.pop((taint["key"], taint["effect"]), None)
    return kept + [{"key": key, "effect": effect, "timeAdded": added} for (key, effect), added in wanted.items()]


def pods_are_unready(node: Node, contact: Contact) -> bool:
    """Whether to mark the node's pods as not ready. An agent with an open link reports their status itself."""
    return contact is Contact.LOST or (contact is Contact.RENEWING and readiness_of(node) in ("False", "Unknown"))
