"""Whether a webhook or a policy asks to see a request."""

from collections.abc import Sequence
from typing import Any

from hushkube.api.kinds import NAMESPACES, Kind
from hushkube.api.objects import Object
from hushkube.api.values.selectors import from_label_selector
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store


def covers(hook: Object, kind: Kind[Any], subresource: str, operation: str | None) -> bool:
    """Whether one of the hook's rules names the resource and, if one is given, the operation."""
    return any(rule_covers(rule, kind, subresource, operation) for rule in hook.get("rules", ()))


def rule_covers(rule: Object, kind: Kind[Any], subresource: str, operation: str | None) -> bool:
    return (
        (operation is None or _has(rule, "operations", operation))
        and _has(rule, "apiGroups", kind.group)
        and _has(rule, "apiVersions", kind.version)
        and rule.get("scope", "*") in ("*", "Namespaced" if kind.namespaced else "Cluster")
        and any(_names(pattern, kind.plural, subresource) for pattern in rule.get("resources", ()))
    )


def _has(rule: Object, field: str, value: str) -> bool:
    return value in rule.get(field, ()) or "*" in rule.get(field, ())


def _names(pattern: str, plural: str, subresource: str) -> bool:
    first, _, second = pattern.partition("/")
    return first in ("*", plural) and second in ("*", subresource)


def selects(store: Store, hook: Object, attributes: Attributes, obj: Object | None) -> bool:
    call = attributes.call
    subjects = [subject for subject in (obj, attributes.old) if subject is not None]
    if call.kind == NAMESPACES or call.namespace:
        namespace = store[NAMESPACES].get("", call.namespace) if call.namespace else subjects[0]
        if not _matches(hook.get("namespaceSelector"), [namespace or {}]):
            return False
    return _matches(hook.get("objectSelector"), subjects)


def _matches(selector: Object | None, subjects: Sequence[Object]) -> bool:
    if not selector:
        return True
    parsed = from_label_selector(selector)
    return any(parsed.matches(subject.get("metadata", {}).get("labels", {})) for subject in subjects)
