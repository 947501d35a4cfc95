"""Nothing is created in a namespace, or of a custom kind, that is missing or going away."""

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, NAMESPACES, PRIORITY_CLASSES
from hushkube.api.objects import Object, is_deleting
from hushkube.api.status import Forbidden, NotFound
from hushkube.api.wellknown import PUBLIC_NAMESPACE, SYSTEM_NAMESPACE
from hushkube.registry.call import Attributes
from hushkube.registry.catalog import Catalog
from hushkube.store.cache import Store

_PERMANENT = {
    *((NAMESPACES, name) for name in ("default", SYSTEM_NAMESPACE, PUBLIC_NAMESPACE)),
    *((PRIORITY_CLASSES, name) for name in ("system-cluster-critical", "system-node-critical")),
}


class Lifecycle:
    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog

    def check(self, attributes: Attributes, obj: Object | None) -> None:
        call = attributes.call
        if attributes.operation == "DELETE" and (call.kind, call.name) in _PERMANENT:
            raise attributes.forbidden(obj, f"this {call.kind.singular} may not be deleted")
        if attributes.operation != "CREATE" or call.subresource:
            return
        # A deletion that is still being committed counts, or this object could land after the last sweep.
        if self._catalog.definition(call.kind) is not None:
            definition = self._store.expected(CUSTOM_RESOURCE_DEFINITIONS, ("", call.kind.resource))
            if definition is None or is_deleting(definition):
                raise attributes.forbidden(obj, "create not allowed while custom resource definition is terminating")
        if call.namespace:
            namespace = self._store.expected(NAMESPACES, ("", call.namespace))
            if namespace is None:
                raise NotFound.of(NAMESPACES, call.namespace)
            if is_deleting(namespace):
                raise _terminating(attributes, obj)

    def hold(self, attributes: Attributes) -> None:
        """Make the commit depend on what `check` has just seen, since another server may be deleting it."""
        call = attributes.call
        if not self._store.is_shared or attributes.operation != "CREATE" or call.subresource:
            return
        if self._catalog.definition(call.kind) is not None:
            attributes.conditions.append(self._store.fence(CUSTOM_RESOURCE_DEFINITIONS, ("", call.kind.resource)))
        if call.namespace:
            attributes.conditions.append(self._store.fence(NAMESPACES, ("", call.namespace)))


def _terminating(attributes: Attributes, obj: Object | None) -> Forbidden:
    name = attributes.call.namespace
    error = attributes.forbidden(
        obj, f"unable to create new content in namespace {name} because it is being terminated"
    )
    cause = {"reason": "NamespaceTerminating", "message": f"namespace {name} is being terminated"}
    return Forbidden(error.message, {**(error.details or {}), "causes": [cause | {"field": "metadata.namespace"}]})
