"""The APIService that upstream stores for each built-in and custom group version. Here they are worked out."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING

from hushkube.api.builtin.groups.apiregistration import local_status
from hushkube.api.kinds import API_SERVICES, CUSTOM_RESOURCE_DEFINITIONS, NAMESPACES, OWN
from hushkube.api.objects import Object, key_of, with_metadata
from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.registry.extensions import local_priority
from hushkube.store.cache import Store
from hushkube.store.collection import Collection, Event

if TYPE_CHECKING:
    from hushkube.registry.catalog import Catalog


class LocalApiServices:
    """Keeps `shown`: the stored APIServices, and a local one for each group version that has none stored.

    A change of a local one has the revision of the change that caused it. Before that, its revision is 1.
    """

    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog
        self.shown: Collection[Object] = Collection(store.revision, by_node=False)
        for obj in {**self._implied(), **store[API_SERVICES].objects.get("", {})}.values():
            self.shown.load(*key_of(obj), obj)
        self.shown.finish_loading()
        store[API_SERVICES].listen(self._stored_changed)
        store[CUSTOM_RESOURCE_DEFINITIONS].listen(lambda event: self._refresh(event.revision))

    def _stored_changed(self, event: Event) -> None:
        self.shown.apply(Event(event.revision, event.key, self.shown.get(*event.key), event.new))
        if event.new is None:
            self._refresh(event.revision)

    def _refresh(self, revision: int) -> None:
        implied = self._implied()
        for obj in [*self.shown.within()]:
            name = obj["metadata"]["name"]
            if name not in implied and self._store[API_SERVICES].get("", name) is None:
                self.shown.apply(Event(revision, ("", name), obj, None))
        for name, obj in implied.items():
            if self.shown.get("", name) is None:
                self.shown.apply(Event(revision, ("", name), None, with_metadata(obj, resourceVersion=str(revision))))

    def _implied(self) -> dict[str, Object]:
        """By name. As on upstream, their own group has none.

        Nor have computed kinds, so that a server which is to replace them can be registered, nor our own kinds.
        """
        implied = {}
        for kind in self._catalog.served():
            name = f"{kind.version}.{kind.group}"
            if name not in implied and kind not in (API_SERVICES, *OWN) and self._catalog.computed(kind) is None:
                implied[name] = self._api_service(kind.group, kind.version, self._catalog.definition(kind))
        return implied

    def _api_service(self, group: str, version: str, definition: Object | None) -> Object:
        """Its uid and its age are derived from a stored object's, so that all servers agree on them."""
        origin = (definition or self._store[NAMESPACES].get("", SYSTEM_NAMESPACE) or {})["metadata"]
        name = f"{version}.{group}"
        priority = local_priority(group, version)
        metadata = {
            "name": name,
            "uid": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{origin['uid']}/{name}")),
            "resourceVersion": "1",
            "creationTimestamp": origin["creationTimestamp"],
            "labels": {"kube-aggregator.kubernetes.io/automanaged": "true" if definition else "onstart"},
        }
        spec = {"version": version, "groupPriorityMinimum": priority.group, "versionPriority": priority.version}
        return {
            "apiVersion": API_SERVICES.api_version,
            "kind": API_SERVICES.name,
            "metadata": metadata,
            "spec": {"group": group, **spec} if group else spec,
            "status": local_status(origin["creationTimestamp"]),
        }
