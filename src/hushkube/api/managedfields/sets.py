"""Sets of field paths, kept in the very form of `fieldsV1`, so that nothing is parsed or encoded on a write.

A tree maps steps to trees. An empty tree is a member of the set, and so is one that has the step ".".
None is the empty set. Trees are immutable, and equal ones are mostly one object, so replicas share theirs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Final

import msgspec

from hushkube.api.schema.shapes import Shape
from hushkube.base.memo import memos

Tree = Mapping[str, "Tree"]

LEAF: Final[Tree] = {}
_ITSELF: Final[Tree] = {".": LEAF}

_MAX_KNOWN = 4096
_MAX_KNOWN_WIDTH = 40
_known: dict[tuple[object, ...], Tree] = {}
memos.add_static(_known.clear)


def tree(children: Tree) -> Tree | None:
    if not children:
        return None
    key = (*children, *map(id, children.values()))
    known = _known.get(key)
    if known is not None:
        return known
    if len(children) == 1 and "." in children:
        return LEAF
    if len(children) > _MAX_KNOWN_WIDTH:
        return children
    if len(_known) >= _MAX_KNOWN:
        _known.clear()
    _known[key] = children
    return children


def is_member(node: Tree) -> bool:
    return not node or "." in node


def union(one: Tree | None, other: Tree | None) -> Tree | None:
    if one is None or other is None or one is other:
        return other if one is None else one
    added = {}
    mine = one or _ITSELF
    for step, theirs in (other or _ITSELF).items():
        own = mine.get(step)
        if own is theirs or (own is not None and not own and not theirs):  # the same tree, or two leaves
            continue
        both = union(own, theirs)
        if both is not own:
            added[step] = both or LEAF
    return tree({**mine, **added}) if added else one


def difference(one: Tree | None, other: Tree | None) -> Tree | None:
    if one is None or other is None:
        return one
    if one is other or not (one or other):
        return None
    mine = one or _ITSELF
    theirs = other or _ITSELF
    rest: dict[str, Tree | None] = {}
    for step, part in theirs.items():
        if step in mine:
            left = difference(mine[step], part)
            if left is not mine[step]:
                rest[step] = left
    if not rest:
        return one
    return tree({step: kept for step, own in mine.items() if (kept := rest.get(step, own)) is not None})


def intersection(one: Tree | None, other: Tree | None) -> Tree | None:
    return difference(one, difference(one, other))


def paths(node: Tree | None, prefix: str = "") -> Iterator[str]:
    """Each member, spelled like `.spec.containers[name="app"].image`."""
    if node is None:
        return
    if is_member(node):
        yield prefix
    for step in sorted(node.keys() - {"."}):
        yield from paths(node[step], prefix + _spelled(step))


def _spelled(step: str) -> str:
    kind = step[0]
    text = step[2:]
    if kind == "k":
        return "[" + ",".join(f"{name}={_json(value)}" for name, value in msgspec.json.decode(text).items()) + "]"
    return {"f": f".{text}", "v": f"[={text}]", "i": f"[{text}]"}[kind]


def _json(value: object) -> str:
    return msgspec.json.encode(value, order="sorted").decode()


def item_step(shape: Shape, item: object) -> str:
    """The step to one item of a list that is not atomic."""
    if not shape.keys or not isinstance(item, dict):
        return "v:" + _json(item)
    values = tuple(map(item.get, shape.keys))
    try:
        return _key_step(shape, values)
    except TypeError:  # a key of the wrong type, which validation will refuse
        return "v:" + _json(values)


@memos.add
@lru_cache(maxsize=512)
def _key_step(shape: Shape, values: tuple[object, ...]) -> str:
    fields = shape.item.fields
    given = zip(shape.keys, values, strict=True)
    key = {name: fields[name].default if value is None and name in fields else value for name, value in given}
    return "k:" + _json({name: value for name, value in key.items() if value is not None})


def parse(fields: object) -> Tree | None:
    """A tree that a client wrote, in canonical form. Raises ValueError."""
    if not isinstance(fields, dict):
        raise ValueError("fieldsV1 must hold only objects")
    if not fields:
        return LEAF
    return tree({_parsed_step(step): LEAF if step == "." else parse(part) or LEAF for step, part in fields.items()})


def _parsed_step(step: str) -> str:
    if step == "." or step.startswith(("f:", "i:")):
        return step
    if not step.startswith(("k:{", "v:")) or step.count("{") + step.count("[") > 100:
        raise ValueError(f"{step[:100]!r} is not a step of fieldsV1")
    return step[:2] + _json(msgspec.json.decode(step[2:]))
