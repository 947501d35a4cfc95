"""Less memory for the parts of a pod that its replicas cannot share, because they name it, its node or its address."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from hushkube.api.objects import EMPTY, Object, T
from hushkube.base.dicts import tight

REMEMBERED_NODES = 1 << 17


def tightened(pod: T, old: Object | None) -> T:
    """An equal pod. What it shares with `old`, its previous version, is left as it is."""
    spec = pod.get("spec", EMPTY)
    if "nodeName" not in spec:
        return pod
    old = old or EMPTY
    made: Any = tight(pod)
    if spec is not old.get("spec"):
        made["spec"] = tight(spec)
        made["spec"]["nodeName"] = node_name(spec["nodeName"])
    status = pod.get("status", EMPTY)
    if "podIP" not in status:
        return made  # type: ignore[no-any-return]
    if status is not old.get("status"):
        made["status"] = _status(status)
    metadata = made["metadata"] = tight(pod["metadata"])
    entries = metadata.get("managedFields")
    if entries and entries is not old.get("metadata", EMPTY).get("managedFields"):
        metadata["managedFields"] = [*map(_entry, entries)].copy()  # a copy has no spare room
    return made  # type: ignore[no-any-return]


@lru_cache(maxsize=REMEMBERED_NODES)
def node_name(name: str) -> str:
    """One string for all the pods of a node."""
    return name


@lru_cache(maxsize=REMEMBERED_NODES)
def host_addresses(ip: str) -> list[Object]:
    """One `hostIPs` for all the pods of a node."""
    return [tight({"ip": ip})]


def _status(status: Object) -> Object:
    made = tight(status)
    own = {"ip": status["podIP"]}
    if status.get("podIPs") == [own]:
        made["podIPs"] = [tight(own)]
    if "hostIP" in status and status.get("hostIPs") == [{"ip": status["hostIP"]}]:
        made["hostIPs"] = host_addresses(status["hostIP"])
        made["hostIP"] = made["hostIPs"][0]["ip"]
    if status.get("containerStatuses"):
        made["containerStatuses"] = [*map(tight, status["containerStatuses"])].copy()
    return made


def _entry(entry: Object) -> Object:
    """The entry that owns the pod's address has it in a key."""
    fields = entry.get("fieldsV1") or EMPTY
    if "f:podIPs" not in fields.get("f:status", EMPTY):
        return entry
    made = tight(entry)
    made["fieldsV1"] = tight(fields)
    made["fieldsV1"]["f:status"] = tight(fields["f:status"])
    return made
