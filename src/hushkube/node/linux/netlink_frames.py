"""How netlink frames its requests and their attributes."""

import os
import socket
import struct

ACKNOWLEDGE = 0x4
REPLACE = 0x100
EXCLUSIVE = 0x200
CREATE = 0x400

_HEADER = struct.Struct("IHHII")
_REQUEST = 0x1


def message(kind: int, body: bytes, flags: int = 0) -> bytes:
    return _HEADER.pack(_HEADER.size + len(body), kind, _REQUEST | flags, 0, 0) + body


def check(handle: socket.socket, doing: str) -> None:
    """Read the kernel's answer. Raises OSError."""
    code = -struct.unpack_from("i", handle.recv(4096), _HEADER.size)[0]
    if code:
        raise OSError(code, f"cannot {doing}: {os.strerror(code)}")


def field(kind: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return struct.pack("HH", len(body) + 4, kind) + body + bytes(-len(body) % 4)


def number(kind: int, value: int) -> bytes:
    return field(kind, struct.pack("I", value))


def text(kind: int, value: str) -> bytes:
    return field(kind, value.encode() + b"\0")
