"""What the node knows of the cluster's Services, and what follows from one: its endpoints and its variables."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

from hushkube.api.kinds import ENDPOINT_SLICES, SERVICES, Kind
from hushkube.api.objects import EMPTY, Key, Object, dig, key_of, labels_of
from hushkube.api.status import ApiError
from hushkube.api.wellknown import SERVICE_NAME_LABEL
from hushkube.client.informer import Informer
from hushkube.node.settings import Uplink

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod, Service

API_SERVICE = ("default", "kubernetes")
RETRY_SECONDS = 30.0

log = logging.getLogger(__name__)


class Endpoint(NamedTuple):
    """One address of a Service that is ready, or that terminates and still serves."""

    address: str
    hostname: str
    node: str
    ports: dict[str, int]
    """By the name of the Service's port."""
    is_ready: bool = True
    for_nodes: tuple[str, ...] = ()
    """The nodes whose pods should prefer it."""


class ServiceView:
    """The node's cache of Services and EndpointSlices. It is empty until the server has answered."""

    def __init__(self, uplink: Uplink) -> None:
        self._uplink = uplink
        self.services: Informer[Any] = Informer(EMPTY)
        self._slices = Informer[Any](EMPTY).index(_service_of)
        self.complete = False
        self.asked = asyncio.Event()
        """Set once the Services are known, or the server has refused to tell."""

    async def run(self, changed: Callable[[Key], object], completed: Callable[[], object]) -> None:
        def service_changed(old: Object | None, new: Object | None) -> None:
            changed(key_of(new or old or EMPTY))

        def slice_changed(old: Object | None, new: Object | None) -> None:
            for key in {*_service_of(old), *_service_of(new)}:
                changed(key)

        with ExitStack() as held:
            self.services = await self._watch(SERVICES, held)
            self.asked.set()
            slices = await self._watch(ENDPOINT_SLICES, held)
            self._slices = slices.index(_service_of)
            self.complete = True
            for informer, handler in ((self.services, service_changed), (slices, slice_changed)):
                informer.subscribe(handler)
                held.callback(informer.unsubscribe, handler)
            completed()
            await asyncio.Future()

    def ready_endpoints(self, key: Key) -> Iterator[Endpoint]:
        return (each for each in self.serving_endpoints(key) if each.is_ready)

    def serving_endpoints(self, key: Key) -> Iterator[Endpoint]:
        for part in self._slices[key]:
            if part["addressType"] != "IPv4":
                continue
            ports = {port.get("name") or "": port["port"] for port in part.get("ports") or () if port.get("port")}
            for each in part.get("endpoints") or ():
                conditions = each.get("conditions") or EMPTY
                is_ready = conditions.get("ready") is not False
                if is_ready or (conditions.get("terminating") and conditions.get("serving") is not False):
                    address = each["addresses"][0]
                    hinted = tuple(node["name"] for node in dig(each, "hints", "forNodes") or ())
                    yield Endpoint(address, each.get("hostname", ""), each.get("nodeName", ""), ports, is_ready, hinted)

    def variables(self, pod: Pod) -> dict[str, str]:
        linked = pod["spec"].get("enableServiceLinks", True)
        neighbours = self.services.in_namespace(pod["metadata"]["namespace"]) if linked else ()
        return service_variables(filter(None, [self.services.get(*API_SERVICE), *neighbours]))

    async def _watch(self, kind: Kind[Any], held: ExitStack) -> Informer[Any]:
        effect = "Services and their names do not work on this node"
        return await watch_when_allowed(self._uplink, kind, held, effect, refused=self.asked.set)


async def watch_when_allowed(
    uplink: Uplink, kind: Kind[Any], held: ExitStack, effect: str, *, refused: Callable[[], object] = tuple, **only: str
) -> Informer[Any]:
    """Ask until the server agrees. The first refusal is logged, with its `effect`."""
    told = False
    while True:
        try:
            informer = await uplink.client.informer(kind, **only)
        except ApiError as error:
            if not told:
                log.warning("%s: %s", effect, error.message)
            told = True
            refused()
            await uplink.env.clock.real.sleep(RETRY_SECONDS)
        else:
            held.callback(uplink.client.release, informer)
            return informer


def cluster_ip(service: Service) -> str:
    """Empty for a Service that is only a name."""
    address: str = service["spec"].get("clusterIP", "")
    return address if "." in address else ""


def service_variables(services: Iterable[Service]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for service in filter(cluster_ip, services):
        name = _variable_name(service["metadata"]["name"])
        address = cluster_ip(service)
        ports = service["spec"]["ports"]
        variables |= {f"{name}_SERVICE_HOST": address, f"{name}_SERVICE_PORT": str(ports[0]["port"])}
        for port in ports:
            number = str(port["port"])
            protocol = port["protocol"].lower()
            url = f"{protocol}://{address}:{number}"
            stem = f"{name}_PORT_{number}_{port['protocol']}"
            variables |= {stem: url, f"{stem}_PROTO": protocol, f"{stem}_PORT": number, f"{stem}_ADDR": address}
            if port is ports[0]:
                variables[f"{name}_PORT"] = url
            if port.get("name"):
                variables[f"{name}_SERVICE_PORT_{_variable_name(port['name'])}"] = number
    return variables


def _variable_name(name: str) -> str:
    return name.upper().replace("-", "_")


def _service_of(part: Object | None) -> list[Key]:
    if part is None:
        return []
    name = labels_of(part).get(SERVICE_NAME_LABEL)
    return [(part["metadata"]["namespace"], name)] if name else []
