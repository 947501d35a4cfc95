"""Group versions that an APIService hands to an extension server, and the order of all group versions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hushkube.api.kinds import BUILT_IN_VERSIONS, POD_METRICS, Kind
from hushkube.api.objects import Object
from hushkube.client.protocol import Client

_GROUP_PRIORITIES = {
    "": 18000,
    "apiregistration.k8s.io": 18000,
    "apps": 17800,
    "events.k8s.io": 17750,
    "authentication.k8s.io": 17700,
    "authorization.k8s.io": 17600,
    "autoscaling": 17500,
    "batch": 17400,
    "certificates.k8s.io": 17300,
    "networking.k8s.io": 17200,
    "policy": 17100,
    "rbac.authorization.k8s.io": 17000,
    "storage.k8s.io": 16800,
    "admissionregistration.k8s.io": 16700,
    "apiextensions.k8s.io": 16700,
    "scheduling.k8s.io": 16600,
    "coordination.k8s.io": 16500,
    "node.k8s.io": 16300,
    "discovery.k8s.io": 16200,
    "resource.k8s.io": 16200,
    "flowcontrol.apiserver.k8s.io": 16100,
    POD_METRICS.group: 100,
}
_VERSION_PRIORITIES = {
    ("", "v1"): 1,
    ("autoscaling", "v2"): 30,
    ("flowcontrol.apiserver.k8s.io", "v1"): 21,
    ("resource.k8s.io", "v1"): 21,
}


class Priority(NamedTuple):
    """An APIService's `groupPriorityMinimum` and `versionPriority`. Discovery lists higher ones first."""

    group: int
    version: int


def local_priority(group: str, version: str) -> Priority:
    usual = 15 if (group, version) in BUILT_IN_VERSIONS else 100
    return Priority(_GROUP_PRIORITIES.get(group, 1000), _VERSION_PRIORITIES.get((group, version), usual))


class Verdict(NamedTuple):
    """The outcome of a check of an extension server, for the condition `Available`."""

    available: bool
    reason: str
    message: str


@dataclass
class Extension:
    """An APIService that names a Service, and what `server/aggregation/` has learnt from the server behind it."""

    api_service: Object
    verdict: Verdict | None = None
    """None until this server has checked it."""
    resources: Sequence[Object] | None = None
    """As in its APIResourceList. None while the server does not answer."""
    client: Client | None = None
    """For controllers."""
    openapi_v2: bytes = b""
    openapi_v3_url: str = ""

    @property
    def spec(self) -> Object:
        spec: Object = self.api_service["spec"]
        return spec

    @property
    def api_version(self) -> str:
        return f"{self.spec['group']}/{self.spec['version']}"

    @property
    def root(self) -> str:
        return f"/apis/{self.api_version}"

    @property
    def priority(self) -> Priority:
        return Priority(self.spec["groupPriorityMinimum"], self.spec["versionPriority"])

    def kinds(self) -> Iterator[Kind[Any]]:
        """Those whose objects can be listed and deleted."""
        spec = self.spec
        for found in self.resources or ():
            name = found["name"]
            verbs = tuple(found["verbs"])
            if "/" not in name and "list" in verbs and "delete" in verbs:
                yield Kind(spec["group"], spec["version"], name, found["kind"], found["namespaced"], verbs=verbs)
