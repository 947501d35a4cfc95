"""Checking the type of a single value, and spelling it the way that it is stored."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from hushkube.api.values.quantity import canonical
from hushkube.base.memo import memos


class Mismatch(Exception):
    """A value is not of its field's type. The path grows as the exception rises."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path = ""

    @staticmethod
    def of(value: object, wanted: str) -> Mismatch:
        return Mismatch(f"expected {wanted}, got {json_type(value)}")


def json_type(value: object) -> str:
    names = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
    return "null" if value is None else names.get(type(value), type(value).__name__)


def _string(value: object) -> object:
    if isinstance(value, str):
        return value
    raise Mismatch.of(value, "a string")


def _boolean(value: object) -> object:
    if type(value) is bool:
        return value
    raise Mismatch.of(value, "a boolean")


def _integer(bits: int) -> Callable[[object], object]:
    limit = 1 << bits - 1

    def integer(value: object) -> object:
        if type(value) is not int:
            raise Mismatch.of(value, "an integer")
        if not -limit <= value < limit:
            raise Mismatch(f"the number does not fit in {bits} bits")
        return value

    return integer


_int32 = _integer(32)


def _double(value: object) -> object:
    if type(value) is float or (type(value) is int and value.bit_length() < 1000):
        return value
    raise Mismatch.of(value, "a number")


def _int_or_string(value: object) -> object:
    return value if isinstance(value, str) else _int32(value)


def _bytes(value: object) -> object:
    if not isinstance(value, str):
        raise Mismatch.of(value, "a base64 string")
    try:
        return base64.b64encode(base64.b64decode(value.replace("\n", "").replace("\r", ""), validate=True)).decode()
    except ValueError:
        raise Mismatch("illegal base64 data") from None


def _quantity(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise Mismatch.of(value, "a quantity")
    try:
        return canonical(value)
    except ValueError as error:
        raise Mismatch(str(error)) from None


def _time(fraction: str, precision: str, example: str) -> Callable[[object], object]:
    syntax = rf"(?a)\d{{4}}-\d\d-\d\dT\d\d:\d\d:\d\d{fraction}(Z|[-+]\d\d:\d\d)"
    problem = f"expected a time such as {example}"

    @memos.add
    @lru_cache(maxsize=64)  # also makes the objects of one second share one string
    def spelled(text: str) -> str | None:
        try:
            moment = datetime.fromisoformat(text).astimezone(UTC).replace(tzinfo=None)
        except (ValueError, OverflowError):
            raise Mismatch(problem) from None
        if not re.fullmatch(syntax, text):
            raise Mismatch(problem)
        return None if moment == datetime.min else moment.isoformat(timespec=precision) + "Z"

    def time(value: object) -> object:
        if not isinstance(value, str) or len(value) > 40:
            raise Mismatch(problem)
        return spelled(value)

    return time


def _raw(value: object) -> object:
    return value


SCALARS: Mapping[str, Callable[[Any], object]] = {
    "string": _string,
    "boolean": _boolean,
    "int32": _int32,
    "int64": _integer(64),
    "double": _double,
    "bytes": _bytes,
    "Quantity": _quantity,
    "IntOrString": _int_or_string,
    "Time": _time(r"(\.\d+)?", "seconds", "2025-01-02T03:04:05Z"),
    "MicroTime": _time(r"\.\d{6}", "microseconds", "2025-01-02T03:04:05.000000Z"),
    "RawExtension": _raw,
    "FieldsV1": _raw,
    "JSON": _raw,
}

ZEROS: Mapping[str, object] = {
    "string": "",
    "boolean": False,
    "int32": 0,
    "int64": 0,
    "double": 0,
    "bytes": "",
    "Quantity": "0",
    "IntOrString": 0,
}
"""The zero value of every other type is null."""
