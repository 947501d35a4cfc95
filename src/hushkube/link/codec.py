"""Frames as JSON. What an agent sends is decoded piece by piece, so that a fault costs only its own piece."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from hushkube.link import messages as m

FRAME_TARGET = 1 << 20
"""Messages are packed into frames of about this size. A single larger one has a frame to itself."""

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Envelope(msgspec.Struct):
    type: str = "Report"
    id: int = 0
    items: list[Raw] = []


_PIECES = Decoder(list[Raw])
_ENVELOPE = Decoder(_Envelope)
_ITEM = Decoder(m.NodeStatus | m.PodStatus | m.EventItem)
_CONTROL = Decoder(m.Attach | m.Detach | m.Pong)
_DOWN = Decoder(list[m.Down])


def encode_frames(messages: Iterable[m.Message]) -> Iterator[bytes]:
    pieces: list[bytes] = []
    size = 0
    for piece in map(msgspec.json.encode, messages):
        if pieces and size + len(piece) > FRAME_TARGET:
            yield b"[%b]" % b",".join(pieces)
            pieces = []
            size = 0
        pieces.append(piece)
        size += len(piece)
    if pieces:
        yield b"[%b]" % b",".join(pieces)


def decode_down(frame: bytes) -> Sequence[m.Down]:
    """Raises ValueError."""
    return _DOWN.decode(frame)


def decode_up(frame: bytes) -> Sequence[m.Up]:
    """What cannot be read becomes a report with id 0 and one malformed item, so that the agent is told why."""
    try:
        pieces = _PIECES.decode(frame)
    except _UNREADABLE as error:
        return [_unreadable(error)]
    return [_message(piece) for piece in pieces]


def decode_report(body: bytes | Raw) -> m.Report:
    """Raises ValueError if even the list of items cannot be read."""
    try:
        envelope = _ENVELOPE.decode(body)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if len(envelope.items) > m.MAX_REPORT_ITEMS:
        return m.Report(envelope.id, [m.Malformed(f"a report may have at most {m.MAX_REPORT_ITEMS} items", 413)])
    return m.Report(envelope.id, [_item(piece) for piece in envelope.items])


def _message(piece: Raw) -> m.Up:
    try:
        if _ENVELOPE.decode(piece).type == "Report":
            return decode_report(piece)
        control: m.Up = _CONTROL.decode(piece)
    except (ValueError, *_UNREADABLE) as error:
        return _unreadable(error)
    return control


def _item(piece: Raw) -> m.Item:
    if len(piece) > m.MAX_ITEM_BYTES:
        return m.Malformed(f"the item has {len(piece)} bytes; the limit is {m.MAX_ITEM_BYTES}", 413)
    try:
        item: m.Item = _ITEM.decode(piece)
    except _UNREADABLE as error:
        return m.Malformed(f"the item cannot be read: {error}")
    return item


def _unreadable(error: Exception) -> m.Report:
    return m.Report(0, [m.Malformed(f"the message cannot be read: {error}")])
