"""NamespaceLifecycle: nothing is created in a namespace that is missing or going away, and system namespaces stay."""

from functools import partial

from hushkube.api import kinds as k
from hushkube.api.objects import Object, is_deleting
from hushkube.api.status import Forbidden, NotFound
from hushkube.api.wellknown import PUBLIC_NAMESPACE, SYSTEM_NAMESPACE
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store

_PERMANENT = ("default", SYSTEM_NAMESPACE, PUBLIC_NAMESPACE)


def steps(context: PluginContext) -> Steps:
    return [
        Step(Phase.MUTATE, _keep_permanent, [k.NAMESPACES], ["DELETE"]),
        Step(Phase.MUTATE, partial(_check_namespace, context.store), kinds=None),
        Step(Phase.RESERVE, partial(_hold_namespace, context.store), kinds=None),
    ]


def _keep_permanent(attributes: Attributes, _: None) -> None:
    if attributes.call.name in _PERMANENT:
        raise attributes.forbidden(None, "this namespace may not be deleted")


def _check_namespace(store: Store, attributes: Attributes, obj: Object) -> None:
    """A deletion that is still being committed counts, or this object could land after the last sweep."""
    name = attributes.call.namespace
    if not name:
        return
    namespace = store.expected(k.NAMESPACES, ("", name))
    if namespace is None:
        raise NotFound.of(k.NAMESPACES, name)
    if is_deleting(namespace):
        raise _terminating(attributes, obj)


def _hold_namespace(store: Store, attributes: Attributes, obj: Object) -> None:
    """Check again, and make the commit depend on the namespace, since another server may be deleting it."""
    _check_namespace(store, attributes, obj)
    if store.is_shared and attributes.call.namespace:
        attributes.conditions.append(store.fence(k.NAMESPACES, ("", attributes.call.namespace)))


def _terminating(attributes: Attributes, obj: Object) -> Forbidden:
    name = attributes.call.namespace
    why = f"unable to create new content in namespace {name} because it is being terminated"
    error = attributes.forbidden(obj, why)
    cause = {
        "reason": "NamespaceTerminating",
        "message": f"namespace {name} is being terminated",
        "field": "metadata.namespace",
    }
    return Forbidden(error.message, {**(error.details or {}), "causes": [cause]})
