"""The cluster IPs and node ports of imported Services."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network

from hushkube.api.objects import Object, key_of, with_fields, with_spec
from hushkube.api.status import Conflict
from hushkube.api.values.names import ip_version
from hushkube.registry.settings import ApiSettings


class ServiceNumbers:
    """Lets each Service keep its cluster IP and node ports, and finds others for those that are taken or missing."""

    def __init__(self, settings: ApiSettings, stored: Iterable[Object], imported: Iterable[Object]) -> None:
        self._holders: dict[object, tuple[str, str]] = {}
        for service in (*stored, *imported):
            for number in _numbers_of(service["spec"]):
                self._holders.setdefault(number, key_of(service))
        self._addresses = map(str, IPv4Network(settings.service_range).hosts())
        self._ports = iter(settings.node_ports)

    def settle(self, service: Object) -> Object:
        """Raises Conflict if a range is full."""
        spec = service["spec"]
        if spec["type"] == "ExternalName":
            return service
        replaced = {
            number: self._free(self._ports, "node port")
            for number in dict.fromkeys(_ports_of(spec))
            if self._holders[number] != key_of(service)
        }
        if replaced:
            ports = [with_fields(each, nodePort=_after(replaced, each.get("nodePort"))) for each in spec["ports"]]
            health_port = _after(replaced, spec.get("healthCheckNodePort"))
            service = with_spec(service, ports=ports, healthCheckNodePort=health_port)
        address = spec.get("clusterIP", "")
        if address == "None" or (ip_version(address) and self._holders[address] == key_of(service)):
            return service
        address = self._free(self._addresses, "cluster IP")
        single_stack = {"ipFamilies": ["IPv4"], "ipFamilyPolicy": "SingleStack"}
        return with_spec(service, clusterIP=address, clusterIPs=[address], **single_stack)

    def _free(self, candidates: Iterator[object], what: str) -> object:
        for number in candidates:
            if number not in self._holders:
                return number
        raise Conflict(f"this cluster has no {what} left for all the Services of the import")


def _after(replaced: dict[object, object], port: object) -> object:
    return replaced.get(port, port)


def _ports_of(spec: Object) -> Iterator[object]:
    return filter(None, (spec.get("healthCheckNodePort"), *(port.get("nodePort") for port in spec.get("ports", ()))))


def _numbers_of(spec: Object) -> Iterator[object]:
    yield from _ports_of(spec)
    if "clusterIP" in spec:
        yield spec["clusterIP"]
