"""Restoring a cluster into etcd."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator, Mapping

from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.store.etcd import messages as m
from hushkube.store.etcd.client import BULK_SECONDS, open_client
from hushkube.store.etcd.layout import Layout, encode_keys, fatal_on_error
from hushkube.store.etcd.settings import EtcdSettings

# Both are below what etcd takes by default: 128 operations, and 1.5 MiB.
BATCH_ENTRIES = 100
BATCH_BYTES = 1 << 20

_Entry = tuple[str, bytes]


async def restore_into_etcd(
    settings: EtcdSettings, entries: Iterable[_Entry], after: int, keys: Mapping[str, bytes]
) -> None:
    """Make a cluster from log keys and their JSON, with every revision above `after`. It exists once it is whole."""
    layout = Layout(settings.name)
    token = secrets.token_hex(16).encode()
    async with open_client(settings, Clock()) as client:

        async def write(condition: bytes, operations: list[m.Request], otherwise: str) -> None:
            with fatal_on_error(settings):
                if not (await client.call(m.transaction([condition], operations), BULK_SECONDS)).succeeded:
                    raise FatalError(f"{settings} {otherwise}")

        with fatal_on_error(settings):
            await client.call(m.get(layout.cluster_record))  # a short call finds a member that answers
        begin = [m.delete(layout.objects, m.end_of(layout.objects)), m.put(layout.restore, token)]
        occupied = "already holds a cluster: restore into an empty etcd, or under another name"
        await write(m.changed(layout.cluster_record, "EQUAL", 0), begin, occupied)
        ours = m.holds(layout.restore, token)
        taken = "has been taken over by another restore"
        for batch in _batches(entries):
            await write(ours, [m.put(layout.objects + key.encode(), data) for key, data in batch], taken)
        await write(ours, [m.put(layout.keys, encode_keys(keys)), *layout.creation(after)], taken)


def _batches(entries: Iterable[_Entry]) -> Iterator[list[_Entry]]:
    batch: list[_Entry] = []
    size = 0
    for entry in entries:
        if batch and (len(batch) == BATCH_ENTRIES or size + len(entry[1]) > BATCH_BYTES):
            yield batch
            batch = []
            size = 0
        batch.append(entry)
        size += len(entry[1])
    if batch:
        yield batch
