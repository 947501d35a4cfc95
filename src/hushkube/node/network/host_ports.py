"""One pod's ports on the host."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hushkube.node.network.node import NodeNetwork
from hushkube.node.network.proxy.backends import Backends
from hushkube.node.network.proxy.relay import Relay, relay
from hushkube.node.network.sockets import KINDS, host_socket, listening

if TYPE_CHECKING:
    from hushkube.api.generated.types import ContainerPort, Pod


class HostPorts:
    """Listens at a pod's `hostPort`s, and relays what arrives to the pod."""

    def __init__(self, node: NodeNetwork[Any]) -> None:
        self._node = node
        self._relays: dict[tuple[str, int, str], Relay] = {}

    def open(self, pod: Pod, address: str) -> None:
        """Those that are not open yet. Raises OSError."""
        node = self._node
        for port in _host_ports(pod):
            host = port.get("hostIP") or node.settings.bind
            number = port["hostPort"]
            protocol = port["protocol"]
            key = (host, number, protocol)
            if key not in self._relays:
                try:
                    handle = listening(host_socket(host, KINDS[protocol]), (host, number))
                except OSError as error:
                    raise OSError(f"cannot open the host port {host}:{number}/{protocol}: {error.strerror}") from None
                backends = Backends(node.traffic.clock, [(address, port["containerPort"])])
                self._relays[key] = relay(handle, backends, node.traffic, node.dial)

    def close(self) -> None:
        while self._relays:
            self._relays.popitem()[1].close()


def _host_ports(pod: Pod) -> Iterator[ContainerPort]:
    sidecars = (each for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy") == "Always")
    for container in (*sidecars, *pod["spec"]["containers"]):
        yield from (port for port in container.get("ports", ()) if port.get("hostPort") and port["protocol"] in KINDS)
