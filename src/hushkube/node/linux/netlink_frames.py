"""How netlink frames its requests and their attributes."""

import os
import socket
import struct
from contextlib import suppress

ACKNOWLEDGE = 0x4
REPLACE = 0x100
EXCLUSIVE = 0x200
CREATE = 0x400
DUMP = 0x300
NESTED = 0x8000

_HEADER = struct.Struct("IHHII")
_FIELD = struct.Struct("HH")
_REQUEST = 0x1
_ERROR = 2
_DONE = 3
_KIND_BITS = 0x3FFF
_LARGEST_ANSWER = 1 << 16


def message(kind: int, body: bytes, flags: int = 0) -> bytes:
    return _HEADER.pack(_HEADER.size + len(body), kind, _REQUEST | flags, 0, 0) + body


def check(handle: socket.socket, doing: str) -> None:
    """Read the kernel's answer. Raises OSError."""
    _raise_error(handle.recv(4096)[_HEADER.size :], doing)


def check_silence(handle: socket.socket, doing: str) -> None:
    """For requests that the kernel answers only to refuse them. Raises OSError, and leaves no answer unread."""
    try:
        check(handle, doing)
    except BlockingIOError:
        pass
    except OSError:
        with suppress(BlockingIOError):
            while True:
                handle.recv(1)
        raise


def answers(handle: socket.socket, doing: str) -> list[bytes]:
    """The bodies of the kernel's messages, up to the end of a `DUMP` or an acknowledgement. Raises OSError."""
    bodies: list[bytes] = []
    while True:
        data = handle.recv(_LARGEST_ANSWER)
        start = 0
        while start < len(data):
            size, kind, *_ = _HEADER.unpack_from(data, start)
            body = data[start + _HEADER.size : start + size]
            if kind in (_ERROR, _DONE):
                _raise_error(body, doing)
                return bodies
            bodies.append(body)
            start += size + -size % 4


def fields_of(data: bytes) -> dict[int, bytes]:
    fields = {}
    start = 0
    while start < len(data):
        size, kind = _FIELD.unpack_from(data, start)
        fields[kind & _KIND_BITS] = data[start + _FIELD.size : start + size]
        start += size + -size % 4
    return fields


def _raise_error(body: bytes, doing: str) -> None:
    code = -struct.unpack_from("i", body)[0]
    if code:
        raise OSError(code, f"cannot {doing}: {os.strerror(code)}")


def field(kind: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return _FIELD.pack(len(body) + _FIELD.size, kind) + body + bytes(-len(body) % 4)


def number(kind: int, value: int) -> bytes:
    return field(kind, struct.pack("I", value))


def text(kind: int, value: str) -> bytes:
    return field(kind, value.encode() + b"\0")
