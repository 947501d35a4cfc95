"""What a server learns from etcd before it starts: the cluster's keys, and its own number."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping

import msgspec

from hushkube.store.etcd import messages as m
from hushkube.store.etcd.gateway import Gateway
from hushkube.store.etcd.layout import Layout, encode_keys


async def shared_keys(gateway: Gateway, propose: Callable[[], Mapping[str, bytes]]) -> dict[str, bytes]:
    """The key files of the first server that proposed any."""
    key = Layout(gateway.settings.name).keys
    found = (await gateway.call("range", {"key": key})).kvs
    data = found[0].value if found else await _put_if_absent(gateway, key, encode_keys(propose()))
    return msgspec.json.decode(data, type=dict[str, bytes])


async def server_number(gateway: Gateway, token: bytes) -> int:
    """Servers are numbered from 1 as they first come. The same token gets the same number again."""
    prefix = Layout(gateway.settings.name).servers
    taken = {entry.key: entry.value for entry in (await gateway.call("range", m.within(prefix))).kvs}
    numbers = itertools.count(1)
    while True:
        number = next(numbers)
        key = b"%b%d" % (prefix, number)
        if (taken.get(key) or await _put_if_absent(gateway, key, token)) == token:
            return number


async def _put_if_absent(gateway: Gateway, key: bytes, value: bytes) -> bytes:
    """Write a key unless it exists, and return what it holds."""
    reply = await gateway.call("txn", m.transaction([m.changed(key, "EQUAL", 0)], [m.put(key, value)], [m.get(key)]))
    return value if reply.succeeded else reply.found()[0].value
