"""etcd's messages as its JSON gateway has them: fields go by name, bytes are base64, and numbers may be strings."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from hushkube.api.codecs.protobuf import read_fields
from hushkube.store.etcd import messages as m


class _Field(NamedTuple):
    name: str
    form: Callable[[Any], object] | _Form
    is_repeated: bool = False


_Form = dict[int, _Field]
"""The fields of a message, by their numbers."""

_text = partial(str, encoding="utf-8", errors="replace")

_KEYS: _Form = {1: _Field("key", bytes), 2: _Field("range_end", bytes)}
_RANGE: _Form = {
    **_KEYS,
    3: _Field("limit", int),
    4: _Field("revision", int),
    8: _Field("keys_only", bool),
    9: _Field("count_only", bool),
}
_PUT: _Form = {1: _Field("key", bytes), 2: _Field("value", bytes)}
_DELETE: _Form = {**_KEYS, 3: _Field("prev_kv", bool)}
_COMPARISON: _Form = {
    1: _Field("result", int),
    2: _Field("target", int),
    3: _Field("key", bytes),
    6: _Field("mod_revision", int),
    7: _Field("value", bytes),
    64: _Field("range_end", bytes),
}
_OPERATION: _Form = {
    1: _Field("request_range", _RANGE),
    2: _Field("request_put", _PUT),
    3: _Field("request_delete_range", _DELETE),
}
_TRANSACTION: _Form = {
    1: _Field("compare", _COMPARISON, is_repeated=True),
    2: _Field("success", _OPERATION, is_repeated=True),
    3: _Field("failure", _OPERATION, is_repeated=True),
}
_WATCH: _Form = {1: _Field("create_request", {**_KEYS, 3: _Field("start_revision", int)})}
_LOGIN: _Form = {1: _Field("name", _text), 2: _Field("password", _text)}

_ROUTES: dict[str, tuple[str, _Form]] = {
    m.RANGE: ("/v3/kv/range", _RANGE),
    m.PUT: ("/v3/kv/put", _PUT),
    m.DELETE: ("/v3/kv/deleterange", _DELETE),
    m.TRANSACTION: ("/v3/kv/txn", _TRANSACTION),
    m.COMPACT: ("/v3/kv/compaction", {1: _Field("revision", int)}),
    m.WATCH: ("/v3/watch", _WATCH),
    m.AUTHENTICATE: ("/v3/auth/authenticate", _LOGIN),
}


class _Header(Struct):
    revision: int = 0


class _Entry(Struct):
    key: bytes = b""
    value: bytes = b""
    mod_revision: int = 0

    def read(self) -> m.Entry:
        return m.Entry(self.key, self.value, self.mod_revision)


class _Range(Struct):
    kvs: list[_Entry] = []


class _Response(Struct):
    response_range: _Range | None = None


class _Reply(Struct):
    header: _Header
    kvs: list[_Entry] = []
    prev_kvs: list[_Entry] = []
    responses: list[_Response] = []
    succeeded: bool = False
    more: bool = False
    count: int = 0
    token: str = ""


class _Event(Struct):
    kv: _Entry
    type: str = "PUT"


class _Watched(Struct):
    events: list[_Event] = []
    canceled: bool = False
    cancel_reason: str = ""
    compact_revision: int = 0


class _Failure(Struct):
    message: str = ""


class _WatchLine(Struct):
    result: _Watched | None = None
    error: _Failure = field(default_factory=_Failure)


def write_request(request: m.Request) -> tuple[str, bytes]:
    """Its path and its body."""
    path, form = _ROUTES[request.method]
    message = _named(request.body, form)
    if request.method == m.WATCH:
        # The gateway takes only a few MiB in one message. A commit changes one object, so any cut is harmless.
        message["create_request"]["fragment"] = True
    return path, msgspec.json.encode(message)


def read_reply(data: bytes) -> m.Reply:
    """Raises ValueError."""
    reply = msgspec.json.decode(data, type=_Reply, strict=False)
    ranges = (each.response_range for each in reply.responses if each.response_range is not None)
    found = [*reply.kvs, *reply.prev_kvs, *(each.kvs[0] if each.kvs else _Entry() for each in ranges)]
    entries = [entry.read() for entry in found]
    return m.Reply(reply.header.revision, entries, reply.succeeded, reply.more, reply.count, reply.token)


def read_watched(line: bytes) -> m.Watched:
    """Raises ValueError."""
    read = msgspec.json.decode(line, type=_WatchLine, strict=False)
    watched = read.result or _Watched(canceled=True, cancel_reason=read.error.message)
    events = [m.EtcdEvent(event.kv.read(), event.type == "DELETE") for event in watched.events]
    return m.Watched(events, watched.canceled, watched.cancel_reason, watched.compact_revision)


def read_failure(data: bytes) -> str:
    """The message of a call that etcd has refused. Raises ValueError."""
    return msgspec.json.decode(data, type=_Failure).message


def _named(data: bytes, form: _Form) -> dict[str, Any]:
    message: dict[str, Any] = {}
    for number, raw in read_fields(data):
        name, inner, is_repeated = form[number]
        value = _named(bytes(raw), inner) if isinstance(inner, dict) else inner(raw)
        if is_repeated:
            message.setdefault(name, []).append(value)
        else:
            message[name] = value
    return message
