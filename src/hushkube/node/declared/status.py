"""A declared Node's status is its author's. These functions say what the agent adds to it, and do no I/O."""

from __future__ import annotations

from collections.abc import Mapping

from hushkube.api.objects import EMPTY, Object
from hushkube.node.runtimes.table import HOLLOW
from hushkube.node.settings import HOLLOW_CAPACITY
from hushkube.node.status.machine import hollow_node_info

Amounts = Mapping[str, str]

_NEEDED = {name: HOLLOW_CAPACITY[name] for name in ("cpu", "memory", "pods")}


def capacity_of(status: Object) -> Amounts:
    """No pod could run without CPU, memory and a number of pods, so those are never left out."""
    given = status.get("capacity") or status.get("allocatable")
    return {**_NEEDED, **given} if given else HOLLOW_CAPACITY


def allocatable_of(status: Object, earlier: Object) -> Amounts:
    """Where all of a resource was allocatable in the `earlier` status, that stays so when only its capacity changes."""
    before = earlier.get("capacity", EMPTY)
    allocatable = dict(capacity_of(status))
    for name, amount in status.get("allocatable", EMPTY).items():
        follows = amount == before.get(name) == earlier.get("allocatable", EMPTY).get(name)
        if not follows:
            allocatable[name] = amount
    return allocatable


def info_of(status: Object) -> Mapping[str, str]:
    """A `nodeInfo` that names a kubelet's version is taken as complete."""
    given: Mapping[str, str] = status.get("nodeInfo", EMPTY)
    if given.get("kubeletVersion"):
        return given
    return {**hollow_node_info(HOLLOW), **{name: value for name, value in given.items() if value}}


def address_of(status: Object) -> str:
    """The address that the node's pods show as their host's. It is empty if the Node has none."""
    for kind in ("InternalIP", "ExternalIP"):
        for each in status.get("addresses", ()):
            if each.get("type") == kind and each.get("address"):
                return str(each["address"])
    return ""
