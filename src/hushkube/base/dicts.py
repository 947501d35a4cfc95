"""Plain dicts in half the memory, for when very many have the same keys.

CPython lets the attribute dicts of one class share one table of keys (PEP 412), and copies of them share it too.
"""

from collections.abc import Mapping
from typing import Any

MAX_LAYOUTS = 512
"""Dicts with yet other keys are copied as usual."""
_SETTLING_INSTANCES = 32
"""A class's first instances keep room for more attributes, each for one fewer than the last."""

_blanks: dict[tuple[str, ...], dict[str, Any]] = {}


def tight(value: Mapping[str, Any]) -> dict[str, Any]:
    """A copy, with its keys in the same order. For the fields of a struct, and not for keys that users choose."""
    keys = tuple(value)
    copy = (_blanks.get(keys) or _blank(keys)).copy()
    copy.update(value)
    return copy


def _blank(keys: tuple[str, ...]) -> dict[str, Any]:
    if len(_blanks) >= MAX_LAYOUTS:
        return {}
    layout = type("Layout", (), {})
    for _ in range(_SETTLING_INSTANCES):
        blank: dict[str, Any] = vars(layout())
        for key in keys:
            blank[key] = None
    _blanks[keys] = blank
    return blank
