"""Nobody grants, through RBAC, a right that they do not hold."""

from collections.abc import Sequence
from itertools import islice

from hushkube.api.generated.types import ClusterRole, ClusterRoleBinding, Role, RoleBinding
from hushkube.api.kinds import CLUSTER_ROLES, ROLES
from hushkube.api.objects import Object
from hushkube.api.status import NotFound
from hushkube.auth.authorizer import Authorizer
from hushkube.auth.identity import Access
from hushkube.auth.rbac import accesses_of, allows
from hushkube.registry.call import Attributes

MAX_ACCESSES = 20_000
"""A role that spells out more single rights than this needs `escalate` or `bind`, since checking each is slow."""

_EVERYTHING = ({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}, {"verbs": ["*"], "nonResourceURLs": ["*"]})


def check_role(authorizer: Authorizer, attributes: Attributes, role: Role | ClusterRole) -> None:
    call = attributes.call
    may_escalate = authorizer.allows(call.user, Access.to("escalate", call.kind, *call.key))
    if may_escalate or _only_ownership_changed(attributes.old, role):
        return
    # An aggregated role can come to hold any rule.
    aggregated = "aggregationRule" in role or "aggregationRule" in (attributes.old or {})
    _require_held(authorizer, attributes, role, _EVERYTHING if aggregated else role.get("rules") or ())


def check_binding(authorizer: Authorizer, attributes: Attributes, binding: RoleBinding | ClusterRoleBinding) -> None:
    call = attributes.call
    reference = binding["roleRef"]
    kind = ROLES if reference["kind"] == ROLES.name else CLUSTER_ROLES
    may_bind = authorizer.allows(call.user, Access.to("bind", kind, call.namespace, reference["name"]))
    if may_bind or _only_ownership_changed(attributes.old, binding):
        return
    rules = authorizer.rbac.rules_of_binding(binding)
    if rules is None:
        raise NotFound.of(kind, reference["name"])
    _require_held(authorizer, attributes, binding, rules)


def _only_ownership_changed(old: Object | None, new: Object) -> bool:
    def rest(obj: Object) -> object:
        skipped = ("ownerReferences", "finalizers", "managedFields")
        return {**obj, "metadata": {name: value for name, value in obj["metadata"].items() if name not in skipped}}

    return old is not None and rest(old) == rest(new)


def _require_held(authorizer: Authorizer, attributes: Attributes, obj: Object, rules: Sequence[Object]) -> None:
    user = attributes.call.user
    held = authorizer.rbac.rules_of_user(user, attributes.call.namespace)
    granted = list(islice((access for rule in rules for access in accesses_of(rule)), MAX_ACCESSES + 1))
    if len(granted) > MAX_ACCESSES:
        raise attributes.forbidden(
            obj, f"granting more than {MAX_ACCESSES} single permissions needs `escalate` or `bind`"
        )
    lacking = list(islice((access for access in granted if not any(allows(rule, access) for rule in held)), 10))
    if lacking:
        listed = "; ".join(f"{a.verb} {a.path or '.'.join(filter(None, (a.full_resource, a.group)))}" for a in lacking)
        raise attributes.forbidden(
            obj, f'user "{user.name}" is attempting to grant RBAC permissions not currently held: {listed}'
        )
