"""The parts of etcd's v3 API that we use, in protobuf. The numbers are those of the fields in etcd's rpc.proto."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from hushkube.api.codecs.wire import integer, nested, text

RANGE = "KV/Range"
PUT = "KV/Put"
DELETE = "KV/DeleteRange"
TRANSACTION = "KV/Txn"
COMPACT = "KV/Compact"
WATCH = "Watch/Watch"
AUTHENTICATE = "Auth/Authenticate"
_OPERATIONS = {RANGE: 1, PUT: 2, DELETE: 3}
_BY_REVISION = {"EQUAL": integer(2, 2), "LESS": integer(1, 2) + integer(2, 2)}
_BY_VALUE = integer(2, 3)


class Request(NamedTuple):
    """A call by itself, or an operation of a transaction."""

    method: str
    body: bytes


class Entry(NamedTuple):
    """etcd's KeyValue."""

    key: bytes = b""
    value: bytes = b""
    mod_revision: int = 0


class Reply(NamedTuple):
    """The answer to any call."""

    revision: int
    """etcd's newest."""
    entries: list[Entry]
    """What a `get` has found, or a `delete` removed. A transaction has one for each `get`, empty for an absent key."""
    succeeded: bool = False
    more: bool = False
    """Whether the limit has cut a `get` short."""
    total: int = 0
    """How many keys the range of a `get` has."""
    token: str = ""


class EtcdEvent(NamedTuple):
    """One change that a watch has seen."""

    entry: Entry
    is_deletion: bool


class Watched(NamedTuple):
    """etcd's WatchResponse."""

    events: list[EtcdEvent]
    is_cancelled: bool
    reason: str
    compact_revision: int


def end_of(prefix: bytes) -> bytes:
    return prefix[:-1] + bytes([prefix[-1] + 1])


def changed(key: bytes, result: Literal["EQUAL", "LESS"], revision: int, end: bytes = b"") -> bytes:
    """Compares the revision of a key, or of every key from there to `end`. That of an absent key is 0."""
    comparison = _BY_REVISION[result] + nested(3, key) + integer(6, revision)
    return nested(1, comparison + nested(64, end) if end else comparison)


def holds(key: bytes, value: bytes) -> bytes:
    return nested(1, _BY_VALUE + nested(3, key) + nested(7, value))


def get(key: bytes, end: bytes = b"", *, limit: int = 0, revision: int = 0, keys_only: bool = False) -> Request:
    return Request(RANGE, _range(key, end) + integer(3, limit) + integer(4, revision) + integer(8, keys_only))


def count(prefix: bytes, revision: int) -> Request:
    return Request(RANGE, _range(prefix, end_of(prefix)) + integer(4, revision) + integer(9, True))


def put(key: bytes, value: bytes = b"") -> Request:
    return Request(PUT, nested(1, key) + nested(2, value))


def delete(key: bytes, end: bytes = b"", *, returning: bool = False) -> Request:
    return Request(DELETE, _range(key, end) + integer(3, returning))


def transaction(compare: Iterable[bytes], then: Iterable[Request], otherwise: Iterable[Request] = ()) -> Request:
    parts = list(compare)
    for field, operations in ((2, then), (3, otherwise)):
        for method, body in operations:
            parts.append(nested(field, nested(_OPERATIONS[method], body)))
    return Request(TRANSACTION, b"".join(parts))


def compact(revision: int) -> Request:
    return Request(COMPACT, integer(1, revision))


def watch(key: bytes, end: bytes, start: int) -> Request:
    return Request(WATCH, nested(1, _range(key, end) + integer(3, start)))


def authenticate(user: str, password: bytes) -> Request:
    return Request(AUTHENTICATE, text(1, user) + nested(2, password))


def read_reply(method: str, data: bytes) -> Reply:
    """Raises ValueError."""
    listed: list[bytes] = []
    fields = _fields(data, 2 if method == RANGE else 3, listed)
    revision = _fields(fields.get(1, b"")).get(3, 0)
    if method == TRANSACTION:
        ranges = (_fields(each)[1] for each in listed if each[0] >> 3 == _OPERATIONS[RANGE])
        return Reply(revision, [_entry(_fields(each).get(2, b"")) for each in ranges], succeeded=2 in fields)
    if method == AUTHENTICATE:
        return Reply(revision, [], token=fields.get(2, b"").decode())
    return Reply(revision, [*map(_entry, listed)], more=3 in fields, total=fields.get(4, 0))


def read_watched(data: bytes) -> Watched:
    """Raises ValueError."""
    listed: list[bytes] = []
    fields = _fields(data, 11, listed)
    events = [EtcdEvent(_entry(event[2]), 1 in event) for event in map(_fields, listed)]
    return Watched(events, 4 in fields, fields.get(6, b"").decode(errors="replace"), fields.get(5, 0))


def _range(key: bytes, end: bytes) -> bytes:
    return nested(1, key) + nested(2, end) if end else nested(1, key)


def _entry(data: bytes) -> Entry:
    fields = _fields(data)
    return Entry(fields.get(1, b""), fields.get(5, b""), fields.get(3, 0))


def _fields(data: bytes, repeated: int = 0, listed: list[bytes] | None = None) -> dict[int, Any]:
    """Each field's number or bytes; one that is zero or false is absent. Those of one field go to `listed`."""
    fields: dict[int, Any] = {}
    position = 0
    end = len(data)
    try:
        while position < end:
            tag = data[position]  # all that etcd sends are below 16, and so take one byte
            number = byte = data[position + 1]
            position += 2
            shift = 7
            while byte > 0x7F:
                byte = data[position]
                number += (byte - 1) << shift  # which also takes away the top bit of the byte before
                position += 1
                shift += 7
            if tag & 0x87 == 0:
                fields[tag >> 3] = number
            elif tag & 0x87 != 2:
                raise ValueError("its answer has a field of an unknown form")
            elif tag >> 3 == repeated and listed is not None:
                listed.append(data[position : (position := position + number)])
            else:
                fields[tag >> 3] = data[position : (position := position + number)]
    except IndexError:
        position = -1
    if position != end:
        raise ValueError("its answer is cut short")
    return fields
