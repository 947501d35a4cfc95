"""A CronJob's schedule and time zone, with the meaning that upstream's robfig/cron gives them.

The cron libraries for Python follow Vixie cron instead, which differs on day fields with a step and on summer time.
"""

import re
from collections.abc import Sequence
from datetime import datetime, tzinfo
from fractions import Fraction
from typing import NamedTuple
from zoneinfo import ZoneInfo

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_PERIOD_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})"
_LONGEST_PERIOD = 2**63 // 10**9
"""The seconds in Go's longest duration."""
_LONGEST_SCHEDULE = 1000
_SEARCH_SECONDS = 6 * 366 * 86400
"""A schedule with no time within this long has none at all."""
_SHIFT_MINUTES = 120
"""The most by which summer time moves a clock."""


class _Field(NamedTuple):
    lowest: int
    highest: int
    names: Sequence[str] = ()


_FIELDS = (
    _Field(0, 59),
    _Field(0, 23),
    _Field(1, 31),
    _Field(1, 12, ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")),
    _Field(0, 6, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
)


class Schedule(NamedTuple):
    """Every minute at which the zone's clock shows these values: none in a skipped hour, both in a repeated one."""

    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]
    """Sunday is 0."""
    either_day: bool
    """Both day fields are restricted, and so a day needs to match only one of them."""

    def next_after(self, moment: float, zone: tzinfo) -> int | None:
        time = int(moment) // 60 * 60 + 60
        while time < moment + _SEARCH_SECONDS:
            local = datetime.fromtimestamp(time, zone)
            minutes = self._minutes_to_skip(local, 24 * 60 - local.hour * 60 - local.minute)
            if not minutes:
                return time
            time += minutes * 60
        return None

    def latest(self, after: float, until: float, zone: tzinfo) -> int | None:
        time = int(until) // 60 * 60
        while time > max(after, until - _SEARCH_SECONDS):
            local = datetime.fromtimestamp(time, zone)
            minutes = self._minutes_to_skip(local, local.hour * 60 + local.minute + 1)
            if not minutes:
                return time
            time -= minutes * 60
        return None

    def _minutes_to_skip(self, local: datetime, left_of_day: int) -> int:
        """0 if the time matches. `left_of_day` counts minutes in the direction of the search."""
        rest_of_quarter = left_of_day % 15 or 15  # clocks are only ever moved by whole quarters of an hour
        if not self._has_day(local):
            return max(left_of_day - _SHIFT_MINUTES, rest_of_quarter)
        if local.hour not in self.hours:
            return rest_of_quarter
        return 0 if local.minute in self.minutes else 1

    def _has_day(self, local: datetime) -> bool:
        matches = (local.day in self.days, local.isoweekday() % 7 in self.weekdays)
        return local.month in self.months and (any(matches) if self.either_day else all(matches))


def parse_schedule(text: str) -> Schedule | int:
    """The schedule, or the seconds of an `@every`. Raises ValueError."""
    if "TZ" in text:
        raise ValueError("cannot use TZ or CRON_TZ in schedule, use timeZone field instead")
    if len(text) > _LONGEST_SCHEDULE:
        raise ValueError(f"must have at most {_LONGEST_SCHEDULE} characters")
    if text.startswith("@every "):
        return _period(text.removeprefix("@every "))
    if text.startswith("@") and text not in _MACROS:
        raise ValueError(f"unrecognized descriptor: {text}")
    words = _MACROS.get(text, text).split()
    if len(words) != len(_FIELDS):
        raise ValueError(f"expected exactly 5 fields, found {len(words)}: [{' '.join(words)}]")
    minutes, hours, days, months, weekdays = map(_values, words, _FIELDS)
    return Schedule(minutes, hours, days, months, weekdays, not (_has_star(words[2]) or _has_star(words[4])))


def _has_star(word: str) -> bool:
    """A star with a step above 1 restricts its field, as a list of numbers would."""
    return any(re.fullmatch(r"[*?](-[^/]*)?(/\+?0*1)?", part) for part in word.split(","))


def _values(word: str, field: _Field) -> frozenset[int]:
    return frozenset(value for part in word.split(",") if part for value in _range(part, field))


def _range(part: str, field: _Field) -> range:
    span, *steps = part.split("/")
    ends = span.split("-")
    if ends[0] in ("*", "?"):
        first = field.lowest
        last = field.highest
    elif len(ends) > 2:
        raise ValueError(f"too many hyphens: {part}")
    else:
        first = _value(ends[0], field)
        last = field.highest if steps and len(ends) == 1 else _value(ends[-1], field)
    if len(steps) > 1:
        raise ValueError(f"too many slashes: {part}")
    step = _number(steps[0]) if steps else 1
    if first < field.lowest:
        raise ValueError(f"beginning of range ({first}) below minimum ({field.lowest}): {part}")
    if last > field.highest:
        raise ValueError(f"end of range ({last}) above maximum ({field.highest}): {part}")
    if first > last:
        raise ValueError(f"beginning of range ({first}) beyond end of range ({last}): {part}")
    if not step:
        raise ValueError(f"step of range should be a positive number: {part}")
    return range(first, last + 1, step)


def _value(text: str, field: _Field) -> int:
    if text.lower() in field.names:
        return field.lowest + field.names.index(text.lower())
    return _number(text)


def _number(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]+", text):
        raise ValueError(f'failed to parse int from {text}: strconv.Atoi: parsing "{text}": invalid syntax')
    return int(text)


def _period(text: str) -> int:
    """The whole seconds in one of Go's durations. Anything below a second, negative too, counts as one."""
    if not re.fullmatch(f"[-+]?(0|({_PERIOD_PART})+)", text):
        raise ValueError("@every takes a duration such as 1h30m")
    if text.startswith("-"):
        return 1
    nanoseconds = sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in re.findall(_PERIOD_PART, text))
    return min(max(1, nanoseconds // 10**9), _LONGEST_PERIOD)


def time_zone(name: str) -> ZoneInfo:
    """Raises ValueError."""
    if re.fullmatch(r"[\w+-]{1,14}(/[\w+-]{1,14}){0,2}", name, re.ASCII) and name.lower() not in ("local", "localtime"):
        try:
            return ZoneInfo(name)
        except (LookupError, OSError, ValueError):
            pass
    raise ValueError("unknown time zone; use a name from the tz database, such as Europe/Paris")
