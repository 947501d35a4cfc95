"""Walks over objects by their shape: which fields a value has, what changed, and how a config merges in."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Final

from hushkube.api.managedfields.sets import LEAF, Tree, is_member, item_step, tree, union
from hushkube.api.objects import Object
from hushkube.api.schema.shapes import Shape
from hushkube.api.status import BadRequest
from hushkube.base.memo import by_identity

ABSENT: Final = object()
_SCALARS: Final = frozenset((str, int, float, bool))

Changes = tuple[Tree | None, Tree | None]
"""The fields that were added or modified, and those that were removed."""


def _divides(shape: Shape, value: object) -> bool:
    """Whether the parts of a value have owners of their own."""
    return not shape.atomic and type(value) is (list if shape.type == "list" else dict)


def _parts(shape: Shape, value: Any) -> Iterator[tuple[str, Shape, Any]]:
    if type(value) is list:
        return ((item_step(shape, item), shape.item, item) for item in value)
    return ((f"f:{name}", shape.child(name), part) for name, part in value.items())


def _by_step(shape: Shape, items: Sequence[object]) -> dict[str, object]:
    """Items with the same key, which the API allows in some lists, are one value that has no parts."""
    found = {item_step(shape, item): item for item in items}
    if len(found) == len(items):
        return found
    groups: dict[str, list[object]] = {}
    for item in items:
        groups.setdefault(item_step(shape, item), []).append(item)
    return {step: tuple(group) if len(group) > 1 else group[0] for step, group in groups.items()}


def _inside(shape: Shape, value: Any) -> dict[str, Tree]:
    if type(value) is list:
        inner = shape.item
        if len(value) == 1:
            return {item_step(shape, value[0]): _everything(inner, value[0])}
        return {step: _everything(inner, item) for step, item in _by_step(shape, value).items()}
    return {
        f"f:{name}": LEAF if type(part) in _SCALARS else _everything(shape.child(name), part)
        for name, part in value.items()
    }


def _everything(shape: Shape, value: Any) -> Tree:
    """A value and all that it holds."""
    if shape.atomic or not _divides(shape, value):
        return LEAF
    if shape.type != "struct":
        return _collection(shape, value, True) or LEAF
    if shape.is_flat:
        return _flat(*value)
    return tree({".": LEAF, **_inside(shape, value)}) or LEAF


@lru_cache(maxsize=256)
def _flat(*names: str) -> Tree:
    return tree({".": LEAF, **{f"f:{name}": LEAF for name in names}}) or LEAF


@by_identity
def _collection(shape: Shape, value: object, itself: bool) -> Tree | None:
    return tree({".": LEAF, **_inside(shape, value)} if itself else _inside(shape, value))


def changes(shape: Shape, new: Any, old: Any) -> Changes:
    """Either value may be ABSENT, but not both."""
    if old is ABSENT:
        return _everything(shape, new), None
    if new is ABSENT:
        return None, _everything(shape, old)
    has_parts = _divides(shape, new)
    had_parts = _divides(shape, old)
    if has_parts and had_parts:
        return _changed_items(shape, new, old) if type(new) is list else changed_fields(shape, new, old)
    if new == old and type(new) is type(old):
        return None, None
    added = _collection(shape, new, False) if has_parts else None
    removed = _collection(shape, old, False) if had_parts else None
    fills_null = (added and old is None) or (removed and new is None)
    return added if fills_null else union(LEAF, added), removed


remembered_changes = by_identity(changes)


def changed_fields(
    shape: Shape, new: Object, old: Object, changes_in: Callable[[Shape, Any, Any], Changes] = changes
) -> Changes:
    written: dict[str, Tree] = {}
    removed: dict[str, Tree] = {}
    for name, part in new.items():
        before = old.get(name, ABSENT)
        if part is before:
            continue
        if type(part) in _SCALARS and (before is ABSENT or type(before) is type(part)):  # the common case
            if part != before:
                written[f"f:{name}"] = LEAF
        elif before is ABSENT:
            written[f"f:{name}"] = _everything(shape.child(name), part)
        else:
            _note(f"f:{name}", changes_in(shape.child(name), part, before), written, removed)
    for name in old.keys() - new.keys():
        removed[f"f:{name}"] = _everything(shape.child(name), old[name])
    return tree(written) if written else None, tree(removed) if removed else None


@by_identity
def _changed_items(shape: Shape, new: Sequence[object], old: Sequence[object]) -> Changes:
    if len(new) == len(old):  # items that stay in their place need no key
        moved = [index for index, item in enumerate(new) if item is not old[index]]
        new = [new[index] for index in moved]
        old = [old[index] for index in moved]
    items = _by_step(shape, new)
    before = _by_step(shape, old)
    written: dict[str, Tree] = {}
    removed: dict[str, Tree] = {}
    for step in items | before:
        _note(step, changes(shape.item, items.get(step, ABSENT), before.get(step, ABSENT)), written, removed)
    return tree(written), tree(removed)


def _note(step: str, found: Changes, written: dict[str, Tree], removed: dict[str, Tree]) -> None:
    if found[0] is not None:
        written[step] = found[0]
    if found[1] is not None:
        removed[step] = found[1]


def applied(shape: Shape, config: object) -> Tree | None:
    """The fields that a config claims. A struct's field that only leads to others is not one of them."""
    if not _divides(shape, config) or config == {}:
        return LEAF
    claimed = {}
    for step, inner, part in _parts(shape, config):
        found = applied(inner, part)
        if not (step.startswith("f:") and step[2:] in shape.fields):
            found = union(LEAF, found)
        if step in claimed:
            raise BadRequest(f"the applied config has duplicate entries for the key {step[2:200]}")
        if found is not None:
            claimed[step] = found
    return tree(claimed)


