"""Which objects and fields say something about an operator's work, and which only record how it got there."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from hushkube.api.objects import Object, annotations_of, controller_of, dig, labels_of

LEADER_ANNOTATION = "control-plane.alpha.kubernetes.io/leader"
PEERINGS = ("kopfpeerings", "clusterkopfpeerings")
_BOOKKEEPING = frozenset(("events", "leases", "ipaddresses", *PEERINGS))
_WORKLOADS = frozenset(("apps/v1", "batch/v1"))
_ENDPOINT_CONTROLLERS = frozenset(
    (
        ("endpoints.kubernetes.io/managed-by", "endpoint-controller"),
        ("endpointslice.kubernetes.io/managed-by", "endpointslice-controller.k8s.io"),
        ("endpointslice.kubernetes.io/managed-by", "endpointslicemirroring-controller.k8s.io"),
    )
)
_HISTORY = (
    r"(retry|retries|attempts?|reconciles|reconciliations|syncs|failures)([-_]?count)?",
    r"(reconcil[a-z]*|sync|error|fail(ure)?)[-_]?count(er)?",
    r"last[-_]?(error|failure)([-_]?(message|reason))?",
)
"""The endings of fields' names that tell how often an operator has tried, and what went wrong on the way."""
_IN_ANY_KIND = (
    r"apiVersion|kind",
    r"metadata\.(name|namespace|uid|resourceVersion|generation|creationTimestamp|deletionGracePeriodSeconds)",
    r"metadata\.annotations\.(deployment\.kubernetes\.io/.*|deprecated\.daemonset\.template\.generation)",
    r"status\b.*conditions\[[^\]]*\]\.message",
    rf"(status|metadata\.annotations)\b.*(?i:{'|'.join(_HISTORY)})",
)
_BY_KIND = {
    "pods": (
        r"spec\.nodeName|metadata\.labels\.pod-template-generation",
        r"spec\..*\[kube-api-access-.*",
        r"status\.(?!phase$|conditions\[Ready\]\.status$).*",
    ),
    "services": (r"spec\.(ports\[.*\]\.nodePort|healthCheckNodePort)",),
    "nodes": (r"status\..*",),
    "cronjobs.batch": (r"status\..*",),
}
_UNCOMPARED = {
    resource: re.compile("|".join(f"(?:{pattern})" for pattern in (*_IN_ANY_KIND, *own)))
    for resource, own in {"": (), **_BY_KIND}.items()
}


class ObjectKey(NamedTuple):
    """Names an object. The resource is a plural with its group."""

    resource: str
    namespace: str
    name: str

    @property
    def plural(self) -> str:
        return self.resource.partition(".")[0]

    def __str__(self) -> str:
        return f"{self.plural} {self.namespace}/{self.name}" if self.namespace else f"{self.plural} {self.name}"


def is_bookkeeping(resource: str) -> bool:
    """Events and the Leases of leader election change all the time, and mean no work."""
    return resource.partition("/")[0].partition(".")[0] in _BOOKKEEPING


def is_compared(key: ObjectKey, obj: Object, by_uid: Mapping[str, Object]) -> bool:
    """Not those that built-in controllers keep as history, or work out from objects that are compared."""
    if is_bookkeeping(key.resource) or LEADER_ANNOTATION in annotations_of(obj):
        return False
    if key.plural in ("endpoints", "endpointslices"):
        return _ENDPOINT_CONTROLLERS.isdisjoint(labels_of(obj).items())
    if not is_derived(obj):
        return True
    if key.plural == "controllerrevisions" or (key.plural == "replicasets" and not dig(obj, "spec", "replicas")):
        return False
    return not _is_scheduled(obj, by_uid)


def is_derived(obj: Object) -> bool:
    """Whether a built-in workload's controller has made it."""
    owner = controller_of(obj)
    return owner is not None and owner["apiVersion"] in _WORKLOADS


def is_field_compared(resource: str, path: str) -> bool:
    return _UNCOMPARED.get(resource, _UNCOMPARED[""]).fullmatch(path) is None


def _is_scheduled(obj: Object, by_uid: Mapping[str, Object]) -> bool:
    """A CronJob's Jobs and their pods depend on the time of day."""
    owner = controller_of(obj)
    if owner is not None and owner["kind"] == "Job" and owner["uid"] in by_uid:
        owner = controller_of(by_uid[owner["uid"]])
    return owner is not None and owner["kind"] == "CronJob"
