"""Writing the fields of a protobuf message."""

import struct

_SMALL = [bytes([number]) for number in range(0x80)]


def varint(number: int) -> bytes:
    if 0 <= number < 0x80:
        return _SMALL[number]
    number %= 1 << 64  # a negative number is written as its complement
    digits = bytearray()
    while number >= 0x80:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    digits.append(number)
    return bytes(digits)


def integer(field: int, value: int) -> bytes:
    return varint(field << 3) + varint(value)


def double(field: int, value: float) -> bytes:
    return varint(field << 3 | 1) + struct.pack("<d", value)


def head(field: int, size: int) -> bytes:
    """What stands before so many bytes of a string or a message."""
    return varint(field << 3 | 2) + varint(size)


def nested(field: int, data: bytes) -> bytes:
    return head(field, len(data)) + data


def text(field: int, value: str) -> bytes:
    return nested(field, value.encode())
