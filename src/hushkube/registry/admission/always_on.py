"""Rules that run in admission here, but are no plugins on upstream. They cannot be switched off."""

from functools import partial

from hushkube.api import kinds as k
from hushkube.api.conditions import conditions_of
from hushkube.api.generated.types import CertificateSigningRequest
from hushkube.api.objects import (
    EMPTY,
    Object,
    annotations_of,
    find_condition,
    is_deleting,
    timestamp,
    with_fields,
    with_spec,
)
from hushkube.api.semantics.pod_templates import TEMPLATE_PATHS
from hushkube.api.semantics.simulation import is_declared, is_hollow
from hushkube.api.wellknown import DECLARED_NODE_ANNOTATION
from hushkube.registry.admission import admin_access, escalation, join_tokens, policy_rights, real_pods
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes

_SYSTEM_PRIORITY_CLASSES = ("system-cluster-critical", "system-node-critical")
_ROLES = [k.ROLES, k.CLUSTER_ROLES]
_ROLE_BINDINGS = [k.ROLE_BINDINGS, k.CLUSTER_ROLE_BINDINGS]
_POLICIES = [k.VALIDATING_ADMISSION_POLICIES]
_POLICY_BINDINGS = [k.VALIDATING_ADMISSION_POLICY_BINDINGS]


def steps(context: PluginContext) -> Steps:
    authorizer = context.authorizer
    check_admin_access = partial(admin_access.check_admin_access, context.store)
    rules = [
        Step(Phase.MUTATE, partial(_check_definition, context), kinds=None),
        Step(Phase.MUTATE, _keep_system_priority_classes, [k.PRIORITY_CLASSES], ["DELETE"]),
        Step(Phase.MUTATE, partial(real_pods.steer, context.store), [k.PODS]),
        Step(Phase.MUTATE, _name_requester, [k.CERTIFICATE_SIGNING_REQUESTS]),
        Step(
            Phase.MUTATE,
            partial(_stamp_conditions, context),
            [k.CERTIFICATE_SIGNING_REQUESTS],
            ["UPDATE"],
            ["approval", "status"],
        ),
        Step(Phase.VALIDATE, partial(join_tokens.check_request, context.store), [k.CERTIFICATE_SIGNING_REQUESTS]),
        Step(Phase.VALIDATE, partial(escalation.check_role, authorizer), _ROLES, ["CREATE", "UPDATE"]),
        Step(Phase.VALIDATE, partial(escalation.check_binding, authorizer), _ROLE_BINDINGS, ["CREATE", "UPDATE"]),
        Step(Phase.VALIDATE, partial(policy_rights.check_policy, context), _POLICIES, ["CREATE", "UPDATE"]),
        Step(Phase.VALIDATE, partial(policy_rights.check_binding, context), _POLICY_BINDINGS, ["CREATE", "UPDATE"]),
        Step(Phase.VALIDATE, partial(_warn_if_no_traffic, context), [k.NETWORK_POLICIES]),
        Step(Phase.VALIDATE, partial(_warn_if_not_run, context), [k.NODES]),
        Step(Phase.VALIDATE, check_admin_access, [k.RESOURCE_CLAIMS, k.RESOURCE_CLAIM_TEMPLATES]),
        Step(Phase.VALIDATE, check_admin_access, [k.RESOURCE_CLAIMS], ["UPDATE"], ["status"]),
        Step(Phase.RESERVE, partial(_hold_definition, context), kinds=None),
    ]
    if not context.settings.allow_privileged:
        from hushkube.registry.admission.privileged import refuse_privileged

        parts = ["", "ephemeralcontainers"]
        rules.append(Step(Phase.VALIDATE, refuse_privileged, TEMPLATE_PATHS.keys(), ["CREATE", "UPDATE"], parts))
    return rules


def _check_definition(context: PluginContext, attributes: Attributes, obj: Object) -> None:
    """A deletion that is still being committed counts, or this object could land after the last sweep."""
    kind = attributes.call.kind
    if context.catalog.definition(kind) is not None and kind not in k.OWN:
        definition = context.store.expected(k.CUSTOM_RESOURCE_DEFINITIONS, ("", kind.resource))
        if definition is None or is_deleting(definition):
            raise attributes.forbidden(obj, "create not allowed while custom resource definition is terminating")


def _hold_definition(context: PluginContext, attributes: Attributes, obj: Object) -> None:
    """Check again, and make the commit depend on the definition, since another server may be deleting it."""
    _check_definition(context, attributes, obj)
    kind = attributes.call.kind
    if context.store.is_shared and context.catalog.definition(kind) is not None and kind not in k.OWN:
        attributes.conditions.append(context.store.fence(k.CUSTOM_RESOURCE_DEFINITIONS, ("", kind.resource)))


def _warn_if_no_traffic(context: PluginContext, attributes: Attributes, policy: Object) -> None:
    """A real node that cannot enforce a policy says so itself, with an event."""
    if all(is_hollow(node) for node in context.store[k.NODES].within()):
        attributes.call.warn("NetworkPolicy is stored but has no effect: no node of this cluster runs real pods")


def _warn_if_not_run(context: PluginContext, attributes: Attributes, node: Object) -> None:
    """For a Node that was meant to come alive, and would stay Unknown without a word."""
    if annotations_of(node).get(DECLARED_NODE_ANNOTATION, "false") not in ("true", "false"):
        attributes.call.warn(f'this Node is not simulated: {DECLARED_NODE_ANNOTATION} must be "true"')
    elif is_declared(node, kwok=True) and not is_declared(node, kwok=context.settings.runs_kwok_nodes):
        attributes.call.warn("hushkube simulates a Node with kwok's annotation only if it is started with --kwok-nodes")


def _keep_system_priority_classes(attributes: Attributes, _: None) -> None:
    if attributes.call.name in _SYSTEM_PRIORITY_CLASSES:
        raise attributes.forbidden(None, "this priorityclass may not be deleted")


def _stamp_conditions(context: PluginContext, attributes: Attributes, request: Object) -> Object:
    """The conditions of a certificate request get the times that their writer has left out."""
    now = timestamp(context.env.clock.now())
    stamped = []
    for given in conditions_of(request):
        earlier = find_condition(attributes.old or EMPTY, given.get("type", "")) or EMPTY
        since = earlier.get("lastTransitionTime") if earlier.get("status") == given.get("status") else None
        times = {"lastUpdateTime": now, "lastTransitionTime": since or now}
        stamped.append(with_fields(given, **{name: given.get(name) or time for name, time in times.items()}))
    return with_fields(request, status={**request["status"], "conditions": stamped}) if stamped else request


def _name_requester(attributes: Attributes, request: CertificateSigningRequest) -> CertificateSigningRequest:
    """An approver trusts these fields, so they come from the credentials and never from the body."""
    user = attributes.call.user.info()
    named = {field: user.get(field) for field in ("username", "uid", "groups", "extra")}
    return with_spec(request, **named)
