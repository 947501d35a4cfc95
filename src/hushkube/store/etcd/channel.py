"""gRPC calls over one HTTP/2 connection.

The frames are made and read here, because the h2 library spends four times as much on a call as this whole client.
All that is sent in one turn of the event loop goes out in one write, which also lets etcd sync it all at once.
"""

from __future__ import annotations

import asyncio
import struct
from collections.abc import Mapping
from typing import cast
from urllib.parse import unquote

import hpack

WINDOW_BYTES = 4 << 20
"""The server may send this much of an answer ahead of its reader, and then waits."""

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _PRIORITY, _RESET, _SETTINGS, _PUSH, _PING, _GO_AWAY, _WINDOW_UPDATE, _CONTINUATION = range(10)
_END_STREAM = _ACK = 0x1
_END_HEADERS = 0x4
_PADDED = 0x8
_HAS_PRIORITY = 0x20
_ENABLE_PUSH, _MAX_STREAMS, _INITIAL_WINDOW = 2, 3, 4
_CANCEL = 8
_NO_TABLE = b"\x20"  # sets the size of the table of headers to 0, which is within any limit that a server may set
_FRAME_BYTES = 16384
_FIRST_WINDOW = 65535
_LAST_STREAM = 1 << 30  # half of what there are, so that calls which still wait have numbers left

_FRAME = struct.Struct(">IBI")  # the length and the type in one number, the flags, and the stream
_SETTING = struct.Struct(">HI")
_MESSAGE = struct.Struct(">BI")  # whether it is compressed, and its length


class NotEtcd(ConnectionError):
    """The other end speaks something else."""


class NotGrpc(NotEtcd):
    """It may yet be etcd's JSON gateway."""

    def __init__(self) -> None:
        super().__init__("it does not speak gRPC")


class Refused(Exception):
    """The server has ended a call with an error. The argument is its message."""


def header_block(headers: Mapping[str, str]) -> bytes:
    """It refers to no earlier block, and so can be sent any number of times, on any connection."""
    block: bytes = hpack.Encoder().encode([(name, value, True) for name, value in headers.items()], huffman=False)
    return _NO_TABLE + block


class Call:
    """One request and its answers. Whoever starts one must end it with `Channel.end`."""

    __slots__ = ("arrived", "buffer", "error", "has_ended", "headers", "is_unary", "owed", "stream", "unsent", "window")

    def __init__(self, headers: bytes, request: bytes, is_unary: bool) -> None:
        self.headers = headers
        self.unsent = memoryview(_MESSAGE.pack(0, len(request)) + request)
        self.is_unary = is_unary
        self.stream = 0  # until its headers are sent
        self.window = 0  # how much more we may send
        self.owed = 0  # how much has come since the server's window was last widened
        self.buffer = bytearray()
        self.has_ended = False
        self.error: Exception | None = None
        self.arrived: asyncio.Future[None] | None = None

    def take(self) -> list[bytes]:
        """The answers that have come whole."""
        buffer = self.buffer
        messages = []
        while len(buffer) >= _MESSAGE.size:
            end = _MESSAGE.size + _MESSAGE.unpack_from(buffer)[1]
            if len(buffer) < end:
                break
            messages.append(bytes(memoryview(buffer)[_MESSAGE.size : end]))
            del buffer[:end]
        return messages

    def wake(self, error: Exception | None = None) -> None:
        """An error is for the reader that waits now. The call goes on."""
        if self.arrived is None or self.arrived.done():
            return
        if error is None:
            self.arrived.set_result(None)
        else:
            self.arrived.set_exception(error)


