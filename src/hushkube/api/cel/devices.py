"""The selectors of dynamic resource allocation: expressions about one `device`."""

from __future__ import annotations

from typing import Any

from hushkube.api.cel import types as t
from hushkube.api.cel.errors import CompileError
from hushkube.api.cel.library.quantities import QUANTITY, parse_amount
from hushkube.api.cel.library.versions import parse_version
from hushkube.api.cel.program import Program, compile_expression
from hushkube.api.cel.values import MapWithDefault
from hushkube.api.objects import EMPTY, Object
from hushkube.api.values import device_names

_DEVICE = t.object_of(
    "kubernetes.DRADevice",
    {
        "driver": t.STRING,
        "attributes": t.map_of(t.STRING, t.map_of(t.STRING, t.DYN)),
        "capacity": t.map_of(t.STRING, t.map_of(t.STRING, QUANTITY)),
    },
)


def compile_selector(source: str, *, stored: bool = False) -> Program:
    """Raises CompileError."""
    program = compile_expression(source, {"device": _DEVICE}, stored=stored, with_bind=True)
    if program.type not in (t.BOOL, t.DYN):
        raise CompileError(f"must evaluate to bool or the unknown type, not {program.type}")
    return program


def max_size_at(path: tuple[str, ...]) -> int | None:
    """The bounds from which upstream estimates a selector's cost."""
    match path:
        case ("device", "driver") | ("device", "attributes" | "capacity", "@keys"):
            return device_names.MAX_DOMAIN_LENGTH
        case ("device", "attributes" | "capacity") | ("device", "attributes" | "capacity", "@values"):
            return device_names.MAX_PROPERTIES
        case ("device", "attributes" | "capacity", "@values", "@keys"):
            return device_names.MAX_ID_LENGTH
        case ("device", "attributes", "@values", _):
            return device_names.MAX_VALUE_BYTES
        case ("device",) | ("device", "capacity", "@values", "@values"):
            return 0
    return None


def variables_of(driver: str, device: Object) -> dict[str, Any]:
    """What a selector sees. Raises ValueError."""
    attributes = {name: _value(attribute) for name, attribute in device.get("attributes", EMPTY).items()}
    capacity = {name: parse_amount(amount["value"]) for name, amount in device.get("capacity", EMPTY).items()}
    fields = {"driver": driver, "attributes": _by_domain(attributes, driver), "capacity": _by_domain(capacity, driver)}
    return {"device": fields}


def _value(attribute: Object) -> object:
    if "version" in attribute:
        return parse_version(attribute["version"])
    return next(iter(attribute.values()), None)


def _by_domain(values: Object, driver: str) -> MapWithDefault:
    """A name without a domain has the driver's."""
    domains = MapWithDefault()
    for name, value in values.items():
        domain, _, identifier = name.rpartition("/")
        domains.setdefault(domain or driver, {})[identifier] = value
    return domains
