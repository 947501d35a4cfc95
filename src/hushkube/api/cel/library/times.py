"""Timestamps and durations, to the nanosecond."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.library.conversions import conversion_error, unchanged
from hushkube.api.cel.library.operators import quotient
from hushkube.api.cel.library.overloads import Function, Overload, function, method
from hushkube.api.cel.types import DURATION, INT, STRING, TIMESTAMP
from hushkube.api.cel.values import SECOND, Duration, Timestamp

UNITS = {
    "ns": 1,
    "us": 1000,
    "\N{MICRO SIGN}s": 1000,
    "\N{GREEK SMALL LETTER MU}s": 1000,
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TERM = rf"([0-9]++\.?[0-9]*+|\.[0-9]++)({'|'.join(UNITS)})"
_DURATION = re.compile(f"[-+]?(?:0|(?:{_TERM})+)")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\dT(?!24)\d\d:\d\d:\d\d)(?:[.,](\d+))?(Z|[-+]\d\d:\d\d)", re.ASCII)
_MAX_LENGTH = 4096
_FIELDS: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda time: time.year,
    "getMonth": lambda time: time.month - 1,
    "getDayOfYear": lambda time: time.timetuple().tm_yday - 1,
    "getDayOfMonth": lambda time: time.day - 1,
    "getDate": lambda time: time.day,
    "getDayOfWeek": lambda time: time.isoweekday() % 7,
    "getHours": lambda time: time.hour,
    "getMinutes": lambda time: time.minute,
    "getSeconds": lambda time: time.second,
    "getMilliseconds": lambda time: time.microsecond // 1000,
}


def parse_duration(text: str) -> Duration:
    """As Go writes them: `1h30m`, `-1.5s`."""
    if len(text) <= _MAX_LENGTH and _DURATION.fullmatch(text):
        nanos = sum(int(Decimal(number) * UNITS[unit]) for number, unit in re.findall(_TERM, text))
        try:
            return Duration(-nanos if text[0] == "-" else nanos)
        except EvalError:
            pass
    raise conversion_error(DURATION)


def parse_timestamp(text: str) -> Timestamp:
    """RFC 3339."""
    found = _TIMESTAMP.fullmatch(text)
    if not found:
        raise conversion_error(TIMESTAMP)
    try:
        time = datetime.fromisoformat(found[1] + found[3])
    except ValueError:
        raise conversion_error(TIMESTAMP) from None
    seconds = (time - _EPOCH) // timedelta(seconds=1)
    nanos = int((found[2] or "")[:9].ljust(9, "0"))
    return Timestamp(seconds * SECOND + nanos, int((time.utcoffset() or timedelta()).total_seconds()))


def _zone(name: str) -> tzinfo:
    offset = re.fullmatch(r"([-+]?)([0-9]{1,2}):([0-9]{1,2})", name)
    if offset:
        east = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-east if offset[1] == "-" else east)
    try:
        return ZoneInfo(name) if name else UTC
    except (LookupError, ValueError, OSError):
        raise EvalError(f"unknown time zone {name}") from None


def _local(instant: Timestamp, zone: tzinfo) -> datetime:
    try:
        return (_EPOCH + timedelta(microseconds=instant.nanos // 1000)).astimezone(zone)
    except OverflowError:
        raise EvalError("timestamp overflow") from None


def timestamp_text(instant: Timestamp) -> str:
    text = _local(instant, timezone(timedelta(seconds=instant.offset))).isoformat(timespec="seconds")
    fraction = f".{instant.nanos % SECOND:09d}".rstrip("0").rstrip(".")
    return text[:-6] + fraction + (text[-6:] if instant.offset else "Z")


def duration_text(length: Duration) -> str:
    return f"{Decimal(repr(length.nanos / SECOND)).normalize():f}s"


def _field(read: Callable[[datetime], int]) -> Function:
    return lambda instant, zone="": read(_local(instant, _zone(zone)))


def _count(unit: str) -> Function:
    return lambda length: quotient(length.nanos, UNITS[unit])


def _accessors() -> Iterator[Overload]:
    for name, read in _FIELDS.items():
        yield method(name, [TIMESTAMP], INT, _field(read))
        yield method(name, [TIMESTAMP, STRING], INT, _field(read))
    for name, unit in {"getHours": "h", "getMinutes": "m", "getSeconds": "s", "getMilliseconds": "ms"}.items():
        yield method(name, [DURATION], INT, _count(unit))


def _later(instant: Timestamp, nanos: int) -> Timestamp:
    return Timestamp(instant.nanos + nanos, instant.offset)


OVERLOADS = (
    *_accessors(),
    function("duration", [DURATION], DURATION, unchanged),
    function("duration", [STRING], DURATION, parse_duration),
    function("timestamp", [TIMESTAMP], TIMESTAMP, unchanged),
    function("timestamp", [STRING], TIMESTAMP, parse_timestamp),
    function("timestamp", [INT], TIMESTAMP, lambda seconds: Timestamp(seconds * SECOND)),
    function("int", [DURATION], INT, lambda length: length.nanos),
    function("int", [TIMESTAMP], INT, lambda instant: instant.nanos // SECOND),
    function("string", [DURATION], STRING, duration_text),
    function("string", [TIMESTAMP], STRING, timestamp_text),
    function("_+_", [DURATION, DURATION], DURATION, lambda one, other: Duration(one.nanos + other.nanos)),
    function("_+_", [TIMESTAMP, DURATION], TIMESTAMP, lambda instant, length: _later(instant, length.nanos)),
    function("_+_", [DURATION, TIMESTAMP], TIMESTAMP, lambda length, instant: _later(instant, length.nanos)),
    function("_-_", [DURATION, DURATION], DURATION, lambda one, other: Duration(one.nanos - other.nanos)),
    function("_-_", [TIMESTAMP, TIMESTAMP], DURATION, lambda one, other: Duration(one.nanos - other.nanos)),
    function("_-_", [TIMESTAMP, DURATION], TIMESTAMP, lambda instant, length: _later(instant, -length.nanos)),
)
