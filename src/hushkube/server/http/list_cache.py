"""The encoded pieces of recent long lists. Clients that list the same objects get the same bytes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hushkube.api.objects import Object
from hushkube.base.clock import Clock, Timer

MAX_BYTES = 32 << 20
"""Past this, further pieces are not kept."""
KEPT_SECONDS = 20


class ListCache:
    """Keeps encoded groups of objects for a few seconds, by the identity of those objects."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # An entry holds its objects, so their ids cannot be reused while it lives.
        self._kept: dict[object, tuple[bytes, Sequence[Object]]] = {}
        self._size = 0
        self._timer: Timer | None = None

    def encoded(self, objects: Sequence[Object], encode: Callable[[Sequence[Object]], bytes]) -> bytes:
        key = tuple(map(id, objects))
        if key in self._kept:
            return self._kept[key][0]
        piece = encode(objects)
        if self._size + len(piece) <= MAX_BYTES:
            self._kept[key] = (piece, objects)
            self._size += len(piece)
            self._timer = self._timer or self._clock.call_later(KEPT_SECONDS, self._forget)
        return piece

    def _forget(self) -> None:
        self._kept.clear()
        self._size = 0
        self._timer = None
