"""One pod's ports on the host, and at its node's address."""

from __future__ import annotations

import errno
import logging
import socket
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from hushkube.node.network.addresses import HOST, Address, is_local_node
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
        self._pod: Pod
        self._targets: dict[Place, Address] = {}
        self._relays: dict[Place, Relay] = {}
        self._moved: set[Place] = set()
        self._in_node_host: dict[Place, Relay] = {}
        self.balances: dict[Place, Balance] = {}
        """What other pods find at the node's address."""

    def open(self, pod: Pod, address: str) -> None:
        """Those that are not open yet. Raises OSError."""
        node = self._node
        self._pod = pod
        for port in _host_ports(pod):
            place = self._place_of(port)
            if place in self._targets:
                continue
            target = address, port["containerPort"]
            is_for_pods = place.address == node.address != node.machine_address  # the host lacks that address
            if not is_for_pods and not any(place in other._relays for other in self._of_other_nodes()):
                self._listen(place, target)
            self._register()
            self._targets[place] = target
            if port.get("hostIP", "") in ("", "0.0.0.0", node.address) and node.address in node.node_addresses:
                self._offer(place, target)

    async def open_in_node_host(self, new_socket: Callable[[int], Awaitable[socket.socket]]) -> None:
        """After `open`. In the node's own network, its address and its loopback are local, so no rule sees them.

        Raises OSError.
        """
        node = self._node
        for port in _host_ports(self._pod):
            place = Place(port.get("hostIP") or "0.0.0.0", port["protocol"], port["hostPort"])
            if place in self._in_node_host:
                continue
            handle = await new_socket(KINDS[place.protocol])
            try:
                listening(handle, (place.address, place.port))
            except OSError as error:
                log.warning("pods with hostNetwork do not reach the host port %s: %s", place.port, error.strerror)
            else:
                backends = Backends(node.traffic.clock, [self._targets[self._place_of(port)]])
                self._in_node_host[place] = relay(handle, backends, node.traffic, node.dial)

    def lead_to_host(self, pod: Pod) -> None:
        """For a pod on the machine's network, which listens by itself: its node's address keeps leading there."""
        node = self._node
        for port in _host_ports(pod) if is_local_node(node.address) and not self.balances else ():
            self._register()
            self._offer(Place(node.address, port["protocol"], port["hostPort"]), (HOST, port["hostPort"]))

    def leads_to_host(self, address: Address) -> bool:
        on_host = Balance(((HOST, address[1]),))
        return any((at.address, at.port) == address and to == on_host for at, to in self.balances.items())

    def holds(self, target: Address) -> bool:
        """Whether it relays to the target from the very port of the host that was asked for."""
        return any(self._targets[place] == target for place in self._relays.keys() - self._moved)

    def close(self) -> None:
        if self not in self._node.host_ports:
            return
        self._targets = {}
        self._moved = set()
        self.balances = {}
        self._node.host_ports.remove(self)
        self._node.offer_to_pods(self, {})
        while self._in_node_host:
            self._in_node_host.popitem()[1].close()
        while self._relays:
            place, listener = self._relays.popitem()
            listener.close()
            self._hand_on(place)

    def _place_of(self, port: ContainerPort) -> Place:
        return Place(port.get("hostIP") or self._node.settings.bind, port["protocol"], port["hostPort"])

    def _register(self) -> None:
        if self not in self._node.host_ports:
            self._node.host_ports.append(self)

    def _offer(self, place: Place, target: Address) -> None:
        self.balances[place._replace(address=self._node.address)] = Balance((target,))
        self._node.offer_to_pods(self, self.balances)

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
            handle = self._bind(place)
        except OSError as error:
            raise OSError(f"cannot open the host port {host}:{port}/{protocol}: {error.strerror}") from None
        traffic = self._node.traffic
        self._relays[place] = relay(handle, Backends(traffic.clock, [target]), traffic, self._node.dial_from_host)

    def _bind(self, place: Place) -> socket.socket:
        """Any free port stands in for one that this user may not open.

        So it does for a taken one, if the pod has `hostNetwork`: it has asked for its node's port, not the machine's.
        """
        host, protocol, port = place
        try:
            return listening(host_socket(host, KINDS[protocol]), (host, port))
        except PermissionError:
            why = "This user may not open"
        except OSError as error:
            if error.errno != errno.EADDRINUSE or not self._pod["spec"].get("hostNetwork"):
                raise
            why = "Another program has the host's"
        handle = listening(host_socket(host, KINDS[protocol]), (host, 0))
        self._moved.add(place)
        shown = self._node.published_address if host == self._node.settings.bind else host
        message = f"{why} port {port}/{protocol}: it is at {shown}:{handle.getsockname()[1]}"
        self._node.recorder.record(self._pod, "Warning", "PortMoved", message)
        return handle


def _host_ports(pod: Pod) -> Iterator[ContainerPort]:
    sidecars = (each for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy") == "Always")
    for container in (*sidecars, *pod["spec"]["containers"]):
        yield from (port for port in container.get("ports", ()) if port.get("hostPort") and port["protocol"] in KINDS)
