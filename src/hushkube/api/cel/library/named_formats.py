"""`format.dns1123Label().validate(text)` and the like."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from hushkube.api.cel.library.costs import PER_PATTERN_CHARACTER, Cost, Estimate, pattern_search, scaled, scan
from hushkube.api.cel.library.overloads import Overload, function, method
from hushkube.api.cel.library.urls import check_request_uri
from hushkube.api.cel.types import BOOL, STRING, Type, list_of, optional_of
from hushkube.api.cel.values import NONE, Optional
from hushkube.api.values import names
from hushkube.api.values.string_formats import FORMATS

FORMAT = Type("kubernetes.NamedFormat")

_TEXTS = list_of(STRING)
_FAULTS = optional_of(_TEXTS)
_ASSUMED_PATTERN_SIZE = 128


@dataclass(frozen=True, slots=True)
class NamedFormat:
    """A kind of string."""

    faults: names.Format
    pattern_size: int
    """A check costs as much as a search with a pattern of this length."""
    type_name: ClassVar[str] = FORMAT.name


def _as_prefix(faults: names.Format) -> names.Format:
    """Something will be appended, so it may end in a dash."""
    return lambda text: faults(text[:-2] + "a" if len(text) > 1 and text.endswith("-") else text)


def _of_schemas(name: str, fault: str, pattern_size: int = 1) -> NamedFormat:
    return NamedFormat(lambda text: [] if FORMATS[name](text) else [fault], pattern_size)


def _uri_faults(text: str) -> Sequence[str]:
    try:
        check_request_uri(text)
    except ValueError as error:
        return [str(error)]
    return []


_FORMATS = {
    "dns1123Label": NamedFormat(names.dns_label, 30),
    "dns1123Subdomain": NamedFormat(names.dns_subdomain, 60),
    "dns1035Label": NamedFormat(names.letter_label, 30),
    "dns1123LabelPrefix": NamedFormat(_as_prefix(names.dns_label), 30),
    "dns1123SubdomainPrefix": NamedFormat(_as_prefix(names.dns_subdomain), 60),
    "dns1035LabelPrefix": NamedFormat(_as_prefix(names.letter_label), 30),
    "qualifiedName": NamedFormat(names.qualified_name, 60),
    "labelValue": NamedFormat(names.label_value, 40),
    "uri": NamedFormat(_uri_faults, 1103),
    "uuid": _of_schemas("uuid", "does not match the UUID format", 70),
    "byte": _of_schemas("byte", "invalid base64", 84),
    "date": _of_schemas("date", "invalid date", 71),
    "datetime": _of_schemas("datetime", "invalid datetime", 71),
}


def _validate(named: NamedFormat, text: str) -> Optional:
    faults = list(named.faults(text))
    return Optional(faults) if faults else NONE


def _constant(name: str, named: NamedFormat) -> Overload:
    return function(f"format.{name}", [], FORMAT, lambda: named)


def _named(name: str) -> Optional:
    return Optional(_FORMATS[name]) if name in _FORMATS else NONE


_VALIDATION = Cost(
    lambda _, text: Estimate(scaled(scan(text.size), _ASSUMED_PATTERN_SIZE * PER_PATTERN_CHARACTER)),
    lambda named, text: pattern_search(len(text), named.pattern_size),
)

OVERLOADS = (
    *(_constant(name, named) for name, named in _FORMATS.items()),
    function("format.named", [STRING], optional_of(FORMAT), _named),
    method("validate", [FORMAT, STRING], _FAULTS, _validate, _VALIDATION),
)
RELEASED = (
    *(_constant(name, _of_schemas(name, f"must be a valid {name}")) for name in FORMATS.keys() - _FORMATS.keys()),
    _constant("qualifiedNamePrefix", NamedFormat(_as_prefix(names.qualified_name), 60)),
    _constant("labelValuePrefix", NamedFormat(_as_prefix(names.label_value), 40)),
    method("validate", [FORMAT, STRING], _TEXTS, lambda named, text: list(named.faults(text)), _VALIDATION),
    method("hasValue", [_TEXTS], BOOL, bool),
    method("value", [_TEXTS], _TEXTS, lambda faults: faults),
)
"""An earlier release had all the formats of schemas, and its `validate` gave a plain list."""
