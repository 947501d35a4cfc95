"""The values of a schema's `format` that are checked, by their names without hyphens. Others are ignored."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime

from hushkube.api.values import names

_MAX_LENGTH = 4096
_UNITS = "ns|us|µs|ms|s|m|h|hr|d|w|wk|nano|micro|milli|sec|min|hour|day|week"
_HOST_LABEL = r"(?!-)[-\w]{1,63}(?<!-)"


def _matches(pattern: str) -> Callable[[str], bool]:
    return lambda text: len(text) <= _MAX_LENGTH and bool(re.fullmatch(pattern, text, re.IGNORECASE))


def _calendar(parse: Callable[[str], object], pattern: str) -> Callable[[str], bool]:
    def check(text: str) -> bool:
        try:
            return _matches(pattern)(text) and bool(parse(text.upper()))
        except ValueError:
            return False

    return check


def _uuid(version: str) -> Callable[[str], bool]:
    return _matches(f"[0-9a-f]{{8}}-?[0-9a-f]{{4}}-?{version}[0-9a-f]{{3}}-?[0-9a-f]{{4}}-?[0-9a-f]{{12}}")


def _base64(text: str) -> bool:
    return len(text) % 4 == 0 and bool(re.fullmatch("[A-Za-z0-9+/]*+={0,2}", text))


FORMATS: Mapping[str, Callable[[str], bool]] = {
    "byte": _base64,
    "date": _calendar(date.fromisoformat, r"\d{4}-\d\d-\d\d"),
    "datetime": _calendar(datetime.fromisoformat, r"\d{4}-\d\d-\d\dt\d\d:\d\d:\d\d(\.\d+)?(z|[-+]\d\d:\d\d)"),
    "duration": _matches(rf"[-+]?(0|([0-9.]++ *+({_UNITS})(second|ond|ute)?s? *+)+)"),
    "uuid": _uuid("[0-9a-f]"),
    "uuid3": _uuid("3"),
    "uuid4": _uuid("4"),
    "uuid5": _uuid("5"),
    "ipv4": lambda text: names.ip_version(text) == 4,
    "ipv6": lambda text: names.ip_version(text) == 6,
    "cidr": lambda text: not names.cidr(text),
    "mac": _matches(r"[0-9a-f]{2}([-:][0-9a-f]{2}){5}(([-:][0-9a-f]{2}){2})?|[0-9a-f]{4}(\.[0-9a-f]{4}){2,3}"),
    "hostname": _matches(rf"(?!.*_)(?=.{{1,255}}$){_HOST_LABEL}(\.{_HOST_LABEL})*"),
    "email": _matches(r"([^<>@]*<)?[^\s<>@]++@[^\s<>@]++>?"),
    "uri": lambda text: bool(re.match(r"[A-Za-z][-+.A-Za-z0-9]*:|/", text)),
    "bsonobjectid": _matches("[0-9a-f]{24}"),
    "hexcolor": _matches("#?([0-9a-f]{3}){1,2}"),
    "rgbcolor": _matches(r"rgb\(\s*\d{1,3}\s*,\s*\d{1,3}\s*,\s*\d{1,3}\s*\)"),
    "ssn": _matches(r"\d{3}[- ]\d{2}[- ]\d{4}"),
    "k8sshortname": lambda text: not names.dns_label(text),
    "k8slongname": lambda text: not names.dns_subdomain(text),
}
