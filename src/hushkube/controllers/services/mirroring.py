"""EndpointSlices for the Endpoints that people write themselves, for Services without a selector."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from hushkube.api.kinds import ENDPOINT_SLICES, ENDPOINTS, SERVICES
from hushkube.api.objects import EMPTY, Object, is_deleting, key_of, labels_of
from hushkube.api.wellknown import SERVICE_NAME_LABEL, SKIP_MIRROR_LABEL
from hushkube.controllers.framework.actions import Action, Create, Delete, Update
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.framework.controller_ref import controlled_by, controller_key
from hushkube.controllers.services.backends import Port, family_of
from hushkube.controllers.services.endpoints import MAX_ADDRESSES
from hushkube.controllers.services.slice_packing import MANAGED_BY, slice_object

if TYPE_CHECKING:
    from hushkube.api.generated.types import Endpoints, EndpointSlice

MANAGER = "endpointslicemirroring-controller.k8s.io"


def plan(endpoints: Endpoints, service: Object | None, slices: Sequence[EndpointSlice]) -> Iterator[Action]:
    present = {key_of(each)[1]: each for each in slices}
    name = endpoints["metadata"]["name"]
    skipped = labels_of(endpoints).get(SKIP_MIRROR_LABEL) == "true"
    if service is not None and not service["spec"].get("selector") and not skipped and not is_deleting(endpoints):
        labels = {**labels_of(endpoints), SERVICE_NAME_LABEL: name, MANAGED_BY: MANAGER}
        names = {_contents_of(each): key_of(each)[1] for each in slices if not is_deleting(each)}  # imported ones too
        for (family, ports), members in _grouped(endpoints).items():
            digest = zlib.crc32(repr((endpoints["metadata"]["uid"], family, ports)).encode())
            slice_name = names.pop((family, frozenset(ports)), f"{name}-{digest:08x}")
            old = present.pop(slice_name, None)
            wanted = slice_object(old, slice_name, endpoints, labels, family, ports, members[:MAX_ADDRESSES])
            if wanted != old:
                yield Update(ENDPOINT_SLICES, wanted) if old else Create(ENDPOINT_SLICES, wanted)
    yield from (Delete(ENDPOINT_SLICES, each) for each in present.values() if not is_deleting(each))


def _contents_of(endpoint_slice: Object) -> tuple[str, frozenset[Port]]:
    return endpoint_slice["addressType"], frozenset(map(Port.of, endpoint_slice.get("ports") or ()))


def _grouped(endpoints: Object) -> dict[tuple[str, tuple[Port, ...]], list[Object]]:
    groups: dict[tuple[str, tuple[Port, ...]], list[Object]] = {}
    for subset in endpoints.get("subsets", ()):
        ports = tuple(map(Port.of, subset.get("ports", ())))
        for side in ("addresses", "notReadyAddresses"):
            for address in subset.get(side, ()):
                known = {field: address[field] for field in ("hostname", "nodeName", "targetRef") if field in address}
                member = {"addresses": [address["ip"]], "conditions": {"ready": side == "addresses"}, **known}
                groups.setdefault((family_of(address["ip"]), ports), []).append(member)
    return groups


class EndpointMirroring(Controller["Endpoints"]):
    """Copies the Endpoints of each Service without a selector into EndpointSlices."""

    component = "endpoint-slice-mirroring-controller"
    kind = ENDPOINTS

    async def start(self) -> None:
        self._services = await self.informer(SERVICES)
        self._slices = await self.informer(ENDPOINT_SLICES)
        await super().start()
        self.subscribe(self._services, lambda old, new: self.enqueue(key_of(new or old or EMPTY)))
        self.subscribe(self._slices, self._slice_changed)

    def concerns(self, old: Endpoints | None, new: Endpoints) -> bool:
        service = self._services.get(*key_of(new))
        return service is None or not service["spec"].get("selector")

    def plan(self, obj: Endpoints) -> Iterator[Action]:
        return plan(obj, self._services.get(*key_of(obj)), controlled_by(self._slices, obj))

    def _slice_changed(self, old: EndpointSlice | None, new: EndpointSlice | None) -> None:
        key = controller_key(new or old or EMPTY, ENDPOINTS)
        if key:
            self.enqueue(key)
