"""The EndpointSlices of each Service that has a selector."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.kinds import ENDPOINT_SLICES, NODES, SERVICES
from hushkube.api.objects import Object, is_deleting, key_of, labels_of
from hushkube.api.values.selectors import Selector
from hushkube.api.wellknown import ZONE_LABEL
from hushkube.client.informer import by_node
from hushkube.controllers.framework.controller_ref import controlled_by, controller_key
from hushkube.controllers.framework.pod_selection import SelectingController
from hushkube.controllers.services import backends
from hushkube.controllers.services.slice_packing import MANAGED_BY, MANAGER, SlicePacking

if TYPE_CHECKING:
    from hushkube.api.generated.types import EndpointSlice, Node, Service


def _is_ours(endpoint_slice: Object) -> bool:
    return labels_of(endpoint_slice).get(MANAGED_BY) == MANAGER


class EndpointSlices(SelectingController["Service", SlicePacking]):
    """Keeps the EndpointSlices of each Service that has a selector. The garbage collector deletes them."""

    component = "endpoint-slice-controller"
    kind = SERVICES

    async def start(self) -> None:
        self._slices = await self.informer(ENDPOINT_SLICES)
        self._nodes = await self.informer(NODES)
        await super().start()
        self.subscribe(self._slices, self._slice_changed)
        self.subscribe(self._nodes, self._node_changed)

    def selector_of(self, obj: Service) -> Selector:
        return backends.selector_of(obj)

    def empty_view(self, obj: Service) -> SlicePacking:
        return SlicePacking(
            obj, filter(_is_ours, controlled_by(self._slices, obj)), self.env.generate_name, self._zone_of
        )

    async def sync(self, obj: Service) -> None:
        if not is_deleting(obj):
            actions = self.view_of(obj).plan(lambda name: self._slices.get(key_of(obj)[0], name))
            await self.perform_together(key_of(obj), [[action] for action in actions])

    def _zone_of(self, name: str) -> str | None:
        node = self._nodes.get("", name)
        return labels_of(node).get(ZONE_LABEL) if node else None

    def _slice_changed(self, old: EndpointSlice | None, new: EndpointSlice | None) -> None:
        for each in filter(None, (old, new)):
            key = controller_key(each, SERVICES)
            if key and key in self.views and _is_ours(each):
                self.views[key].dirty.add(each["metadata"]["name"])
                self.enqueue(key)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if not self.views or new is None:
            return
        if labels_of(new).get(ZONE_LABEL) != (labels_of(old).get(ZONE_LABEL) if old else None):
            for pod in self.pods.index(by_node)[new["metadata"]["name"]]:
                self.pod_changed(pod, pod)