class Channel(asyncio.Protocol):
    """The client's end of a connection."""

    def __init__(self) -> None:
        self.is_usable = True
        """Whether new calls may be started. Otherwise it closes with its last call."""
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport
        self._open: dict[int, Call] = {}
        self._sending: dict[Call, None] = {}  # in order, those that wait for the next write, a stream or a window
        self._next_stream = 1
        self._max_streams = 100
        self._window = self._stream_window = _FIRST_WINDOW
        self._owed = 0
        self._input = b""
        self._output: list[bytes] = []
        self._will_write = False
        self._decoder = hpack.Decoder()
        self._decoded: dict[bytes, dict[str, str]] = {}
        self._block = b""  # of headers that have not ended yet
        self._block_ends_stream = False

    def start(self, headers: bytes, request: bytes, *, is_unary: bool) -> Call:
        call = Call(headers, request, is_unary)
        self._sending[call] = None
        self._write_soon()
        return call

    def arrival(self, call: Call) -> asyncio.Future[None]:
        """Done when more of an answer has come, or the call has ended."""
        if call.owed > WINDOW_BYTES // 2:
            self._send(_WINDOW_UPDATE, 0, call.stream, call.owed.to_bytes(4))
            call.owed = 0
        call.arrived = self._loop.create_future()
        return call.arrived

    def end(self, call: Call, error: Exception | None = None) -> None:
        if call.has_ended:
            return
        if call.stream:
            self._send(_RESET, 0, call.stream, _CANCEL.to_bytes(4))
        self._finish(call, error)

    def retire(self) -> None:
        """The calls that are under way may finish."""
        self.is_usable = False
        if not self._open and not self._sending:
            self._transport.abort()

    def close(self, error: Exception) -> None:
        self.retire()
        for call in (*self._open.values(), *self._sending):
            self._finish(call, error)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._output.append(_PREFACE)
        self._send(_SETTINGS, 0, 0, _SETTING.pack(_ENABLE_PUSH, 0) + _SETTING.pack(_INITIAL_WINDOW, WINDOW_BYTES))
        self._send(_WINDOW_UPDATE, 0, 0, WINDOW_BYTES.to_bytes(4))

    def connection_lost(self, error: Exception | None) -> None:
        self.close(error if isinstance(error, OSError) else ConnectionError("it has closed the connection"))

    def data_received(self, data: bytes) -> None:
        data = self._input + data
        position = 0
        try:
            while len(data) - position >= _FRAME.size:
                length_and_type, flags, stream = _FRAME.unpack_from(data, position)
                length = length_and_type >> 8
                if length > _FRAME_BYTES:
                    raise NotGrpc
                end = position + _FRAME.size + length
                if end > len(data):
                    break
                self._on_frame(length_and_type & 0xFF, flags, stream, data[end - length : end])
                position = end
        except (NotGrpc, hpack.HPACKError, struct.error, IndexError, UnicodeError):
            self.close(NotGrpc())
        self._input = data[position:]

    def _on_frame(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        call = self._open.get(stream)
        if kind == _DATA:
            self._on_data(call, flags, payload)
        elif kind in (_HEADERS, _CONTINUATION):
            if kind == _HEADERS:
                self._block_ends_stream = bool(flags & _END_STREAM)
                payload = _unpadded(flags, payload)[5 if flags & _HAS_PRIORITY else 0 :]
            self._block += payload
            if flags & _END_HEADERS:
                self._on_headers(call)
        elif kind == _WINDOW_UPDATE:
            if call is not None:
                call.window += int.from_bytes(payload)
            elif not stream:
                self._window += int.from_bytes(payload)
        elif kind == _PING and not flags & _ACK:
            self._send(_PING, _ACK, 0, payload)
        elif kind == _SETTINGS and not flags & _ACK:
            self._on_settings(dict(_SETTING.iter_unpack(payload)))
        elif kind == _RESET and call is not None:
            self._finish(call, ConnectionError("it has dropped the call"))
        elif kind == _GO_AWAY:
            self._on_go_away(int.from_bytes(payload[:4]))
        if self._sending:  # a window or a stream may have become free
            self._write_soon()

    def _on_data(self, call: Call | None, flags: int, payload: bytes) -> None:
        self._owed += len(payload)
        if self._owed > WINDOW_BYTES // 2:
            self._send(_WINDOW_UPDATE, 0, 0, self._owed.to_bytes(4))
            self._owed = 0
        if call is None:
            return
        call.owed += len(payload)
        call.buffer += _unpadded(flags, payload)
        if flags & _END_STREAM:  # gRPC ends with headers
            self.end(call, NotGrpc())
        elif not call.is_unary or call.owed > WINDOW_BYTES // 2:
            call.wake()

    def _on_headers(self, call: Call | None) -> None:
        headers = self._decode(self._block)
        self._block = b""
        if call is None:
            return
        if headers.get(":status", "200") != "200":
            self.end(call, NotGrpc())
        elif self._block_ends_stream:
            error = None if headers.get("grpc-status") == "0" else Refused(unquote(headers.get("grpc-message", "")))
            if call.is_unary and not call.unsent:
                self._finish(call, error)
            else:
                self.end(call, error)

    def _decode(self, block: bytes) -> dict[str, str]:
        """Nearly every block only names entries of the decoder's table. It means the same until that table changes."""
        headers = self._decoded.get(block)
        if headers is None:
            headers = cast(dict[str, str], dict(self._decoder.decode(block)))
            if min(block, default=0) >= 0x80:
                self._decoded[block] = headers
            else:
                self._decoded.clear()
        return headers

    def _on_settings(self, settings: Mapping[int, int]) -> None:
        self._max_streams = settings.get(_MAX_STREAMS, self._max_streams)
        growth = settings.get(_INITIAL_WINDOW, self._stream_window) - self._stream_window
        self._stream_window += growth
        for call in self._open.values():
            call.window += growth
        self._send(_SETTINGS, _ACK, 0, b"")

    def _on_go_away(self, last_stream: int) -> None:
        """The server will ignore the calls after its last stream."""
        self.retire()
        for call in (*self._open.values(), *self._sending):
            if not 0 < call.stream <= last_stream:
                self._finish(call, ConnectionError("it is closing the connection"))

    def _finish(self, call: Call, error: Exception | None) -> None:
        self._open.pop(call.stream, None)
        self._sending.pop(call, None)
        call.has_ended = True
        call.error = error
        call.wake()
        if not self.is_usable:
            self.retire()

    def _send(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        self._output += _FRAME.pack(len(payload) << 8 | kind, flags, stream), payload
        self._write_soon()

    def _write_soon(self) -> None:
        if not self._will_write:
            self._will_write = True
            self._loop.call_soon(self._write)

    def _write(self) -> None:
        for call in tuple(self._sending):
            if call.stream or len(self._open) < self._max_streams:
                self._send_request(call)
        if self._output and not self._transport.is_closing():
            self._transport.write(b"".join(self._output))
        self._output.clear()
        self._will_write = False

    def _send_request(self, call: Call) -> None:
        """As much of it as the windows allow."""
        if not call.stream:
            call.stream = self._next_stream
            call.window = self._stream_window
            self._open[call.stream] = call
            self._next_stream += 2
            if self._next_stream > _LAST_STREAM:
                self.retire()
            self._send(_HEADERS, _END_HEADERS, call.stream, call.headers)
        while (size := min(len(call.unsent), call.window, self._window, _FRAME_BYTES)) > 0:
            is_last = call.is_unary and size == len(call.unsent)
            self._send(_DATA, _END_STREAM if is_last else 0, call.stream, bytes(call.unsent[:size]))
            call.unsent = call.unsent[size:]
            call.window -= size
            self._window -= size
        if not call.unsent:
            del self._sending[call]


def _unpadded(flags: int, payload: bytes) -> bytes:
    return payload[1 : len(payload) - payload[0]] if flags & _PADDED else payload
