"""Lengths of time as people write them in flags and annotations."""

import re

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h)")
_MAX_LENGTH = 30


def parse_duration(text: str) -> float | None:
    """The seconds in `500ms`, `1m30s` or a bare number. None if it is no duration."""
    spelled = f"{text}s" if re.fullmatch(r"[\d.]+", text) else text
    if not spelled or len(spelled) > _MAX_LENGTH or _PART.sub("", spelled):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(spelled))
