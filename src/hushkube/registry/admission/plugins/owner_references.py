"""OwnerReferencesPermissionEnforcement: nobody gets, through the garbage collector, a right that they lack."""

from functools import partial

from hushkube.api.kinds import PODS
from hushkube.api.objects import Object, dig
from hushkube.auth.identity import Access
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes

_FINALIZE_ANYTHING = Access("update", "*", "*", "finalizers", name="*")
_NO_REASON = ": , <nil>"
"""Upstream ends a refusal with the authorizer's reason and its error, and people search for the whole text."""


def steps(context: PluginContext) -> Steps:
    return [Step(Phase.VALIDATE, partial(_check, context), None, ["CREATE", "UPDATE"], subresources=None)]


def _check(context: PluginContext, attributes: Attributes, obj: Object) -> None:
    call = attributes.call
    references = dig(obj, "metadata", "ownerReferences") or []
    before = dig(attributes.old or {}, "metadata", "ownerReferences") or []
    if references == before or (call.kind, call.subresource) == (PODS, "status"):
        return
    deleting = Access.to("delete", call.kind, call.namespace, call.name, call.subresource)
    if attributes.operation == "UPDATE" and not context.authorizer.allows(call.user, deleting):
        raise attributes.forbidden(obj, f"cannot set an ownerRef on a resource you can't delete{_NO_REASON}")
    if context.authorizer.allows(call.user, _FINALIZE_ANYTHING):
        return
    blocked = {reference["uid"] for reference in before if reference.get("blockOwnerDeletion")}
    for reference in references:
        if reference.get("blockOwnerDeletion") and reference["uid"] not in blocked:
            _check_blocking(context, attributes, obj, reference)


def _check_blocking(context: PluginContext, attributes: Attributes, obj: Object, reference: Object) -> None:
    call = attributes.call
    version = reference["apiVersion"]
    name = reference["kind"]
    kind = context.catalog.named(version, name)
    if kind is None:
        raise attributes.forbidden(
            obj,
            f"cannot set blockOwnerDeletion in this case because cannot find RESTMapping for APIVersion {version} "
            f'Kind {name}: no matches for kind "{name}" in version "{version}"',
        )
    finalizing = Access.to("update", kind, call.namespace if kind.namespaced else "", reference["name"], "finalizers")
    if not context.authorizer.allows(call.user, finalizing):
        why = "cannot set blockOwnerDeletion if an ownerReference refers to a resource you can't set finalizers on"
        raise attributes.forbidden(obj, why + _NO_REASON)
