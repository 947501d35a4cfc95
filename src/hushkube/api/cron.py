"""A CronJob's schedule and time zone."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from hushkube.api.durations import parse_duration

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_LONGEST_PERIOD = 2**63 // 10**9
"""The seconds in Go's longest duration."""


def parse_schedule(text: str) -> str | int | None:
    """An expression that cronsim takes, the seconds of an `@every`, or None for a day that never comes.

    Raises ValueError.
    """
    if "TZ" in text:
        raise ValueError("cannot use TZ or CRON_TZ in schedule, use timeZone field instead")
    if text.startswith("@every "):
        return _period(text.removeprefix("@every "))
    fields = _MACROS.get(text, text).replace("?", "*").split()
    if len(fields) != 5 or len(text) > 1000:
        raise ValueError(f"expected exactly 5 fields, found {len(fields)}")
    if any(re.search("(?i)#|(?<!ju)l|/[^,]*/", field) for field in fields):
        raise ValueError("only numbers, names, ranges, lists and steps are supported")
    if re.search("(?<![/0-9])7", fields[4]):
        raise ValueError("the days of the week are 0 to 6")
    minute, hour, day, month, weekday = fields
    # Apart, because the 31st of February is a common way to say never, and cronsim refuses it.
    for part in (f"{minute} {hour} {day} * {weekday}", f"* * * {month} *"):
        if why := _fault(part):
            raise ValueError(why.lower())
    return None if _fault(" ".join(fields)) else " ".join(fields)


def _period(text: str) -> int:
    """Unlike a flag's duration, it must have a unit."""
    if (seconds := parse_duration(text)) is None or not (text.isascii() and text[-1].isalpha()):
        raise ValueError("@every takes a duration such as 1h30m")
    return min(max(1, int(seconds)), _LONGEST_PERIOD)


def _fault(expression: str) -> str:
    try:
        CronSim(expression, datetime.min)
    except CronSimError as error:
        return str(error)
    return ""


def time_zone(name: str) -> ZoneInfo:
    """Raises ValueError."""
    if re.fullmatch(r"[\w+-]{1,14}(/[\w+-]{1,14}){0,2}", name, re.ASCII) and name.lower() not in ("local", "localtime"):
        try:
            return ZoneInfo(name)
        except (LookupError, OSError, ValueError):
            pass
    raise ValueError("unknown time zone; use a name from the tz database, such as Europe/Paris")
