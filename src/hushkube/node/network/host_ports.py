"""One pod's ports on the host, and at its node's address."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hushkube.node.network.addresses import Address
from hushkube.node.network.node import NodeNetwork
from hushkube.node.network.proxy.backends import Backends
from hushkube.node.network.proxy.relay import Relay, relay
from hushkube.node.network.proxy.rules import Balance, Place
from hushkube.node.network.sockets import KINDS, host_socket, listening

if TYPE_CHECKING:
    from hushkube.api.generated.types import ContainerPort, Pod

log = logging.getLogger(__name__)


class HostPorts:
    """Listens at a pod's `hostPort`s, and relays what arrives to the pod.

    Pods of neighbouring nodes may have the same port, as those of a DaemonSet do. Each is reached at its own node's
    address. On the host the first has the port, and hands it on when it goes.
    """

    def __init__(self, node: NodeNetwork[Any]) -> None:
        self._node = node
        self._targets: dict[Place, Address] = {}
        self._relays: dict[Place, Relay] = {}
        self.balances: dict[Place, Balance] = {}
        """What other pods find at the node's address."""

    def open(self, pod: Pod, address: str) -> None:
        """Those that are not open yet. Raises OSError."""
        node = self._node
        for port in _host_ports(pod):
            place = Place(port.get("hostIP") or node.settings.bind, port["protocol"], port["hostPort"])
            if place in self._targets:
                continue
            target = address, port["containerPort"]
            is_for_pods = place.address == node.address != node.machine_address  # the host lacks that address
            if not is_for_pods and not any(place in other._relays for other in self._of_other_nodes()):
                self._listen(place, target)
            if not self._targets:
                node.host_ports.append(self)
            self._targets[place] = target
            if port.get("hostIP", "") in ("", "0.0.0.0", node.address) and node.address in node.node_addresses:
                self.balances[place._replace(address=node.address)] = Balance((target,))
                node.offer_to_pods(self, self.balances)

    def close(self) -> None:
        if not self._targets:
            return
        self._targets = {}
        self.balances = {}
        self._node.host_ports.remove(self)
        self._node.offer_to_pods(self, {})
        while self._relays:
            place, listener = self._relays.popitem()
            listener.close()
            self._hand_on(place)

    def _hand_on(self, place: Place) -> None:
        heir = next((other for other in self._of_other_nodes() if place in other._targets), None)
        if heir is not None:
            try:
                heir._listen(place, heir._targets[place])
            except OSError as error:
                log.warning("%s", error)

    def _of_other_nodes(self) -> Iterator[HostPorts]:
        return (ports for each in self._node.neighbours.networks if each is not self._node for ports in each.host_ports)

    def _listen(self, place: Place, target: Address) -> None:
        host, protocol, port = place
        try:
            handle = listening(host_socket(host, KINDS[protocol]), (host, port))
        except OSError as error:
            raise OSError(f"cannot open the host port {host}:{port}/{protocol}: {error.strerror}") from None
        traffic = self._node.traffic
        self._relays[place] = relay(handle, Backends(traffic.clock, [target]), traffic, self._node.dial_from_host)


def _host_ports(pod: Pod) -> Iterator[ContainerPort]:
    sidecars = (each for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy") == "Always")
    for container in (*sidecars, *pod["spec"]["containers"]):
        yield from (port for port in container.get("ports", ()) if port.get("hostPort") and port["protocol"] in KINDS)
