"""A policy's messages can show its parameters, so whoever chooses them must be allowed to read them."""

from hushkube.api.kinds import VALIDATING_ADMISSION_POLICIES
from hushkube.api.objects import EMPTY, Object, dig
from hushkube.api.status import Invalid, forbidden
from hushkube.auth.identity import Access
from hushkube.registry.admission.steps import PluginContext
from hushkube.registry.call import Attributes


def check_policy(context: PluginContext, attributes: Attributes, policy: Object) -> None:
    wanted = dig(policy, "spec", "paramKind")
    if wanted is None or wanted == dig(attributes.old or EMPTY, "spec", "paramKind"):
        return
    access = Access("get", *_resource_of(context, wanted), namespace="*", name="*")
    kind = f"(kind={wanted.get('kind')}, apiVersion={wanted.get('apiVersion')})"
    why = f'must have "get" permission on all objects of the referenced paramKind {kind}'
    _require(context, attributes, access, "spec.paramKind", why)


def check_binding(context: PluginContext, attributes: Attributes, binding: Object) -> None:
    spec = binding["spec"]
    old = dig(attributes.old or EMPTY, "spec") or EMPTY
    if "paramRef" not in spec or all(spec[field] == old.get(field) for field in ("paramRef", "policyName")):
        return
    policy = context.store[VALIDATING_ADMISSION_POLICIES].get("", spec["policyName"]) or EMPTY
    name = spec["paramRef"].get("name", "")
    verb = "get" if name else "list"
    resource = _resource_of(context, dig(policy, "spec", "paramKind"))
    access = Access(verb, *resource, namespace=spec["paramRef"].get("namespace", ""), name=name)
    why = f'does not have "{verb}" permission on the object referenced by paramRef'
    _require(context, attributes, access, "spec.paramRef", why)


def _resource_of(context: PluginContext, param_kind: Object | None) -> tuple[str, str]:
    """Its group and resource. What is not known yet could be anything."""
    if param_kind is None:
        return "*", "*"
    version = param_kind.get("apiVersion", "")
    kind = context.catalog.named(version, param_kind.get("kind", ""))
    return version.rpartition("/")[0], kind.plural if kind else "*"


def _require(context: PluginContext, attributes: Attributes, access: Access, field: str, why: str) -> None:
    call = attributes.call
    if not context.authorizer.allows(call.user, access):
        raise Invalid.of(call.kind, call.name, [forbidden(field, f"user {call.user.name} {why}")])
