"""The objects that a binding gives its policy as `params`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, key_of, labels_of
from hushkube.api.values.selectors import from_label_selector
from hushkube.store.cache import Store
from hushkube.store.collection import Scope


class Misconfigured(Exception):
    """A binding cannot be applied to this request. The policy's `failurePolicy` says what follows."""


def find_params(store: Store, kind: Kind[Any], reference: Object, request_namespace: str) -> Sequence[Object]:
    """As they are stored. The policy is run once for each."""
    namespace = reference.get("namespace", "")
    if kind.namespaced:
        namespace = namespace or request_namespace
        if not namespace:
            raise Misconfigured(
                "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources"
            )
    elif namespace:
        raise Misconfigured("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
    if reference.get("name"):
        found = list(store[kind].within(Scope(namespace, reference["name"])))
    elif "selector" in reference:
        selector = from_label_selector(reference["selector"])
        found = sorted(
            (obj for obj in store[kind].within(Scope(namespace)) if selector.matches(labels_of(obj))), key=key_of
        )
    else:
        raise Misconfigured("one of name or selector must be provided")
    if not found and reference.get("parameterNotFoundAction") == "Deny":
        raise Misconfigured("no params found for policy binding with `Deny` parameterNotFoundAction")
    return found
