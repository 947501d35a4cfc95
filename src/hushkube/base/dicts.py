"""Plain dicts in half the memory, for when very many have the same keys.

CPython lets the attribute dicts of one class share one table of keys (PEP 412), and copies of them share it too.
"""

from collections.abc import Mapping
from typing import Any

MAX_LAYOUTS = 512
"""Dicts with yet other keys are copied as usual."""
MAX_LAYOUT_CHARACTERS = 500
_SETTLING_INSTANCES = 32
"""A class's first instances keep room for more attributes, each for one fewer than the last."""

_blanks: dict[tuple[str, ...], dict[str, Any]] = {}


def tight(value: Mapping[str, Any]) -> dict[str, Any]:
    """A copy, with its keys in the same order. For the fields of a struct, and not for keys that users choose."""
    keys = tuple(value)
    copy = (_blanks.get(keys) or _blank(keys)).copy()
    copy.update(value)
    return copy


def tight_where_unlike(value: Any, like: Any) -> Any:
    """An equal value, in which each dict is tight that has the keys of its counterpart in `like` but is another."""
    if value is like or type(value) is not type(like):
        return value
    if type(value) is list and len(value) == len(like):
        return [*map(tight_where_unlike, value, like)].copy()  # a copy has no spare room
    if type(value) is not dict or value.keys() != like.keys():
        return value
    made = tight(value)
    for key, part in value.items():
        if part is not like[key]:
            made[key] = tight_where_unlike(part, like[key])
    return made


def _blank(keys: tuple[str, ...]) -> dict[str, Any]:
    if not keys or len(_blanks) >= MAX_LAYOUTS or len(keys) + sum(map(len, keys)) > MAX_LAYOUT_CHARACTERS:
        return {}
    layout = type("Layout", (), {})
    for _ in range(_SETTLING_INSTANCES):
        blank: dict[str, Any] = vars(layout())
        for key in keys:
            blank[key] = None
    _blanks[keys] = blank
    return blank
