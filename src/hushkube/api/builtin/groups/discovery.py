"""EndpointSlices."""

from itertools import islice

from hushkube.api.builtin.groups.core.services import routable_address
from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.status import MAX_CAUSES, duplicate, invalid, required
from hushkube.api.values import names as formats

book = Rulebook("discovery.v1")

book.free("EndpointSlice", "endpoints")
book.fields("EndpointSlice", endpoints=c.max_items(1000))
book.defaults("EndpointPort", name="", protocol="TCP")
book.fields("EndpointPort", name=c.unless_empty(c.dns_label), appProtocol=c.qualified_name)
book.disabled("Endpoint", "deprecatedTopology")


def _address(address: str, family: str) -> Faults:
    if family == "FQDN":
        return c.dns_subdomain(address.removesuffix("."))
    if family in ("IPv4", "IPv6") and formats.ip_version(address) not in (0, int(family[-1])):
        return [invalid("", address, f"must be an {family} address")]
    return routable_address(address) if family in ("IPv4", "IPv6") else ()


def _endpoint(endpoint: Object, family: str) -> Faults:
    addresses = endpoint["addresses"]
    if not addresses:
        yield required("addresses", "must contain at least 1 address")
    yield from c.under("addresses", c.all_of(c.max_items(100), c.each(lambda a: _address(a, family)))(addresses or ()))
    for field, check in (("nodeName", c.dns_subdomain), ("hostname", c.dns_label)):
        if field in endpoint:
            yield from c.under(field, check(endpoint[field]))


def _slice(slice_: Object, old: Object | None, subresource: str) -> Faults:
    """The endpoints that are the stored ones have been checked before."""
    stored = old["endpoints"] if old and old["addressType"] == slice_["addressType"] else None
    known = set(map(id, stored or ()))
    for index, endpoint in enumerate(slice_["endpoints"] or ()):
        if id(endpoint) not in known:
            yield from c.under(f"endpoints[{index}]", _endpoint(endpoint, slice_["addressType"]))
    names = set()
    for index, port in enumerate(slice_["ports"] or ()):
        if port["name"] in names:
            yield duplicate(f"ports[{index}].name", port["name"])
        names.add(port["name"])


book.kind(
    "EndpointSlice",
    KindRules(
        generation=("endpoints", "ports", "metadata.labels"),
        immutable=("addressType",),
        check=lambda *given: islice(_slice(*given), MAX_CAUSES),
    ),
)
