"""A whole import: everything is read and checked first, and then stored while the controllers wait."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, NAMESPACES, NODES
from hushkube.api.objects import Object, key_of
from hushkube.registry.twin.entries import Entry
from hushkube.registry.twin.linking import Linker
from hushkube.registry.twin.reading import Reader
from hushkube.store.log import Stale

if TYPE_CHECKING:
    from hushkube.registry.registry import Registry

OBJECTS_PER_TURN = 32
BATCH = 256
_ORDER = {NAMESPACES: -2, CUSTOM_RESOURCE_DEFINITIONS: -1, NODES: 1}
"""A node comes alive when it is stored, and must then find its pods."""


async def load_twin(registry: Registry, lines: AsyncIterable[bytes], *, skips_invalid: bool) -> Object:
    """Returns the counts by kind, and the notes. If it raises BadRequest, nothing has been written."""
    reader = Reader(registry, skips_invalid=skips_invalid)
    number = 0
    async for line in lines:
        number += 1
        reader.add(number, line)
        if not number % OBJECTS_PER_TURN:
            await asyncio.sleep(0)
    await _in_turns(reader.finish())
    await _in_turns(Linker(registry, reader).link())
    entries = sorted(reader.entries, key=lambda entry: _ORDER.get(entry.kind, 0))
    storing = asyncio.ensure_future(_store_all(registry, entries))
    try:
        await asyncio.shield(storing)
    finally:
        await storing  # a client that leaves must not leave half a twin behind
    return {"stored": dict(Counter(entry.kind.name for entry in entries)), "notes": reader.notes.as_json()}


async def _in_turns(steps: Iterable[None]) -> None:
    for count, _ in enumerate(steps):
        if not count % OBJECTS_PER_TURN:
            await asyncio.sleep(0)


async def _store_all(registry: Registry, entries: list[Entry]) -> None:
    async def store(entry: Entry) -> None:
        with suppress(Stale):  # somebody has made one of that name meanwhile, which stays
            await registry.store.commit(entry.kind, key_of(entry.obj), None, entry.obj)

    async with registry.controllers.paused():
        for first in range(0, len(entries), BATCH):
            await asyncio.gather(*map(store, entries[first : first + BATCH]))
