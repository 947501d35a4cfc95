"""What ResourceClaims, their templates and DeviceClasses ask for."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import msgspec

from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.status import FieldError, forbidden, invalid, required, too_long
from hushkube.api.values import device_names

book = Rulebook("resource.v1")

MAX_ITEMS = 32
"""Of requests, selectors, constraints or configurations in one list."""
MAX_SUBREQUESTS = 8
MAX_TEXT_BYTES = 10 * 1024
"""Of an expression, or of a driver's parameters."""

_REQUESTS = "ExactDeviceRequest DeviceSubRequest"
_NO_SUCH_REQUEST = (
    "must be the name of a request in the claim or the name of a request and a subrequest separated by '/'"
)


def request_names(devices: Object) -> set[str]:
    """All that a constraint, a configuration or a result may refer to."""
    names = set()
    for request in devices.get("requests") or ():
        names.add(request["name"])
        names.update(f"{request['name']}/{each['name']}" for each in request.get("firstAvailable", ()))
    return names


def request_reference(name: str, known: Collection[str]) -> Faults:
    if name not in known:
        yield invalid("", name, _NO_SUCH_REQUEST)


def references_in(items: Sequence[Object], known: Collection[str]) -> Faults:
    """The faults in the `requests` of constraints or configurations."""
    check = c.all_of(c.max_items(MAX_ITEMS), c.unique(), c.each(lambda name: request_reference(name, known)))
    return c.each(lambda item: c.under("requests", check(item.get("requests", ()))))(items)


def small_object(value: object) -> Faults:
    if len(msgspec.json.encode(value)) > MAX_TEXT_BYTES:
        yield too_long("", MAX_TEXT_BYTES)
    elif not isinstance(value, dict):
        yield invalid("", "<value omitted>", "parameters must be a valid JSON object")


@book.fill(_REQUESTS)
def _one_device(request: Draft) -> None:
    if request.setdefault("allocationMode", "ExactCount") == "ExactCount":
        request.setdefault("count", 1)


@book.check(_REQUESTS)
def _count_suits_mode(request: Object) -> Faults:
    if request["allocationMode"] == "All" and "count" in request:
        yield invalid("count", request["count"], "must not be specified when allocationMode is 'All'")
    elif request["allocationMode"] == "ExactCount" and request["count"] <= 0:
        yield invalid("count", request["count"], "must be greater than zero")


@book.check("DeviceRequest")
def _one_form(request: Object) -> Faults:
    if "exactly" in request and "firstAvailable" in request:
        yield invalid("", None, "exactly one of `exactly` or `firstAvailable` is required, but multiple fields are set")
    elif "exactly" not in request and "firstAvailable" not in request:
        yield required("", "exactly one of `exactly` or `firstAvailable` is required")


@book.check("DeviceClaim")
def _known_requests(devices: Object) -> Faults:
    known = request_names(devices)
    for field in ("constraints", "config"):
        yield from c.under(field, references_in(devices.get(field, ()), known))


@book.check("DeviceConstraint")
def _has_attribute(constraint: Object) -> Faults:
    """Upstream stores `distinctAttribute` although its feature gate is off, and the scheduler then refuses it."""
    if "matchAttribute" not in constraint and "distinctAttribute" not in constraint:
        yield required("matchAttribute")


@book.check("OpaqueDeviceConfiguration")
def _has_parameters(opaque: Object) -> Faults:
    parameters = opaque.get("parameters")
    return c.under("parameters", [required("")] if parameters is None else small_object(parameters))


def _expression(source: str) -> Faults:
    return [too_long("", MAX_TEXT_BYTES)] if len(source.encode()) > MAX_TEXT_BYTES else _compile_faults(source)


@lru_cache(maxsize=64)  # each pod's claim repeats the expressions of its template
def _compile_faults(source: str) -> Sequence[FieldError]:
    from hushkube.api.cel.budget import MAX_CALL_COST
    from hushkube.api.cel.devices import compile_selector, max_size_at
    from hushkube.api.cel.errors import CompileError

    try:
        program = compile_selector(source)
    except CompileError as error:
        return [invalid("", source, str(error))]
    if program.max_cost_with(max_size_at) > MAX_CALL_COST:
        return [forbidden("", "too complex, exceeds cost limit")]
    return ()


def _attribute_with_domain(name: str) -> Faults:
    yield from device_names.property_faults(name)
    if "/" not in name:
        yield invalid("", name, "must include a domain")


_few = c.max_items(MAX_ITEMS)

book.disabled(_REQUESTS, "tolerations capacity")
book.disabled("DeviceClassSpec", "extendedResourceName")
book.fields("DeviceClaim", requests=c.all_of(_few, c.unique("name")), constraints=_few, config=_few)
book.fields("DeviceClassSpec", selectors=_few, config=_few)
book.free("DeviceRequest DeviceSubRequest", "name")
book.fields("DeviceRequest DeviceSubRequest", name=c.dns_label)
book.fields("DeviceRequest", firstAvailable=c.all_of(c.max_items(MAX_SUBREQUESTS), c.unique("name")))
book.fields(_REQUESTS, deviceClassName=c.dns_subdomain, allocationMode=c.one_of("All", "ExactCount"), selectors=_few)
book.needed("DeviceSelector", "cel")
book.free("CELDeviceSelector", "expression")
book.fields("CELDeviceSelector", expression=_expression)
book.fields("DeviceConstraint", matchAttribute=_attribute_with_domain, distinctAttribute=_attribute_with_domain)
book.needed("DeviceClaimConfiguration DeviceClassConfiguration DeviceAllocationConfiguration", "opaque")
book.free("OpaqueDeviceConfiguration", "driver parameters")
book.fields("OpaqueDeviceConfiguration", driver=device_names.driver_faults)
book.kind("DeviceClass", KindRules(generation=("spec",)))
book.kind("ResourceClaimTemplate", KindRules(immutable=("spec",)))
