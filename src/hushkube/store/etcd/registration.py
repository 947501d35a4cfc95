"""What a server learns from etcd before it starts: the cluster's keys, and its own number."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial

import msgspec

from hushkube.store.etcd import messages as m
from hushkube.store.etcd.client import EtcdClient
from hushkube.store.etcd.layout import Layout, encode_keys
from hushkube.store.log import Full
from hushkube.store.room import now_or_with_room

SPARE_NUMBERS = range(100_000, 1_000_000)


async def shared_keys(client: EtcdClient, propose: Callable[[], Mapping[str, bytes]]) -> dict[str, bytes]:
    """The key files of the first server that proposed any."""
    key = Layout(client.settings.name).keys
    found = (await client.call(m.get(key))).entries
    data = found[0].value if found else await _put_if_absent(client, key, encode_keys(propose()))
    return msgspec.json.decode(data, type=dict[str, bytes])


@asynccontextmanager
async def numbered(client: EtcdClient, token: bytes) -> AsyncIterator[int]:
    """A new server cannot take its turn on a full etcd. It picks a large number by its token, and stores it later."""
    try:
        number = await server_number(client, token)
    except Full:
        number = SPARE_NUMBERS[zlib.crc32(token) % len(SPARE_NUMBERS)]
    else:
        yield number
        return
    key = b"%b%d" % (Layout(client.settings.name).servers, number)
    async with now_or_with_room(partial(_put_if_absent, client, key, token), client.clock):
        yield number


async def server_number(client: EtcdClient, token: bytes) -> int:
    """Servers are numbered from 1 as they first come. The same token gets the same number again."""
    prefix = Layout(client.settings.name).servers
    taken = {entry.key: entry.value for entry in (await client.call(m.get(prefix, m.end_of(prefix)))).entries}
    own = [int(key.removeprefix(prefix)) for key, holder in taken.items() if holder == token]
    if own:
        return max(own)  # etcd may have stored the write that it refused, before a spare number was picked
    numbers = itertools.count(1)
    while True:
        number = next(numbers)
        key = b"%b%d" % (prefix, number)
        if (taken.get(key) or await _put_if_absent(client, key, token)) == token:
            return number


async def _put_if_absent(client: EtcdClient, key: bytes, value: bytes) -> bytes:
    """Write a key unless it exists, and return what it holds."""
    reply = await client.call(m.transaction([m.changed(key, "EQUAL", 0)], [m.put(key, value)], [m.get(key)]))
    return value if reply.succeeded else reply.entries[0].value
