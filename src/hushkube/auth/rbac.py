"""Role-based access control, read straight from the cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from hushkube.api.kinds import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES
from hushkube.api.objects import Object, key_of
from hushkube.auth.identity import Access, User, account_name
from hushkube.store.cache import Store

_Subject = tuple[str, str, str]  # the binding's namespace; "User" or "Group"; the name


class Rbac:
    """Keeps the bindings by subject, so that a decision looks only at the user's own."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._bindings: dict[_Subject, dict[str, Object]] = {}
        for kind in (CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS):
            store[kind].mirror(self._index)

    def grant(self, user: User, access: Access) -> Object | None:
        """A binding that allows the access."""
        for binding in self._bindings_of(user, "" if access.path else access.namespace):
            if any(allows(rule, access) for rule in self.rules_of_binding(binding) or ()):
                return binding
        return None

    def rules_of_user(self, user: User, namespace: str) -> list[Object]:
        return [rule for binding in self._bindings_of(user, namespace) for rule in self.rules_of_binding(binding) or ()]

    def rules_of_binding(self, binding: Object) -> Sequence[Object] | None:
        """None if its role does not exist."""
        reference = binding["roleRef"]
        role: Object | None
        if reference["kind"] == ROLES.name:
            role = self._store[ROLES].get(key_of(binding)[0], reference["name"])
        else:
            role = self._store[CLUSTER_ROLES].get("", reference["name"])
        return None if role is None else role.get("rules") or ()

    def _bindings_of(self, user: User, namespace: str) -> Iterator[Object]:
        for scope in ("", namespace) if namespace else ("",):
            for subject_key in ((scope, "User", user.name), *((scope, "Group", group) for group in user.groups)):
                if subject_key in self._bindings:
                    yield from self._bindings[subject_key].values()

    def _index(self, old: Object | None, new: Object | None) -> None:
        if old is not None:
            for subject_key in _subjects(old):
                del self._bindings[subject_key][old["metadata"]["name"]]
                if not self._bindings[subject_key]:
                    del self._bindings[subject_key]
        if new is not None:
            for subject_key in _subjects(new):
                self._bindings.setdefault(subject_key, {})[new["metadata"]["name"]] = new


def _subjects(binding: Object) -> set[_Subject]:
    namespace = key_of(binding)[0]
    return {
        (namespace, "User", account_name(subject.get("namespace") or namespace, subject["name"]))
        if subject["kind"] == "ServiceAccount"
        else (namespace, subject["kind"], subject["name"])
        for subject in binding.get("subjects") or ()
    }


def allows(rule: Object, access: Access) -> bool:
    if not _has(rule, "verbs", access.verb):
        return False
    if access.path:
        urls = rule.get("nonResourceURLs") or ()
        return any(
            url == access.path or (url.endswith("*") and access.path.startswith(url.rstrip("*"))) for url in urls
        )
    any_parent = bool(access.subresource) and f"*/{access.subresource}" in (rule.get("resources") or ())
    return (
        _has(rule, "apiGroups", access.group)
        and (any_parent or _has(rule, "resources", access.full_resource))
        and (not rule.get("resourceNames") or access.name in rule["resourceNames"])
    )


def _has(rule: Object, field: str, value: str) -> bool:
    values = rule.get(field) or ()
    return value in values or "*" in values


def accesses_of(rule: Object) -> Iterator[Access]:
    """A rule taken apart into single accesses, in which `*` stands for itself."""
    verbs = rule.get("verbs") or ()
    names = rule.get("resourceNames") or ("",)
    for verb, group, full, name in product(verbs, rule.get("apiGroups") or (), rule.get("resources") or (), names):
        resource, _, subresource = full.partition("/")
        yield Access(verb, group, resource, subresource, name=name)
    for verb, path in product(verbs, rule.get("nonResourceURLs") or ()):
        yield Access(verb, path=path)
