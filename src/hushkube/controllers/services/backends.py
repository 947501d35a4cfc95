"""What one pod is to one Service."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import EMPTY, Object, dig, has_condition, is_deleting, is_finished, labels_of
from hushkube.api.values.selectors import NOTHING, Selector, from_labels
from hushkube.controllers.framework.statuses import omit_empty

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod, Service


class Port(NamedTuple):
    """A port of an endpoint, in a form that can be compared and hashed."""

    name: str
    port: int
    protocol: str
    app_protocol: str | None

    def as_object(self) -> Object:
        return omit_empty(name=self.name, port=self.port, protocol=self.protocol, appProtocol=self.app_protocol)

    @classmethod
    def of(cls, port: Object) -> Port:
        return cls(port.get("name", ""), port.get("port", 0), port.get("protocol", "TCP"), port.get("appProtocol"))


class PodEndpoint(NamedTuple):
    """A pod as an endpoint of one Service, in one address family."""

    address: str
    ports: tuple[Port, ...]
    serving: bool
    terminating: bool
    uid: str
    node: str | None
    hostname: str | None


def selector_of(service: Service) -> Selector:
    spec = service["spec"]
    return from_labels(spec["selector"]) if spec.get("selector") and spec.get("type") != "ExternalName" else NOTHING


def family_of(address: str) -> str:
    return "IPv6" if ":" in address else "IPv4"


def families_of(service: Service) -> list[str]:
    return service["spec"].get("ipFamilies") or ["IPv4"]


def labels_for(service: Service) -> dict[str, str]:
    headless = {"service.kubernetes.io/headless": ""} if service["spec"].get("clusterIP") == "None" else EMPTY
    return {**labels_of(service), **headless}


def target_of(service: Service, name: str, backend: PodEndpoint) -> Object:
    return {"kind": "Pod", "namespace": service["metadata"]["namespace"], "name": name, "uid": backend.uid}


def backend_of(service: Service, pod: Pod | None, family: str) -> PodEndpoint | None:
    if pod is None or is_finished(pod):
        return None
    addresses = (dig(pod, "status", "podIP"), *(each["ip"] for each in dig(pod, "status", "podIPs") or ()))
    address = next((each for each in addresses if each and family_of(each) == family), None)
    if address is None:
        return None
    numbers = ((port, _target_port(port, pod)) for port in service["spec"].get("ports", ()))
    ports = tuple(Port.of({**port, "port": number}) for port, number in numbers if number)
    spec = pod["spec"]
    hostname = spec.get("hostname") if spec.get("subdomain") == service["metadata"]["name"] else None
    serving = has_condition(pod, "Ready")
    uid = pod["metadata"]["uid"]
    return PodEndpoint(address, ports, serving, is_deleting(pod), uid, spec.get("nodeName"), hostname)


def _target_port(service_port: Object, pod: Pod) -> int | None:
    target: int | str = service_port.get("targetPort") or service_port["port"]
    if isinstance(target, int):
        return target
    sidecars = (each for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy") == "Always")
    ports = (port for container in (*pod["spec"]["containers"], *sidecars) for port in container.get("ports", ()))
    wanted = target, service_port.get("protocol")
    return next((port["containerPort"] for port in ports if (port.get("name"), port.get("protocol")) == wanted), None)
