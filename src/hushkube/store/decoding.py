"""Decoding many objects in the order of their keys, in which the replicas of one owner are neighbours."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw

from hushkube.api.objects import EMPTY, Object

WHOLE_UP_TO_BYTES = 150
"""A part that is new and no longer than this is decoded without looking for old parts in it."""

_Part = tuple[Raw, Any, Any]
"""Its text, its value, and its own parts by field or by place."""
_NOTHING: _Part = (Raw(b""), None, EMPTY)
_fields, _items = msgspec.json.Decoder(dict[str, Raw]).decode, msgspec.json.Decoder(list[Raw]).decode


class SharingDecoder:
    """A part with the same text as in the object before is not decoded again, but is the same Python object."""

    def __init__(self) -> None:
        self._last = _NOTHING

    def decode(self, data: bytes) -> Object:
        """Raises ValueError."""
        self._last = _mapping(Raw(data), self._last[2])
        decoded: Object = self._last[1]
        return decoded


def _part(text: Raw, earlier: Any) -> _Part:
    if len(text) > WHOLE_UP_TO_BYTES:
        match memoryview(text)[:1].tobytes():
            case b"{":
                return _mapping(text, earlier)
            case b"[":
                parts, values = _compared(enumerate(_items(text)), earlier)
                return text, list(values.values()), parts
    return text, msgspec.json.decode(text), EMPTY


def _mapping(text: Raw, earlier: Any) -> _Part:
    parts, values = _compared(_fields(text).items(), earlier)
    return text, values, parts


def _compared(texts: Iterable[tuple[Any, Raw]], earlier: Any) -> tuple[dict[Any, _Part], dict[Any, Any]]:
    parts, values = {}, {}
    for place, text in texts:
        part = earlier.get(place, _NOTHING)
        if part[0] != text:
            part = _part(text, part[2])
        parts[place], values[place] = part, part[1]
    return parts, values
