"""Remembering results by the identity of immutable arguments. Replicas share their parts, and so share the work."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

CAPACITY = 128
"""Per function. When it is reached, everything is forgotten."""

F = TypeVar("F", bound=Callable[..., Any])


def by_identity(function: F) -> F:
    # An entry holds its arguments, so their ids cannot be reused while it lives.
    entries: dict[tuple[int, ...], tuple[object, object]] = {}

    @wraps(function)
    def remembering(*arguments: object) -> object:
        key = tuple(map(id, arguments))
        entry = entries.get(key)
        if entry is None:
            if len(entries) >= CAPACITY:
                entries.clear()
            entry = entries[key] = (function(*arguments), arguments)
        return entry[0]

    return cast(F, remembering)
