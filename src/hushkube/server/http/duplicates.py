"""Finding the fields that a body gives twice. The last value is the one that counts."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

import msgspec

from hushkube.api.codecs.json import MAX_VALUES
from hushkube.api.status import BadRequest

MAX_PATH = 1024
"""A longer path is cut, or each of the fields under a huge key would cost a copy of it."""

_JSON_OBJECT = re.compile(rb'\s*\{\s*["}]')
_PROTOBUF_MAGIC = b"k8s\0"


def duplicate_fields(data: bytes, decoded: object, unknown: Callable[[], Collection[str]] = tuple) -> list[str]:
    """A message for each. If there are any, those for the `unknown` fields are among them, in the body's order."""
    if data.startswith(_PROTOBUF_MAGIC) or not isinstance(decoded, dict):
        return []
    if _JSON_OBJECT.match(data):
        with suppress(ValueError, TypeError, OverflowError):  # YAML in flow style
            return _in_json(data, decoded, unknown)
    return _in_yaml(data)


def _in_json(data: bytes, decoded: object, unknown: Callable[[], Collection[str]]) -> list[str]:
    kept = msgspec.json.encode(decoded)
    # Only a field that was dropped leaves the text with more quotes than its value needs.
    if data.count(b'"') <= kept.count(b'"'):
        return []
    if sum(data.count(mark) - kept.count(mark) for mark in b",[{") > MAX_VALUES:
        raise BadRequest(f"the repeated fields of a body may not hold more than {MAX_VALUES} values")
    return [*dict.fromkeys(_faults(json.loads(data, object_pairs_hook=tuple), "", set(unknown())))]


def _faults(value: object, path: str, unknown: Collection[str]) -> Iterator[str]:
    path = path[:MAX_PATH]
    if isinstance(value, tuple):
        seen = set()
        for name, part in value:
            inner = f"{path}.{name}" if path else name
            if inner in unknown:
                yield f'unknown field "{inner}"'
                continue
            if name in seen:
                yield f'duplicate field "{inner}"'
            seen.add(name)
            yield from _faults(part, inner, unknown)
    elif isinstance(value, list):
        for index, part in enumerate(value):
            yield from _faults(part, f"{path}[{index}]", unknown)


def _in_yaml(data: bytes) -> list[str]:
    from hushkube.api.codecs.yaml_reader import YamlError, read_yaml

    faults: list[str] = []

    def note(key: str, line: int) -> None:
        faults.append(f'line {line}: key "{key}" already set in map')  # clients match on these words

    with suppress(YamlError):
        next(read_yaml(data, on_repeat=note), None)
    return faults
