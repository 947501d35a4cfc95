"""The verbs on one object. A subresource that is a view, or a kind that is computed, has verbs of its own."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Protocol

from hushkube.api.objects import Object
from hushkube.api.strategy import PatchType
from hushkube.registry.call import Call, Written
from hushkube.registry.reads import Reads
from hushkube.registry.writes import Writes


class Verbs(Protocol):
    """What GET, PUT and PATCH do at the URL of one object or of its subresource."""

    def get(self, call: Call, not_before: int = 0) -> Awaitable[Object]: ...

    def update(self, call: Call, body: object) -> Awaitable[Written]: ...

    def patch(self, call: Call, patch: object, how: PatchType) -> Awaitable[Written]: ...

    def apply(self, call: Call, config: object, *, force: bool) -> Awaitable[Written]: ...


class StoredVerbs:
    """The usual verbs, which read and write the stored object."""

    def __init__(self, reads: Reads, writes: Writes) -> None:
        self._reads = reads
        self.update = writes.update
        self.patch = writes.patch
        self.apply = writes.apply

    def get(self, call: Call, not_before: int = 0) -> Awaitable[Object]:
        return self._reads.get(call.kind, *call.key, not_before)
