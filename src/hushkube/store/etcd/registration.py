"""What a server learns from etcd before it starts: the cluster's keys, and its own number."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping

import msgspec

from hushkube.store.etcd import messages as m
from hushkube.store.etcd.client import EtcdClient
from hushkube.store.etcd.layout import Layout, encode_keys


async def shared_keys(client: EtcdClient, propose: Callable[[], Mapping[str, bytes]]) -> dict[str, bytes]:
    """The key files of the first server that proposed any."""
    key = Layout(client.settings.name).keys
    found = (await client.call(m.get(key))).entries
    data = found[0].value if found else await _put_if_absent(client, key, encode_keys(propose()))
    return msgspec.json.decode(data, type=dict[str, bytes])


async def server_number(client: EtcdClient, token: bytes) -> int:
    """Servers are numbered from 1 as they first come. The same token gets the same number again."""
    prefix = Layout(client.settings.name).servers
    taken = {entry.key: entry.value for entry in (await client.call(m.get(prefix, m.end_of(prefix)))).entries}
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
