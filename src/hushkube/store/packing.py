"""Events as bytes. A large cluster has as many events as pods, and hardly any is read again."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import msgspec

from hushkube.api.objects import Object, key_of

Held = Object | bytes
"""An object, or the same packed."""

# JSON never has a bare control character. So one can stand for a word that an event repeats, or a common phrase.
_PHRASES = (
    b'","managedFields":[{"operation":"Update","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{'
    b'"f:involvedObject":{},"f:type":{},"f:reason":{},"f:message":{},"f:count":{},"f:firstTimestamp":{},'
    b'"f:lastTimestamp":{},"f:source":{"f:component":{}},"f:reportingComponent":{}},"manager":"kube-',
    b'","source":{"component":"default-scheduler"},"reportingComponent":"default-scheduler","eventTime":null,'
    b'"reportingInstance":""}',
    b'","kind":"Pod","apiVersion":"v1"},"type":"Normal","reason":"Scheduled","message":"Successfully assigned ',
    b'{"apiVersion":"v1","kind":"Event","metadata":{"name":"',
    b'"},"involvedObject":{"namespace":"',
    b'","count":1,"firstTimestamp":"',
    b'","creationTimestamp":"',
    b'","resourceVersion":"',
    b'","lastTimestamp":"',
)
_CODES = tuple((phrase, bytes([0x10 + number])) for number, phrase in enumerate(_PHRASES))
_LATER_CODES = (
    (b'","namespace":"\2\x10scheduler","time":"\1"}],"uid":"', b"\4"),
    (b'\x14\2","name":"\3","uid":"', b"\5"),
    (b"\x15\1\x18\1\x11", b"\6"),
)
"""For phrases that are the same only once the words in them have been replaced."""
_SCHEDULED = b"\x13\3%b\4%b\x16%b\5%b\x17%b\x12\2/\3 to %b\6"
"""The usual event of a scheduled pod, with every code in place."""
_TIME_CODE = _CODES[-1][1]
_TIME_BYTES = len("2000-01-01T00:00:00Z")

_decode = msgspec.json.Decoder().decode


def pack(event: Object) -> bytes:
    return pack_text(*key_of(event), msgspec.json.encode(event))


def pack_text(namespace: str, name: str, text: bytes, revision: int = 0) -> bytes:
    """From the event's JSON. The revision is for one that lacks its resourceVersion."""
    for phrase, code in _CODES:
        text = text.replace(phrase, code, 1)
    place = _word(namespace)
    subject = _word(name.rpartition(".")[0])
    time = text.partition(_TIME_CODE)[2][:_TIME_BYTES] or b"-"
    text = text.replace(time, b"\1").replace(place, b"\2").replace(subject, b"\3")
    for phrase, code in _LATER_CODES:
        text = text.replace(phrase, code, 1)
    return b"%d\0%b\0%b\0%b\0%b" % (revision, time, place, subject, text)


def pack_scheduled(text: bytes, revision: int) -> bytes | None:
    """A shortcut for the JSON of a scheduled pod's usual event, which it also proves sound. None for any other text."""
    found = _scheduled_pattern().fullmatch(text)
    if found is None:
        return None
    subject, serial, place, time, *rest = found.groups()
    return b"%d\0%b\0%b\0%b\0%b" % (revision, time, place, subject, _SCHEDULED % (serial, *rest))


@cache
def _scheduled_pattern() -> re.Pattern[bytes]:
    pattern = re.escape(_spelled_out(_SCHEDULED, b"<time>", b"<place>", b"<subject>"))
    for word in (b"<time>", b"<place>", b"<subject>"):
        pattern = pattern.replace(word, b"(?P%b[a-zA-Z0-9:-]++)" % word, 1)
        head, mark, tail = pattern.partition(word)
        pattern = head + mark + tail.replace(word, b"(?P=%b)" % word[1:-1])
    return re.compile(pattern.replace(b"%b", b"([a-zA-Z0-9:.-]++)"))


def _word(text: str) -> bytes:
    return text.encode() if text and text.isprintable() else b"-"


def unpack(held: Held) -> Object:
    if not isinstance(held, bytes):
        return held
    revision, time, place, subject, text = held.split(b"\0")
    event: dict[str, Any] = _decode(_spelled_out(text, time, place, subject))
    if revision != b"0":
        event["metadata"]["resourceVersion"] = revision.decode()
    return event


def _spelled_out(text: bytes, time: bytes, place: bytes, subject: bytes) -> bytes:
    for phrase, code in reversed(_LATER_CODES):
        text = text.replace(code, phrase, 1)
    text = text.replace(b"\3", subject).replace(b"\2", place).replace(b"\1", time)
    for phrase, code in reversed(_CODES):
        text = text.replace(code, phrase, 1)
    return text


class PackedObjects(Mapping[str, Object]):
    """The objects of one namespace by name. Each read of one that is packed makes a new, equal object."""

    __slots__ = ("_held",)

    def __init__(self, held: Mapping[str, Held]) -> None:
        self._held = held

    def __getitem__(self, name: str) -> Object:
        return unpack(self._held[name])

    def get(self, name: str, default: None = None) -> Object | None:  # type: ignore[override]
        held = self._held.get(name)
        return default if held is None else unpack(held)

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)
