"""The status that a StatusRule gives an object. No I/O."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import Any

from hushkube.api.conditions import conditions_of, with_condition
from hushkube.api.hollow.rules import draw
from hushkube.api.objects import EMPTY, Object, find_condition, key_of, timestamp

VARIABLE = re.compile(r"\$\(([A-Z_]+)\)")
VARIABLES = ("NAME", "NAMESPACE", "IP", "NOW", "GENERATION")
ADDRESSES = IPv4Network("100.64.0.0/10")


def has_fields(obj: Object, fields: Object) -> bool:
    return all(_field(obj, path) == wanted for path, wanted in fields.items())


def claims(spec: Object) -> frozenset[str]:
    """The fields and conditions that a rule sets. Two rules that share none do not disagree."""
    return frozenset((*spec.get("status", ()), *(f"conditions.{each['type']}" for each in spec.get("conditions", ()))))


def status_patch(spec: Object, obj: Object, now: float) -> Object:
    """A merge patch of the object's status. It is empty if the status already says what the rule does."""
    current = obj.get("status") or EMPTY
    patch = {
        name: filled(template, obj, now)
        for name, template in spec.get("status", EMPTY).items()
        if not _shows(current.get(name), template, obj)
    }
    unmet = [wanted for wanted in _conditions(spec) if not _has_condition(obj, wanted)]
    if unmet:
        stamps = {"lastTransitionTime": timestamp(now)}
        if "generation" in obj["metadata"]:
            stamps["observedGeneration"] = obj["metadata"]["generation"]
        conditions = conditions_of(obj)
        for wanted in unmet:
            conditions = with_condition(conditions, {**filled(wanted, obj, now), **stamps})
        patch["conditions"] = conditions
    return patch


def filled(template: Any, obj: Object, now: float) -> Any:
    """With the variables replaced. `$(GENERATION)` alone becomes a number."""
    if isinstance(template, dict):
        return {name: filled(part, obj, now) for name, part in template.items()}
    if isinstance(template, list):
        return [filled(part, obj, now) for part in template]
    if template == "$(GENERATION)":
        return obj["metadata"].get("generation", 1)
    if isinstance(template, str):
        return VARIABLE.sub(lambda found: _value_of(found[1], obj, now), template)
    return template


def _value_of(variable: str, obj: Object, now: float) -> str:
    namespace, name = key_of(obj)
    if variable == "IP":
        return str(ADDRESSES[int(draw(f"{namespace}/{name}") * ADDRESSES.num_addresses)])
    generation = str(obj["metadata"].get("generation", 1))
    return {"NAME": name, "NAMESPACE": namespace, "NOW": timestamp(now), "GENERATION": generation}[variable]


def _conditions(spec: Object) -> Iterator[Object]:
    for given in spec.get("conditions", ()):
        yield {"status": "True", "reason": "Simulated", "message": "", **given}


def _has_condition(obj: Object, wanted: Object) -> bool:
    found = find_condition(obj, wanted["type"])
    generation = obj["metadata"].get("generation")
    if found is None or found.get("observedGeneration", generation) != generation:
        return False
    return _shows(found, wanted, obj)


def _shows(value: Any, template: Any, obj: Object) -> bool:
    """The server adds defaults and leaves out what is empty, and any time will do for `$(NOW)`."""
    if value is None:
        return template in (None, "", [], {})
    if isinstance(template, dict):
        return isinstance(value, dict) and all(_shows(value.get(name), part, obj) for name, part in template.items())
    if isinstance(template, list):
        is_alike = isinstance(value, list) and len(value) == len(template)
        return is_alike and all(_shows(item, part, obj) for item, part in zip(value, template, strict=True))
    return (isinstance(template, str) and "$(NOW)" in template) or bool(value == filled(template, obj, 0))


def _field(obj: Object, path: str) -> str:
    """In a list of conditions, a step is a type, and leads to that condition's status."""
    value: Any = obj
    for step in path.removeprefix(".").split("."):
        if isinstance(value, list):
            typed = (each for each in value if isinstance(each, dict) and each.get("type") == step)
            value = next(typed, EMPTY).get("status")
        else:
            value = value.get(step) if isinstance(value, dict) else None
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)