def merge(shape: Shape, live: Any, config: Any) -> Any:
    if not _divides(shape, live):
        return config
    if not _divides(shape, config):
        return live if config is None and live else config
    if type(live) is list:
        return _merged_list(shape, live, config)
    return {**live, **{name: merge(shape.child(name), live.get(name), part) for name, part in config.items()}}


def _merged_list(shape: Shape, live: Sequence[object], config: Sequence[object]) -> list[object]:
    """The config decides the order of its items. Others' items stay near their neighbours."""
    wanted = {item_step(shape, item): item for item in config}
    waiting = [(item_step(shape, item), item) for item in reversed(live)]
    stored = dict(waiting)
    shared = [step for step in reversed(wanted) if step in stored]
    merged = []
    for step, item in wanted.items():
        while waiting and not (shared and waiting[-1][0] == shared[-1]):
            other_step, other = waiting.pop()
            if other_step not in wanted:
                merged.append(other)
        merged.append(merge(shape.item, stored.get(step), item))
        if step in stored:
            shared.pop()
            del waiting[-1:]
    return merged + [item for step, item in reversed(waiting) if step not in wanted]


def prune(shape: Shape, value: Any, released: Tree, owned: Tree) -> Any:
    """Remove what a manager had applied before, unless someone owns it now."""
    if not released or not _divides(shape, value):
        return value
    kept = []
    for step, inner, part in _parts(shape, value):
        if step in released:
            is_field = step.startswith("f:") and step[2:] in shape.fields
            held = step in owned and (is_field or is_member(owned[step]))
            if not held and (is_field or is_member(released[step])):
                continue
            part = prune(inner, part, released[step], owned.get(step, LEAF))
        kept.append((step, part))
    return [part for _, part in kept] if type(value) is list else {step[2:]: part for step, part in kept}


def strip(shape: Shape, value: Any, fields: Tree) -> Any:
    """Remove the named values that have no parts. An item keeps its key for as long as it holds anything else."""
    kept = []
    for step, inner, part in _parts(shape, value):
        if step not in fields:
            kept.append((step, part))
        elif _divides(inner, part):
            rest = strip(inner, part, fields[step])
            keys = {name: part[name] for name in shape.keys if name in part} if type(value) is list else {}
            if rest or not step.startswith("k:") or not is_member(fields[step]):
                kept.append((step, {**rest, **keys} if keys else rest))
    return [part for _, part in kept] if type(value) is list else {step[2:]: part for step, part in kept}
