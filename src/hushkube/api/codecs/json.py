"""JSON as plain values, within limits of depth and size."""

from typing import Any

import msgspec

from hushkube.api.status import BadRequest

MAX_DEPTH = 100
"""Deeper nesting is refused, so that every walk over an object may recurse."""
MAX_VALUES = 100_000
"""More values are refused, so that no walk over an object holds up the server for long."""

TOO_DEEP = f"objects and lists may not be nested more than {MAX_DEPTH} deep"


def decode_json(data: bytes) -> object:
    try:
        value: object = msgspec.json.decode(data)
    except RecursionError:
        raise BadRequest(TOO_DEEP) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise BadRequest(f"the body is not valid JSON: {error}") from None
    if len(data) > MAX_VALUES or data.count(b"{") + data.count(b"[") > MAX_DEPTH:
        check_size(value)
    return value


def check_size(value: object, limit: int = MAX_VALUES) -> None:
    """Refuse what is too deep, or has too many values."""
    level: list[Any] = [[value]]
    count = 0
    for _ in range(MAX_DEPTH + 1):
        count += sum(map(len, level))
        if count > limit:
            raise BadRequest(f"a body may not hold more than {limit} values")
        parts = (part for holder in level for part in (holder.values() if type(holder) is dict else holder))
        level = [part for part in parts if type(part) is dict or type(part) is list]
        if not level:
            return
    raise BadRequest(TOO_DEEP)
