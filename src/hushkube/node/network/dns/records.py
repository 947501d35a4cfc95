"""The cluster's DNS names, worked out from Services and their endpoints when they are asked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import IPv4Address
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import Object, key_of
from hushkube.node.network.addresses import POD_RANGE
from hushkube.node.network.dns.resolv_conf import DOMAIN
from hushkube.node.network.services import Endpoint, ServiceView, cluster_ip

if TYPE_CHECKING:
    from hushkube.api.generated.types import Service

ZONE = tuple(DOMAIN.split("."))


class DnsRecord(NamedTuple):
    """One record of a name in the cluster's zone."""

    kind: str
    value: str
    """As in a zone file."""


def lookup(view: ServiceView, labels: Sequence[str]) -> list[DnsRecord] | None:
    """All the records of a name in the zone, which is given without the zone. None if there is no such name."""
    match labels:
        case [] | ["svc" | "pod"] | [_, "pod"]:
            return []
        case [namespace, "svc"]:
            return [] if view.services.in_namespace(namespace) else None
        case [dashed, _, "pod"]:
            address = _address(dashed.split("-"))
            return [DnsRecord("A", str(address))] if address else None
        case [*prefix, name, namespace, "svc"] if service := view.services.get(namespace, name):
            return list(dict.fromkeys(_of_service(view, service, prefix))) or None
    return None


def reverse_lookup(view: ServiceView, labels: Sequence[str]) -> list[DnsRecord] | None:
    """For a name under in-addr.arpa, given without that. None if the address is not the cluster's."""
    address = _address(labels[::-1])
    if address is None:
        return None
    text = str(address)
    names = [_name(service) for service in view.services if cluster_ip(service) == text]
    if names:
        return [DnsRecord("PTR", name) for name in names]
    if address not in POD_RANGE:
        return None
    for service in view.services:
        named = (each for each in view.ready_endpoints(key_of(service)) if each.address == text and each.hostname)
        names += [f"{each.hostname}.{_name(service)}" for each in named]
    return [DnsRecord("PTR", name) for name in names]


def _of_service(view: ServiceView, service: Service, prefix: Sequence[str]) -> Iterator[DnsRecord]:
    spec = service["spec"]
    endpoints = view.ready_endpoints(key_of(service))
    match prefix:
        case [] if spec.get("type") == "ExternalName":
            yield DnsRecord("CNAME", spec["externalName"].rstrip(".") + ".")
        case [] if cluster_ip(service):
            yield DnsRecord("A", spec["clusterIP"])
        case []:
            yield from (DnsRecord("A", each.address) for each in endpoints)
            yield from _servers(view, service, spec.get("ports", ()))
        case [host]:
            yield from (DnsRecord("A", each.address) for each in endpoints if _label(each) == host)
        case [name, protocol]:
            wanted = [port for port in spec.get("ports", ()) if _srv_labels(port) == (name, protocol)]
            yield from _servers(view, service, wanted)


def _servers(view: ServiceView, service: Service, ports: Sequence[Object]) -> Iterator[DnsRecord]:
    for port in ports:
        if cluster_ip(service):
            yield DnsRecord("SRV", f"0 100 {port['port']} {_name(service)}")
            continue
        for each in view.ready_endpoints(key_of(service)):
            number = each.ports.get(port.get("name", ""))
            if number:
                yield DnsRecord("SRV", f"0 100 {number} {_label(each)}.{_name(service)}")


def _srv_labels(port: Object) -> tuple[str, str] | None:
    return (f"_{port['name']}", f"_{port['protocol'].lower()}") if port.get("name") else None


def _name(service: Service) -> str:
    namespace, name = key_of(service)
    return f"{name}.{namespace}.svc.{DOMAIN}."


def _label(endpoint: Endpoint) -> str:
    return endpoint.hostname or endpoint.address.replace(".", "-")


def _address(parts: Sequence[str]) -> IPv4Address | None:
    with suppress(ValueError):
        return IPv4Address(".".join(parts))
    return None
