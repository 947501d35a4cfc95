"""JSON patch, RFC 6902. As upstream, it takes negative indexes and reads a missing key as null."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from hushkube.api.codecs.json import MAX_DEPTH, TOO_DEEP, check_size
from hushkube.api.objects import share
from hushkube.api.status import BadRequest, Invalid, TooLarge

MAX_OPERATIONS = 10_000
MAX_COPIED_BYTES = 3 << 20


class _Failed(Exception):
    """An operation cannot be applied to this document."""


def json_patch(document: object, operations: object) -> Any:
    if not isinstance(operations, list) or not all(isinstance(operation, dict) for operation in operations):
        raise BadRequest("a JSON patch must be a list of operations")
    if len(operations) > MAX_OPERATIONS:
        raise TooLarge(f"a JSON patch may have at most {MAX_OPERATIONS} operations, got {len(operations)}")
    editor = _Editor(document)
    for index, operation in enumerate(operations):
        try:
            editor.run(operation)
        except _Failed as failure:
            raise Invalid(f"operation {index} of the JSON patch failed: {failure}", {}) from None
    check_size(editor.result)
    return editor.result


def _pointer(operation: dict[str, Any], member: str) -> list[str]:
    """The steps from the editor's root, which is a list that holds the document."""
    text = operation.get(member)
    if not isinstance(text, str) or text[:1] not in ("", "/") or text.count("/") > MAX_DEPTH:
        raise _Failed(f'"{member}" must be a JSON pointer such as /spec/replicas')
    return ["0", *(step.replace("~1", "/").replace("~0", "~") for step in text.split("/")[1:])]


def _slot(holder: object, step: str, *, inserting: bool = False) -> Any:
    if isinstance(holder, dict):
        return step
    if not isinstance(holder, list):
        raise _Failed(f"the path is missing before {step[:100]!r}")
    size = len(holder) + inserting
    if inserting and step == "-":
        return size - 1
    if not re.fullmatch("-?[0-9]{1,9}", step) or not -size <= int(step) < size:
        raise _Failed(f"{step[:100]!r} is not an index of the list")
    return int(step) % size


def _read(holder: Any, step: str) -> Any:
    return holder.get(step) if isinstance(holder, dict) else holder[_slot(holder, step)]


class _Editor:
    """Copies each object or list the first time that something inside it changes."""

    def __init__(self, document: object) -> None:
        self._root = [document]
        self._copies: dict[int, object] = {}  # holds them, so that their ids stay theirs
        self._copied_bytes = 0

    @property
    def result(self) -> object:
        return self._root[0] if self._root else None

    def run(self, operation: dict[str, Any]) -> None:
        path = _pointer(operation, "path")
        value = operation.get("value")
        match operation.get("op"):
            case "add":
                self._add(path, value)
            case "remove":
                self._remove(path)
            case "replace":
                holder = self._holder(path)
                holder[_slot(holder, path[-1])] = value
            case "move":
                self._add(path, self._remove(_pointer(operation, "from")))
            case "copy":
                self._add(path, self._clone(self._get(_pointer(operation, "from"))))
            case "test":
                found = self._get(path)
                if share(value, found) is not found:
                    raise _Failed(f"testing value {operation['path'][:200]} failed")
            case _:
                raise _Failed('"op" must be add, remove, replace, move, copy or test')

    def _get(self, path: list[str]) -> object:
        value: object = self._root
        for step in path:
            value = _read(value, step)
        return value

    def _holder(self, path: list[str]) -> Any:
        holder: Any = self._root
        for step in path[:-1]:
            child = _read(holder, step)
            if isinstance(child, dict | list) and id(child) not in self._copies:
                child = child.copy()
                holder[_slot(holder, step)] = child
                self._copies[id(child)] = child
            holder = child
        return holder

    def _add(self, path: list[str], value: object) -> None:
        holder = self._holder(path)
        slot = _slot(holder, path[-1], inserting=True)
        if isinstance(holder, list):
            holder.insert(slot, value)
        else:
            holder[slot] = value

    def _remove(self, path: list[str]) -> object:
        holder = self._holder(path)
        if isinstance(holder, dict) and path[-1] not in holder:
            raise _Failed(f"there is no key {path[-1][:100]!r}")
        slot = _slot(holder, path[-1])
        return holder.pop(slot)

    def _clone(self, value: object) -> object:
        try:
            encoded = msgspec.json.encode(value)
            self._copied_bytes += len(encoded)
            if self._copied_bytes > MAX_COPIED_BYTES:
                raise _Failed(f"a patch may copy at most {MAX_COPIED_BYTES} bytes")
            return msgspec.json.decode(encoded)
        except RecursionError:
            raise _Failed(TOO_DEEP) from None
