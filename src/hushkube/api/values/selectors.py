"""Label and field selectors."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hushkube.api.objects import Object
from hushkube.api.status import BadRequest
from hushkube.api.values import names

MAX_LENGTH = 64 * 1024

_INTEGER = re.compile("[-+]?[0-9]{1,18}")
_WORD = r"[^\s!=<>(),]"
_TERM = (
    rf"\s*+(?:!\s*+(?P<absent>{_WORD}++)|(?P<key>{_WORD}++)\s*+"
    rf"(?:(?P<sign>==|=|!=|<|>)\s*+(?P<value>{_WORD}*+)|(?P<word>in|notin)\s*+\((?P<values>[^()]*+)\))?)"
    r"\s*+(?P<end>,|\Z)"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


class Requirement(NamedTuple):
    """One condition of a label selector, on one key."""

    key: str
    operator: str
    """In, NotIn, Exists, DoesNotExist, Gt or Lt. `a=b` is In with one value."""
    values: tuple[str, ...] = ()
    sign: str = ""
    """`=`, `==` or `!=`, if it was written that way. It only affects printing."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or len(self.values) != 1 or not all(map(_INTEGER.fullmatch, (value, *self.values))):
            return False
        return int(value) > int(self.values[0]) if self.operator == "Gt" else int(value) < int(self.values[0])

    def __str__(self) -> str:
        sign = self.sign or {"Gt": ">", "Lt": "<"}.get(self.operator)
        if sign:
            return f"{self.key}{sign}{self.values[0]}"
        if self.operator in ("In", "NotIn"):
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class Selector(NamedTuple):
    """A label selector. It matches the labels that meet all of its requirements."""

    requirements: tuple[Requirement, ...] = ()
    nothing: bool = False
    """True for the selector that matches no object at all."""

    @property
    def empty(self) -> bool:
        """Whether it matches every object."""
        return not self.requirements and not self.nothing

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:
            if not requirement.matches(labels):
                return False
        return not self.nothing

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


EVERYTHING = Selector()
NOTHING = Selector(nothing=True)


def _selector(requirements: Iterable[Requirement]) -> Selector:
    return Selector(tuple(sorted(requirements, key=lambda requirement: requirement.key)))


def from_labels(labels: Mapping[str, str]) -> Selector:
    return _selector(Requirement(key, "In", (value,), "=") for key, value in labels.items())


def from_label_selector(selector: Object | None) -> Selector:
    if selector is None:
        return NOTHING
    expressions = (
        Requirement(term["key"], term["operator"], tuple(sorted(term.get("values", ()))))
        for term in selector.get("matchExpressions", ())
    )
    return _selector((*from_labels(selector.get("matchLabels", {})).requirements, *expressions))


def parse_labels(text: str) -> Selector:
    _check_length(text)
    requirements = []
    position = 0
    more = bool(text.strip())
    while more:
        term = re.compile(_TERM).match(text, position)
        if term is None:
            raise BadRequest(f"unable to parse requirement: {text[position:][:100]!r} is not a label selector")
        requirements.append(_checked(_requirement(term)))
        position = term.end()
        more = bool(term["end"])
    return _selector(requirements)


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    sign = term["sign"]
    if sign:
        return Requirement(term["key"], _OPERATORS[sign], (term["value"],), sign)
    if term["word"]:
        values = {value.strip() for value in term["values"].split(",")}
        return Requirement(term["key"], _OPERATORS[term["word"]], tuple(sorted(values)))
    return Requirement(term["key"], "Exists")


def _checked(requirement: Requirement) -> Requirement:
    faults = [(requirement.key, why) for why in names.qualified_name(requirement.key)]
    faults += [(value, why) for value in requirement.values for why in names.label_value(value)]
    if requirement.operator in ("Gt", "Lt") and not _INTEGER.fullmatch(requirement.values[0]):
        faults.append((requirement.values[0], "must be an integer"))
    if faults:
        raise BadRequest(f"unable to parse requirement: {faults[0][0][:100]!r}: {faults[0][1]}")
    return requirement


class FieldTerm(NamedTuple):
    """One condition of a field selector: `field=value`, or `field!=value` if `equal` is false."""

    field: str
    value: str
    equal: bool


def parse_fields(text: str) -> tuple[FieldTerm, ...]:
    _check_length(text)
    terms = []
    for part in re.findall(r"(?s)(?:\\.?|[^,\\])+", text):
        term = re.fullmatch(r"([^=]*?)(!=|==|=)((?:\\[\\,=]|[^\\=])*)", part)
        if term is None:
            raise BadRequest(f"invalid selector: can't understand {part[:100]!r}")
        terms.append(FieldTerm(term[1], re.sub(r"\\(.)", r"\1", term[3]), term[2] != "!="))
    return tuple(dict.fromkeys(terms))


def _check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise BadRequest(f"a selector may not be longer than {MAX_LENGTH} characters")
