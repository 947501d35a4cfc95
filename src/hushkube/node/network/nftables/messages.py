"""The requests that change one table, and the batches in which the kernel takes them."""

from __future__ import annotations

import socket
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hushkube.node.linux.netlink_frames import CREATE, DUMP, answers, check_silence, field, fields_of, message, text
from hushkube.node.network.nftables.expressions import word

NETFILTER = 12
"""The protocol of the netlink socket."""
IPV4 = 2
BRIDGE = 7

PREROUTING = 0
INPUT = 1
FORWARD = 2
OUTPUT = 3
POSTROUTING = 4

BATCH_BYTES = 128 << 10
"""A batch must fit the socket's buffer of 208 KiB, which an ordinary user cannot enlarge by much."""

_NFTABLES = 10
_BEGIN_BATCH = 16
_END_BATCH = 17
_NEW_TABLE = 0
_GET_TABLE = 1
_DELETE_TABLE = 2
_NEW_CHAIN = 3
_DELETE_CHAIN = 5
_NEW_RULE = 6
_DELETE_RULES = 8
_NEW_SET = 9
_DELETE_SET = 11
_NEW_ELEMENTS = 12
_DELETE_ELEMENTS = 14
_APPEND = 0x800
_MAP = 0x8
_FILLED_BY_RULES = 0x10 | 0x20
_NUMBERS = 4
"""The kernel ignores the types of a set, but the program `nft` cannot list one that has none."""
_HEAD = struct.Struct("!BxH")


class Hook(NamedTuple):
    """A place on a packet's way at which a chain runs. One of the kind `nat` sees only a connection's first packet."""

    kind: str
    place: int
    priority: int


class SetType(NamedTuple):
    """The sizes of a set's keys and, if it is a map, of its values, in registers."""

    key: int
    value: int = 0
    is_filled_by_rules: bool = False


class TableMessages:
    """Makes the requests about one table."""

    def __init__(self, name: str, family: int = IPV4) -> None:
        self._head = _HEAD.pack(family, 0) + text(1, name)

    def new_table(self) -> bytes:
        return self._request(_NEW_TABLE, CREATE)

    def delete_table(self) -> bytes:
        return self._request(_DELETE_TABLE, 0)

    def new_chain(self, name: str, hook: Hook | None = None) -> bytes:
        hooked = field(4, word(1, hook.place), word(2, hook.priority)) + text(7, hook.kind) if hook else b""
        return self._request(_NEW_CHAIN, CREATE, text(3, name), hooked)

    def empty_chain(self, name: str) -> bytes:
        return self._request(_DELETE_RULES, 0, text(2, name))

    def delete_chain(self, name: str) -> bytes:
        return self.empty_chain(name) + self._request(_DELETE_CHAIN, 0, text(3, name))

    def new_rule(self, chain: str, steps: bytes) -> bytes:
        return self._request(_NEW_RULE, CREATE | _APPEND, text(2, chain), field(4, steps))

    def new_set(self, name: str, kind: SetType) -> bytes:
        flags = (_MAP if kind.value else 0) | (_FILLED_BY_RULES if kind.is_filled_by_rules else 0)
        keys = word(4, _NUMBERS) + word(5, 4 * kind.key)
        values = word(6, _NUMBERS) + word(7, 4 * kind.value) if kind.value else b""
        return self._request(_NEW_SET, CREATE, text(2, name), word(3, flags), keys, word(10, 1), values)

    def delete_set(self, name: str) -> bytes:
        return self._request(_DELETE_SET, 0, text(2, name))

    def new_elements(self, name: str, pairs: Sequence[tuple[bytes, bytes]]) -> bytes:
        elements = (field(1, field(1, field(1, key)), value and field(2, field(1, value))) for key, value in pairs)
        return self._request(_NEW_ELEMENTS, CREATE, text(2, name), field(3, *elements))

    def delete_elements(self, name: str, pairs: Sequence[tuple[bytes, bytes]]) -> bytes:
        elements = (field(1, field(1, field(1, key))) for key, _ in pairs)
        return self._request(_DELETE_ELEMENTS, 0, text(2, name), field(3, *elements))

    def _request(self, kind: int, flags: int, *fields: bytes) -> bytes:
        return message(_NFTABLES << 8 | kind, self._head + b"".join(fields), flags)


def table_names(netfilter: socket.socket, family: int) -> list[str]:
    netfilter.send(message(_NFTABLES << 8 | _GET_TABLE, _HEAD.pack(family, 0), DUMP))
    tables = answers(netfilter, "list nftables tables")
    return [fields_of(table[_HEAD.size :])[1].rstrip(b"\0").decode(errors="replace") for table in tables]


def commit(netfilter: socket.socket, steps: Iterable[bytes]) -> None:
    """Packets see all of a batch or nothing of it, and no step is split between two. Raises OSError."""
    edge = _HEAD.pack(0, _NFTABLES)
    for batch in _batches(steps):
        netfilter.send(b"".join([message(_BEGIN_BATCH, edge), *batch, message(_END_BATCH, edge)]))
        check_silence(netfilter, "change nftables rules")


def _batches(steps: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for step in steps:
        if batch and size + len(step) > BATCH_BYTES:
            yield batch
            batch = []
            size = 0
        batch.append(step)
        size += len(step)
    if batch:
        yield batch
