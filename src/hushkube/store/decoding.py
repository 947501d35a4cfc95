"""Decoding many objects in the order of their keys, in which the replicas of one owner are neighbours."""

from __future__ import annotations

from itertools import compress
from operator import ne
from typing import Any

import msgspec
from msgspec import Raw

from hushkube.api.objects import Object

WHOLE_UP_TO_BYTES = 150
"""A part that is new and no longer than this is decoded without looking for old parts in it."""

_Part = tuple[dict[Any, Raw], dict[Any, Any], dict[Any, Any]]
"""Of an object or list, by field or by place: the texts, the values, and a _Part for those that were taken apart."""
_NOTHING: _Part = ({}, {}, {})
_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_whole = msgspec.json.Decoder().decode


class SharingDecoder:
    """A part with the same text as in the object before is not decoded again, but is the same Python object."""

    def __init__(self) -> None:
        self._last = _NOTHING

    def decode(self, data: bytes) -> Object:
        """Raises ValueError."""
        self._last = _compared(_fields(data), self._last)
        return self._last[1]


def _compared(texts: dict[Any, Raw], earlier: _Part) -> _Part:
    old_texts, old_values, parts = earlier
    if [*texts] == [*old_texts]:  # the usual case, in which the interpreter sees only what differs
        values = old_values.copy()
        changed = [*compress(texts, map(ne, texts.values(), old_texts.values()))]
    else:
        values = {place: old_values.get(place) for place in texts}
        changed = [place for place, text in texts.items() if text != old_texts.get(place)]
        parts = {place: part for place, part in parts.items() if place in texts}
    for place in changed:
        text = texts[place]
        if len(text) <= WHOLE_UP_TO_BYTES or memoryview(text)[0] not in b"{[":
            values[place] = _whole(text)
        elif memoryview(text)[0] == ord("{"):
            parts[place] = part = _compared(_fields(text), parts.get(place, _NOTHING))
            values[place] = part[1]
        else:
            parts[place] = part = _compared(dict(enumerate(_items(text))), parts.get(place, _NOTHING))
            values[place] = [*part[1].values()]
    return texts, values, parts
