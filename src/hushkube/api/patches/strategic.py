"""Strategic merge patch: a merge patch in which lists merge by the key that their schema names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import msgspec

from hushkube.api.objects import EMPTY, Object
from hushkube.api.schema.shapes import Shape
from hushkube.api.status import BadRequest, Invalid

MAX_REPEATS = 8
"""Of one merge key in one list of a patch. Each repeat walks the stored item again."""

_CONTAINERS = (dict, list)
_ORDER = "$setElementOrder/"
_DELETE_FROM = "$deleteFromPrimitiveList/"


def strategic_patch(old: Object, patch: Object, shape: Shape) -> dict[str, Any]:
    try:
        text = msgspec.json.encode(patch)
    except ValueError as error:
        raise BadRequest(f"the patch cannot be written as JSON: {error}") from None
    return _patched(old, patch, shape) if b'"$' in text or b"null" in text else _plainly_patched(old, patch, shape)


def _plainly_patched(old: Object, patch: Object, shape: Shape) -> dict[str, Any]:
    """For a patch with no directive and no null, whose new parts can be taken as they are."""
    merged = {**old, **patch}
    for name in patch.keys() & old.keys():
        stored = old[name]
        change = patch[name]
        if isinstance(stored, dict) and isinstance(change, dict):
            merged[name] = _plainly_patched(stored, change, shape.child(name))
        elif isinstance(stored, list):
            merged[name] = _value(stored, change, shape.child(name))
    return merged


def _patched(old: Object, patch: Object, shape: Shape) -> dict[str, Any]:
    if "$patch" in patch:
        return _directed(patch, shape)
    merged = _retained(old, patch) if "$retainKeys" in patch else dict(old)
    directives = []
    for name, change in patch.items():
        if name.startswith((_ORDER, _DELETE_FROM, "$retainKeys")):
            directives.append(name)
        elif type(change) is str:
            merged[name] = change
        elif change is None or (name not in old and _directive(change) == "delete"):
            merged.pop(name, None)
        else:
            merged[name] = _value(merged.get(name), change, shape.child(name))
    for name in sorted(directives):
        field = name.partition("/")[2]
        values = _as_list(patch[name], name)
        items = merged.get(field)
        if isinstance(items, list):
            key = shape.child(field).merge_key or ""
            ordering = name.startswith(_ORDER)
            merged[field] = _ordered(items, values, old.get(field), key) if ordering else _without(items, values, "")
    return merged


def _directive(value: object) -> object:
    return value.get("$patch") if isinstance(value, dict) else None


def _as_list(value: object, directive: str) -> list[Any]:
    if not isinstance(value, list):
        raise BadRequest(f"invalid patch: {directive[:100]} must be a list")
    return value


def _directed(patch: Object, shape: Shape) -> dict[str, Any]:
    if patch["$patch"] == "delete":
        return {}
    if patch["$patch"] != "replace":
        raise BadRequest("invalid patch: $patch must be replace or delete")
    return _patched(EMPTY, {name: part for name, part in patch.items() if name != "$patch"}, shape)


def _retained(old: Object, patch: Object) -> dict[str, Any]:
    kept = {_identity(name, "") for name in _as_list(patch["$retainKeys"], "$retainKeys")}
    if any(name not in kept and change is not None and not name.startswith("$") for name, change in patch.items()):
        raise Invalid("invalid patch: it sets a field that is not in its $retainKeys")
    return {name: part for name, part in old.items() if name in kept}


def _value(old: object, change: object, shape: Shape) -> object:
    if isinstance(change, dict):
        return _patched(old if isinstance(old, dict) else EMPTY, change, shape)
    if not isinstance(change, list):
        return change
    changes = [item for item in change if _directive(item) is None]
    directed = [item for item in change if _directive(item) is not None] if len(changes) < len(change) else []
    if shape.merge_key is None or not isinstance(old, list) or "replace" in map(_directive, directed):
        return changes if shape.type != "list" else [_value(None, item, shape.item) for item in changes]
    if any(_directive(item) != "delete" for item in directed):
        raise BadRequest("invalid patch: $patch must be replace or delete")
    kept = _without(old, directed, shape.merge_key) if directed else old
    return _ordered(_merged_items(kept, changes, shape), changes, kept, shape.merge_key)


def _identity(item: object, key: str) -> Hashable:
    value = item.get(key) if key and isinstance(item, dict) else item
    return repr(value) if isinstance(value, _CONTAINERS) else value


def _positions(items: Iterable[object], key: str) -> dict[Hashable, int]:
    positions: dict[Hashable, int] = {}
    for index, item in enumerate(items):
        positions.setdefault(_identity(item, key), index)
    return positions


def _without(items: Sequence[object], unwanted: Sequence[object], key: str) -> list[object]:
    gone = _positions(unwanted, key)
    return [item for item in items if _identity(item, key) not in gone]


def _merged_items(old: Sequence[object], changes: Sequence[object], shape: Shape) -> list[object]:
    key = shape.merge_key or ""
    if (
        key
        and len(changes) > MAX_REPEATS
        and max(Counter(_identity(change, key) for change in changes).values(), default=0) > MAX_REPEATS
    ):
        raise BadRequest(f"invalid patch: more than {MAX_REPEATS} items of a list have the same {key}")
    items = list(old)
    positions = _positions(old, key)
    for change in changes:
        if key and not (isinstance(change, dict) and key in change):
            raise BadRequest(f"invalid patch: an item of a list does not contain its merge key, {key}")
        index = positions.setdefault(_identity(change, key), len(items))
        if index == len(items):
            items.append(None)
        items[index] = _value(items[index], change, shape.item)
    return items


def _ordered(items: Sequence[object], order: Sequence[object], stored: object, key: str) -> list[object]:
    """The items that `order` names follow it. Any other stays ahead of the named items that it was stored ahead of."""
    wanted = _positions(order, key)
    was = _positions(stored if isinstance(stored, list) else (), key)
    identified = [(_identity(item, key), item) for item in items]
    others = [pair for pair in reversed(identified) if pair[0] not in wanted]
    named = [pair for pair in identified if pair[0] in wanted]
    result = []
    for identity, item in sorted(named, key=lambda pair: wanted[pair[0]]):
        position = was.get(identity, -1)
        while others and was.get(others[-1][0], position) < position:
            result.append(others.pop()[1])
        result.append(item)
    return result + [item for _, item in reversed(others)]
