"""The APIService that upstream stores for each built-in and custom group version. Here they are worked out."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Any

from hushkube.api.builtin.groups.apiregistration import local_status
from hushkube.api.kinds import API_SERVICES, CUSTOM_RESOURCE_DEFINITIONS, NAMESPACES, OWN, Kind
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
        local = {(kind.group, kind.version): kind for kind in reversed([*filter(self._implies_one, catalog.served())])}
        implied = {f"{version}.{group}": self._api_service(kind) for (group, version), kind in local.items()}
        for obj in {**implied, **store[API_SERVICES].objects.get("", {})}.values():
            self.shown.load(*key_of(obj), obj)
        self.shown.finish_loading()
        store[API_SERVICES].listen(self._stored_changed)
        store[CUSTOM_RESOURCE_DEFINITIONS].listen(self._definition_changed)

    def _stored_changed(self, event: Event) -> None:
        self.shown.apply(Event(event.revision, event.key, self.shown.get(*event.key), event.new))
        if event.new is None:
            version, _, group = event.key[1].partition(".")
            self._refresh(group, version, event.revision)

    def _definition_changed(self, event: Event) -> None:
        specs = [each["spec"] for each in (event.old, event.new) if each is not None]
        for version in dict.fromkeys(each["name"] for spec in specs for each in spec["versions"]):
            self._refresh(specs[0]["group"], version, event.revision)

    def _refresh(self, group: str, version: str, revision: int) -> None:
        key = "", f"{version}.{group}"
        kinds = (kind for kind in self._catalog.served_in(group) if kind.version == version)
        kind = next(filter(self._implies_one, kinds), None)
        shown = self.shown.get(*key)
        if kind is not None and shown is None:
            implied = with_metadata(self._api_service(kind), resourceVersion=str(revision))
            self.shown.apply(Event(revision, key, None, implied))
        elif kind is None and shown is not None and self._store[API_SERVICES].get(*key) is None:
            self.shown.apply(Event(revision, key, shown, None))

    def _implies_one(self, kind: Kind[Any]) -> bool:
        """As on upstream, their own group has none.

        Nor have computed kinds, so that a server which is to replace them can be registered, nor our own kinds.
        """
        return kind not in (API_SERVICES, *OWN) and self._catalog.computed(kind) is None

    def _api_service(self, kind: Kind[Any]) -> Object:
        """Its uid and its age are derived from a stored object's, so that all servers agree on them."""
        group = kind.group
        version = kind.version
        definition = self._catalog.definition(kind)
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
