"""Whether a webhook asks to see a request."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from hushkube.api.kinds import NAMESPACES, Kind
from hushkube.api.objects import Object
from hushkube.api.values.selectors import from_label_selector
from hushkube.base.memo import memos
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store


def covers(hook: Object, kind: Kind[Any], subresource: str, operation: str | None) -> bool:
    """Whether one of the hook's rules names the resource and, if one is given, the operation."""
    return any(
        (operation is None or _has(rule, "operations", operation))
        and _has(rule, "apiGroups", kind.group)
        and _has(rule, "apiVersions", kind.version)
        and rule.get("scope", "*") in ("*", "Namespaced" if kind.namespaced else "Cluster")
        and any(_names(pattern, kind.plural, subresource) for pattern in rule.get("resources", ()))
        for rule in hook.get("rules", ())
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


def meets_conditions(hook: Object, request: Object) -> bool:
    """One false condition outweighs any that fail. Otherwise a failure raises ValueError."""
    variables = {"object": request["object"], "oldObject": request["oldObject"], "request": request}
    failure = None
    for condition in hook.get("matchConditions", ()):
        try:
            if not _compiled(condition["expression"])(variables):
                return False
        except ValueError as error:
            failure = ValueError(f"its match condition {condition['name']!r} failed: {error}")
    if failure is not None:
        raise failure
    return True


@memos.add
@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Callable[[Mapping[str, object]], bool]:
    from hushkube.api.cel import compile_condition

    return compile_condition(expression)
