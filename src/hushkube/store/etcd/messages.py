"""The parts of etcd's v3 API that we use, in their JSON form: bytes are base64, and numbers come as strings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

Request = dict[str, object]


class Header(Struct):
    """etcd's ResponseHeader."""

    revision: int = 0


class Entry(Struct):
    """etcd's KeyValue."""

    key: bytes = b""
    value: bytes = b""
    mod_revision: int = 0


class Range(Struct):
    """etcd's RangeResponse. `more` says that the limit cut it short."""

    kvs: list[Entry] = []
    more: bool = False


class _Response(Struct):
    response_range: Range = field(default_factory=Range)


class Reply(Range):
    """The answer to any call."""

    header: Header = field(default_factory=Header)
    succeeded: bool = False
    responses: list[_Response] = []

    def found(self) -> list[Entry]:
        """What each `get` of a transaction found. An absent key has revision 0."""
        return [next(iter(response.response_range.kvs), Entry()) for response in self.responses]


class EtcdEvent(Struct):
    """One PUT or DELETE that a watch has seen."""

    kv: Entry
    type: str = "PUT"


class Watched(Struct):
    """etcd's WatchResponse."""

    events: list[EtcdEvent] = []
    canceled: bool = False
    compact_revision: int = 0


class WatchLine(Struct):
    """One line of a watch's stream."""

    result: Watched | None = None
    """None if the line tells of an error."""


class Failure(Struct):
    """The body of a call that etcd refuses."""

    code: int = 0
    message: str = ""


def within(prefix: bytes) -> Request:
    return {"key": prefix, "range_end": end_of(prefix)}


def end_of(prefix: bytes) -> bytes:
    return prefix[:-1] + bytes([prefix[-1] + 1])


def changed(key: bytes, result: Literal["EQUAL", "LESS"], revision: int, end: bytes = b"") -> Request:
    """Compares the revision of a key, or of every key from there to `end`. That of an absent key is 0."""
    comparison: Request = {"key": key, "target": "MOD", "result": result, "mod_revision": revision}
    return {**comparison, "range_end": end} if end else comparison


def holds(key: bytes, value: bytes) -> Request:
    return {"key": key, "target": "VALUE", "result": "EQUAL", "value": value}


def get(key: bytes, *, keys_only: bool = False) -> Request:
    return {"request_range": {"key": key, "keys_only": keys_only}}


def put(key: bytes, value: bytes = b"") -> Request:
    return {"request_put": {"key": key, "value": value}}


def delete(key: bytes, end: bytes = b"") -> Request:
    return {"request_delete_range": {"key": key, "range_end": end}}


def transaction(compare: Sequence[Request], then: Sequence[Request], otherwise: Sequence[Request] = ()) -> Request:
    return {"compare": compare, "success": then, "failure": otherwise}
