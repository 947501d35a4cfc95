"""Packing a Service's pods into slices, so that a pod's change rewrites only the slice that it is in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hushkube.api.kinds import ENDPOINT_SLICES
from hushkube.api.objects import EMPTY, Object, dig, is_deleting, key_of, with_metadata
from hushkube.api.wellknown import SERVICE_NAME_LABEL
from hushkube.controllers.framework.actions import Action, Create, Delete, RecordEvent, Update, WriteWithEvents
from hushkube.controllers.framework.controller_ref import reference_to
from hushkube.controllers.framework.statuses import omit_empty
from hushkube.controllers.services import backends
from hushkube.controllers.services.backends import PodEndpoint, Port

if TYPE_CHECKING:
    from hushkube.api.generated.types import EndpointSlice, Pod, Service

MAX_ENDPOINTS = 100
"""The most that one slice holds."""

MANAGED_BY = "endpointslice.kubernetes.io/managed-by"
MANAGER = "endpointslice-controller.k8s.io"


@dataclass(slots=True)
class DesiredSlice:
    """What one slice should hold."""

    family: str
    ports: tuple[Port, ...] = ()
    endpoints: dict[str, Object] = field(default_factory=dict)


class SlicePacking:
    """The slices that a Service should have. Each address family keeps at least one, even if it is empty."""

    def __init__(
        self,
        service: Service,
        present: Iterable[EndpointSlice],
        new_name: Callable[[str], str],
        zone_of: Callable[[str], str | None],
    ) -> None:
        self._service = service
        self._new_name = new_name
        self._zone_of = zone_of
        self._families = [] if backends.selector_of(service).nothing else backends.families_of(service)
        self._desired: dict[str, DesiredSlice] = {}
        self._slice_of: dict[tuple[str, str], str] = {}  # by family and pod, the name of its slice
        self._former_slice_of: dict[tuple[str, str], str] = {}  # the same, as found at the start
        self.dirty: set[str] = set()
        """The slices that may differ from what they should hold."""
        for each in present:
            name = each["metadata"]["name"]
            family = each["addressType"]
            self.dirty.add(name)
            if family in self._families:
                self._desired[name] = DesiredSlice(family, tuple(map(Port.of, each.get("ports") or ())))
                pods = (dig(endpoint, "targetRef", "name") for endpoint in each.get("endpoints") or ())
                self._former_slice_of |= {(family, pod): name for pod in pods}
        for family in self._families:
            if not any(desired.family == family for desired in self._desired.values()):
                self._add_slice(family)

    def update(self, name: str, pod: Pod | None) -> bool:
        return sum(self._update(family, name, pod) for family in self._families) > 0

    def plan(self, find: Callable[[str], EndpointSlice | None]) -> Iterator[Action]:
        self._former_slice_of.clear()
        for name in sorted(self.dirty):
            desired = self._desired.get(name)
            present = find(name)
            if (
                desired
                and not desired.endpoints
                and sum(each.family == desired.family for each in self._desired.values()) > 1
            ):
                del self._desired[name]
                desired = None
            wanted = self._render(name, desired, present) if desired else None
            if wanted == present or (present and is_deleting(present)):
                self.dirty.remove(name)
            elif wanted is None:
                yield Delete(ENDPOINT_SLICES, present or EMPTY)
            else:
                write = Update(ENDPOINT_SLICES, wanted) if present else Create(ENDPOINT_SLICES, wanted)
                yield WriteWithEvents(
                    write, None, RecordEvent(self._service, "Warning", "FailedToUpdateEndpointSlices", "")
                )

    def _update(self, family: str, name: str, pod: Pod | None) -> bool:
        backend = backends.backend_of(self._service, pod, family)
        slice_name = self._slice_of.get((family, name))
        if slice_name is not None and (backend is None or backend.ports != self._desired[slice_name].ports):
            del self._slice_of[family, name], self._desired[slice_name].endpoints[name]
            self.dirty.add(slice_name)
        if backend is None:
            return slice_name is not None
        if (family, name) not in self._slice_of:
            slice_name = self._slice_of[family, name] = self._slice_for(family, name, backend.ports)
        assert slice_name is not None
        endpoints = self._desired[slice_name].endpoints
        endpoint = self._endpoint(name, backend)
        if endpoints.get(name) == endpoint:
            return False
        endpoints[name] = endpoint
        self.dirty.add(slice_name)
        return True

    def _slice_for(self, family: str, pod: str, ports: tuple[Port, ...]) -> str:
        def has_room(name: str) -> bool:
            desired = self._desired[name]
            return desired.family == family and desired.ports == ports and len(desired.endpoints) < MAX_ENDPOINTS

        former = self._former_slice_of.get((family, pod))
        name = former if former and has_room(former) else next(filter(has_room, reversed(self._desired)), None)
        empty = (name for name, desired in self._desired.items() if desired.family == family and not desired.endpoints)
        name = name or next(empty, None) or self._add_slice(family)
        self._desired[name].ports = ports
        return name

    def _add_slice(self, family: str) -> str:
        name = self._new_name(f"{self._service['metadata']['name']}-")
        self._desired[name] = DesiredSlice(family)
        self.dirty.add(name)
        return name

    def _endpoint(self, name: str, backend: PodEndpoint) -> Object:
        spec = self._service["spec"]
        zone = self._zone_of(backend.node or "")
        ready = spec.get("publishNotReadyAddresses", False) or (backend.serving and not backend.terminating)
        distribution = spec.get("trafficDistribution")
        hints = {}
        if distribution and ready and zone:
            hints["forZones"] = [{"name": zone}]
        if distribution == "PreferSameNode" and ready and backend.node:
            hints["forNodes"] = [{"name": backend.node}]
        return {
            "addresses": [backend.address],
            "conditions": {"ready": ready, "serving": backend.serving, "terminating": backend.terminating},
            "targetRef": backends.target_of(self._service, name, backend),
        } | omit_empty(hostname=backend.hostname, nodeName=backend.node, zone=zone, hints=hints)

    def _render(self, name: str, desired: DesiredSlice, present: Object | None) -> Object:
        labels = backends.labels_for(self._service) | {
            SERVICE_NAME_LABEL: key_of(self._service)[1],
            MANAGED_BY: MANAGER,
        }
        endpoints = [desired.endpoints[pod] for pod in sorted(desired.endpoints)]
        return slice_object(
            present, name, self._service, labels, desired.family, desired.ports if endpoints else (), endpoints
        )


def slice_object(
    present: Object | None,
    name: str,
    owner: Object,
    labels: Mapping[str, str],
    family: str,
    ports: Iterable[Port],
    endpoints: list[Object],
) -> Object:
    namespace, owner_name = key_of(owner)
    metadata = {"name": name, "generateName": f"{owner_name}-", "namespace": namespace}
    base = present or {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata}
    listed = [{"name": port.name, **port.as_object()} for port in ports]
    content = {"addressType": family, "ports": listed or None, "endpoints": endpoints or None}
    return {**with_metadata(base, labels=labels, ownerReferences=[reference_to(owner)]), **content}
