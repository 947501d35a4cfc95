"""The one Endpoints object of each Service that has a selector."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import ENDPOINTS, SERVICES
from hushkube.api.objects import EMPTY, Key, Object, annotations_of, key_of, labels_of, with_fields, with_metadata
from hushkube.api.values.selectors import Selector
from hushkube.controllers.framework.actions import Action, Create, Delete, RecordEvent, Update, WriteWithEvents
from hushkube.controllers.framework.pod_selection import SelectingController
from hushkube.controllers.framework.statuses import omit_empty
from hushkube.controllers.services import backends
from hushkube.controllers.services.backends import PodEndpoint, Port

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod, Service

MAX_ADDRESSES = 1000
"""Beyond this many the list is cut, ready addresses first, and marked. EndpointSlices have them all."""

MANAGED_BY = "endpoints.kubernetes.io/managed-by"
_OVER_CAPACITY = "endpoints.kubernetes.io/over-capacity"


class Addresses:
    """The ready and the unready addresses of one Service, updated one pod at a time."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._family = backends.families_of(service)[0]
        self._publishes_not_ready = service["spec"].get("publishNotReadyAddresses", False)
        self._entries: dict[str, dict[str, tuple[tuple[Port, ...], Object]]] = {
            "addresses": {},
            "notReadyAddresses": {},
        }

    def __len__(self) -> int:
        return sum(map(len, self._entries.values()))

    def update(self, name: str, pod: Pod | None) -> bool:
        backend = backends.backend_of(self._service, pod, self._family)
        portless = backend is not None and not backend.ports and "ports" in self._service["spec"]
        field = ""
        entry = None
        if backend is not None and not portless and (self._publishes_not_ready or not backend.terminating):
            field = "addresses" if backend.serving or self._publishes_not_ready else "notReadyAddresses"
            entry = backend.ports, self._address(name, backend)
            if self._entries[field].get(name) == entry:
                return False
        removed = [entries.pop(name) for entries in self._entries.values() if name in entries]
        if entry is not None:
            self._entries[field][name] = entry
        return bool(removed or entry)

    def subsets(self) -> list[Object]:
        by_ports: dict[tuple[Port, ...], dict[str, Any]] = {}
        listed = ((field, *entry) for field, entries in self._entries.items() for entry in entries.values())
        for field, ports, address in sorted(islice(listed, MAX_ADDRESSES), key=lambda entry: _order(entry[2])):
            by_ports.setdefault(ports, {}).setdefault(field, []).append(address)
        return [subset | omit_empty(ports=[port.as_object() for port in ports]) for ports, subset in by_ports.items()]

    def _address(self, name: str, backend: PodEndpoint) -> Object:
        target = backends.target_of(self._service, name, backend)
        return omit_empty(ip=backend.address, hostname=backend.hostname, nodeName=backend.node, targetRef=target)


def _order(address: Object) -> tuple[str, str]:
    return address["ip"], address["targetRef"]["name"]


def plan(service: Service, addresses: Addresses, present: Object | None) -> Iterator[Action]:
    namespace, name = key_of(service)
    base = present or {"apiVersion": "v1", "kind": "Endpoints", "metadata": {"namespace": namespace, "name": name}}
    over_capacity = {_OVER_CAPACITY: "truncated" if len(addresses) > MAX_ADDRESSES else None}
    labels = backends.labels_for(service) | {MANAGED_BY: ServiceEndpoints.component}
    labelled = with_metadata(
        base, labels=labels, annotations=with_fields(annotations_of(base), **over_capacity) or None
    )
    wanted = with_fields(labelled, subsets=addresses.subsets() or None)
    if present is None:
        yield WriteWithEvents(
            Create(ENDPOINTS, wanted), None, RecordEvent(service, "Warning", "FailedToCreateEndpoint", "")
        )
    elif wanted != present:
        yield WriteWithEvents(
            Update(ENDPOINTS, wanted), None, RecordEvent(service, "Warning", "FailedToUpdateEndpoint", "")
        )


class ServiceEndpoints(SelectingController["Service", Addresses]):
    """Keeps the Endpoints object of each Service that has a selector."""

    component = "endpoint-controller"
    queue_name = "Endpoints"
    kind = SERVICES

    async def start(self) -> None:
        self._orphaned: dict[Key, str] = {}  # by key, the uid of Endpoints whose Service has been deleted
        self._endpoints = await self.informer(ENDPOINTS)
        await super().start()
        self.subscribe(self._endpoints, lambda old, new: self.enqueue(key_of(new or old or EMPTY)))

    def selector_of(self, obj: Service) -> Selector:
        return backends.selector_of(obj)

    def empty_view(self, obj: Service) -> Addresses:
        return Addresses(obj)

    def forget(self, obj: Service) -> None:
        super().forget(obj)
        endpoints = self._endpoints.get(*key_of(obj))
        if endpoints:
            self._orphaned[key_of(obj)] = endpoints["metadata"]["uid"]
            self.enqueue(key_of(obj))

    async def handle(self, key: Key) -> None:
        service = self.objects.get(*key)
        present = self._endpoints.get(*key)
        if service is not None:
            if not self.selector_of(service).nothing:
                addresses = self.view_of(service)
                await self.perform(key, plan(service, addresses, present))
                await self.pace(min(len(addresses), MAX_ADDRESSES))
        elif present is not None:
            ours = labels_of(present).get(MANAGED_BY) == self.component
            if ours or self._orphaned.get(key) == present["metadata"]["uid"]:
                await self.perform(key, [Delete(ENDPOINTS, present)])
        self._orphaned.pop(key, None)
