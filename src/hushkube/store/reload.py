"""Making up for changes that the log has forgotten, by comparing the cache with a snapshot."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from hushkube.api.objects import Object, key_of, revision_of
from hushkube.store.collection import Collection
from hushkube.store.log import Change, Snapshot

ENTRIES_PER_TURN = 500


async def differences(collections: Mapping[str, Collection[Object]], snapshot: Snapshot) -> list[Change]:
    """Deletions, and then the rest by age. An object that was replaced by another of its name is deleted first."""
    gone = {
        "/".join((resource, *key_of(obj))): obj
        for resource, collection in collections.items()
        for obj in collection.within()
    }
    written = []
    for count, change in enumerate(snapshot.entries):
        assert change.value is not None
        old = gone.get(change.key)
        if old is None or revision_of(old) != change.revision:
            written.append(change)
        if old is not None and old["metadata"].get("uid") == change.value["metadata"].get("uid"):
            del gone[change.key]
        if count % ENTRIES_PER_TURN == 0:
            await asyncio.sleep(0)
    return [*(Change(snapshot.revision, key, None) for key in gone), *sorted(written, key=lambda c: c.revision)]
