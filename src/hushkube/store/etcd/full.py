"""Deleting from an etcd that is out of space.

It refuses every put, so a deletion cannot move the key `head`. It removes the key `head-is-newest` instead, which
tells all servers to look for deletions after the head. The next ordinary commit puts that key back.
"""

from __future__ import annotations

import asyncio
import logging

from hushkube.store.etcd import messages as m
from hushkube.store.etcd.client import EtcdClient
from hushkube.store.etcd.layout import Layout
from hushkube.store.log import Compacted

log = logging.getLogger(__name__)


async def delete_unconditionally(client: EtcdClient, layout: Layout, key: bytes, expected: int) -> int:
    """etcd's revision of the deletion, or 0 if the key no longer had the expected one. Raises NoAnswer.

    While its file is over the quota, etcd refuses even a transaction that only deletes. But then nobody can change
    the key either. If etcd was freed just now and somebody has, their value is put back, even if the caller leaves.
    """
    deleting = asyncio.create_task(_delete_or_put_back(client, layout, key, expected))
    try:
        return await asyncio.shield(deleting)
    except asyncio.CancelledError:
        await asyncio.wait([deleting])
        raise


async def _delete_or_put_back(client: EtcdClient, layout: Layout, key: bytes, expected: int) -> int:
    reply = await client.try_once(m.delete(key, returning=True))
    if not reply.entries:
        return 0
    [removed] = reply.entries
    if removed.mod_revision == expected:
        return reply.revision
    log.warning(
        "a deletion has removed an object that was changed just as etcd was freed: putting it back. "
        "Until etcd is compacted, `etcdctl get --rev=%d %s` shows it",
        reply.revision - 1,
        key.decode(),
    )
    await client.call(m.transaction([m.changed(key, "EQUAL", 0)], [m.put(key, removed.value), m.put(layout.head)]))
    return 0


async def newest_deletion(client: EtcdClient, layout: Layout, after: int, now: int) -> int:
    """The revision of the last deletion between two others, or 0. Nothing may have been created meanwhile.

    etcd shows no trace of a deleted key, so this bisects on the number of objects. If some of the revisions have
    been compacted, a deletion may be hidden among them, and the result is at least the first that is left.
    """

    async def objects_at(revision: int) -> int | None:
        try:
            return (await client.call(m.count(layout.objects, revision))).total
        except Compacted:
            return None

    left = await objects_at(now)
    if left is None:
        return now
    if await objects_at(after) == left:
        return 0
    while now - after > 1:
        middle = (after + now) // 2
        if await objects_at(middle) == left:
            now = middle
        else:
            after = middle
    return now
