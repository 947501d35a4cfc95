"""An object as a flat list of paths and values, in which the order of a list's items does not count."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator, Sequence

from hushkube.api.objects import Object
from hushkube.testing.explorer.relevance import is_field_compared
from hushkube.testing.explorer.scenario import Ignored

DELETING = "metadata.deletionTimestamp"
BEHIND = "behind the generation"
_ITEM_KEYS = ("type", "name", "key")
_ORDERED = ("command", "args")


def fields_of(resource: str, obj: Object, ignored: Sequence[Ignored]) -> Iterator[tuple[str, str]]:
    """Those that are compared. Each value is text: a string as it is, and anything else as JSON."""
    covering = [each for each in ignored if each.covers_object(resource, obj)]
    for path, value in _leaves(obj, ""):
        if not is_field_compared(resource, path) or any(each.covers_field(path) for each in covering):
            continue
        if path == DELETING:
            yield path, "set"
        elif path.endswith(".observedGeneration"):
            yield path, "current" if value == obj["metadata"].get("generation") else BEHIND
        elif is_secret(resource, path):
            yield path, base64.b64decode(str(value)).decode(errors="backslashreplace")
        else:
            yield path, value if isinstance(value, str) else json.dumps(value)


def is_secret(resource: str, path: str) -> bool:
    return resource == "secrets" and path.startswith("data.")


def _leaves(value: object, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _leaves(part, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and path.rpartition(".")[2] not in _ORDERED:
        for item in value:
            yield from _leaves(item, f"{path}[{_item_key(item)}]")
    elif value is not None:
        yield path, value


def _item_key(item: object) -> str:
    keys = (item.get(name) for name in _ITEM_KEYS) if isinstance(item, dict) else ()
    return next((key for key in keys if isinstance(key, str)), "")
