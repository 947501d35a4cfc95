"""What every node's network has: Services, DNS and policies, in a namespace that its pods' packets pass through."""

from __future__ import annotations

import asyncio
import logging
import socket
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Hashable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from hushkube.api.objects import Key, is_static
from hushkube.base.tasks import background
from hushkube.client.events import Recorder
from hushkube.node.network.addresses import FROM_HOST, HOLLOW_RANGE, HOST, POD_RANGE, Address, Subnet, is_host
from hushkube.node.network.dns.resolv_conf import DNS_PORT
from hushkube.node.network.dns.server import NameServer
from hushkube.node.network.policy.watch import PolicyWatch
from hushkube.node.network.proxy.kernel import KernelProxy
from hushkube.node.network.proxy.protocol import NodeNamespace
from hushkube.node.network.proxy.rules import Balance, Place
from hushkube.node.network.proxy.services import ServiceProxy
from hushkube.node.network.services import API_SERVICE, Endpoint, ServiceView
from hushkube.node.network.sockets import LOOPBACK, Traffic, connected, host_socket, listening
from hushkube.node.settings import Neighbours, NodeSettings, Uplink

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.network.host_ports import HostPorts

N = TypeVar("N", bound=NodeNamespace)

log = logging.getLogger(__name__)


class NodeNetwork(ABC, Generic[N]):
    """The part of a node's network that all runtimes share: the service proxy, DNS, policies and dialing."""

    def __init__(
        self, settings: NodeSettings, uplink: Uplink, address: str, subnet: Subnet, tasks: asyncio.TaskGroup
    ) -> None:
        """`address` is the machine's."""
        self.settings = settings
        self.uplink = uplink
        self.neighbours: Neighbours[NodeNetwork[Any]] = settings.neighbours or Neighbours([settings.name])
        self.machine_address = address
        self.address = address
        """The node's `InternalIP`."""
        self.host_address = HOST
        """Where pods reach the host."""
        self.own_addresses: Collection[str] = (subnet.gateway,)
        """Where probes and the server's own connections come from. No policy keeps those out."""
        self.published_address = address if ip_address(settings.bind).is_unspecified else settings.bind
        self.subnet = subnet
        self.view = ServiceView(uplink)
        self.traffic = Traffic(tasks, uplink.env.clock.real)
        self.recorder = Recorder("service-proxy", uplink.client, uplink.env)
        self.namespace: N | None = None
        self.kernel_proxy: KernelProxy | None = None
        self.pods: dict[str, Pod] = {}
        """Those with a network of their own, by address. The server may not know the address yet."""
        self.host_ports: list[HostPorts] = []
        """Of the pods that have any."""
        self.policies = PolicyWatch(self)
        self._proxy = ServiceProxy(self)
        self._held = ExitStack()

    @abstractmethod
    async def run(self) -> None:
        """Serve until cancelled."""

    def close(self) -> None:
        self._held.close()
        self.traffic.close()

    @property
    def serves_host(self) -> bool:
        """Whether it is this node that holds node ports and load balancers for its neighbours."""
        return self in self.neighbours.networks[:1]

    @property
    def node_addresses(self) -> Collection[str]:
        """Those at which pods find node ports."""
        return {each.address for each in self.neighbours.networks if not each.address.startswith("127.")}

    def add_pod(self, address: str, pod: Pod) -> None:
        self.pods[address] = pod
        for each in self.neighbours.networks:
            each.policies.address_changed(address)

    async def admit(self, address: str, pod: Pod) -> None:
        """Returns once the policies that concern a pod hold, so that its containers may start. Raises OSError."""
        if address not in self.pods and not is_static(pod):
            await self.policies.catch_up(pod["metadata"]["namespace"])
        self.add_pod(address, pod)
        for each in list(self.neighbours.networks) or [self]:
            await each.policies.applied(without_server=is_static(pod))

    def remove_pod(self, address: str, pod: Pod) -> None:
        if address in self.pods and self.pods[address]["metadata"]["uid"] == pod["metadata"]["uid"]:
            del self.pods[address]
            for each in self.neighbours.networks:
                each.policies.address_changed(address)

    def claim(self, address: str) -> None:
        if self.namespace is not None:
            self.namespace.claim(address)

    def offer_to_pods(self, owner: Hashable, balances: Mapping[Place, Balance]) -> None:
        """Lead the connections that the pods of this node and of its neighbours make to these places."""
        for each in self.neighbours.networks:
            if each.kernel_proxy is not None:
                each.kernel_proxy.put(owner, balances)

    def reaches(self, endpoint: Endpoint) -> bool:
        """The pod address of any other node means nothing here, and must not be looked for on the host's network."""
        if endpoint.node and endpoint.node not in self.neighbours.names:
            return False
        if self.settings.simulate_pods and endpoint.node and ip_address(endpoint.address) in HOLLOW_RANGE:
            return False
        owner = self._neighbour_with(endpoint.address)
        if owner is not None:
            return endpoint.node in ("", owner.settings.name)
        # A neighbour's pods run on while its agent has yet to start, or has stopped a moment before this one.
        is_of_neighbour = endpoint.node not in ("", self.settings.name)
        return is_of_neighbour or ip_address(endpoint.address) not in POD_RANGE

    def forwards_to(self, address: str) -> bool:
        """Whether a pod's packets can get to an endpoint that the node `reaches`, with no relay."""
        return True

    def leads_to_host(self, address: Address) -> bool:
        """Whether it stands for the host's loopback."""
        if address[0] not in self.neighbours.node_hosts:
            return is_host(address[0])
        return any(ports.leads_to_host(address) for each in self.neighbours.networks for ports in each.host_ports)

    def is_served_on_host(self, address: Address) -> bool:
        """Whether an endpoint has the host's port of its own number, by itself or as a `hostPort`."""
        if address[0] == self.machine_address or self.leads_to_host(address):
            return True
        networks = self.neighbours.networks if address[0] in self.neighbours.node_hosts else ()
        return any(ports.holds(address) for each in networks for ports in each.host_ports)

    async def dial(self, address: Address, kind: int = socket.SOCK_STREAM) -> socket.socket:
        """As the node itself. Cluster IPs are reached from the node's namespace, and all else from the host's."""
        host, port = address
        if self.namespace is not None and self.namespace.has_claimed(host):
            return await connected(await self.namespace.new_socket(kind), address)
        *others, last = await _addresses_of(LOOPBACK if is_host(host) else host, port)
        for other in others:
            with suppress(OSError):
                return await connected(host_socket(other, kind), (other, port))
        return await connected(host_socket(last, kind), (last, port))

    async def dial_from_host(self, address: Address, kind: int = socket.SOCK_STREAM) -> socket.socket:
        """Connect to any endpoint that the node `reaches`, on behalf of a client on the host. Raises OSError.

        A pod sees the connection come from `FROM_HOST`, and its policies apply. One that they refuse is never
        answered, so the caller needs a time limit.
        """
        owner = self._neighbour_behind(address)
        if owner is None:
            return await self.dial(address, kind)
        namespace = await owner.namespace_for_pod(address[0])
        return await connected(await namespace.new_socket(kind), address, source=FROM_HOST)

    async def dial_endpoint(self, address: Address, kind: int) -> socket.socket:
        if self.namespace is not None and self.namespace.has_claimed(address[0]):
            raise OSError(f"{address[0]} is a cluster IP, so connections to it could go round for ever")
        return await self.dial_from_host(address, kind)

    async def namespace_for_pod(self, address: str) -> N:
        """Raises OSError."""
        if self.namespace is None:
            raise OSError(f"{address} is a pod's address, and its node has no pod network")
        return self.namespace

    def _neighbour_with(self, address: str) -> NodeNetwork[Any] | None:
        return next((each for each in (self, *self.neighbours.networks) if address in each.subnet), None)

    def _neighbour_behind(self, address: Address) -> NodeNetwork[Any] | None:
        """The node whose namespace routes to this port of a pod, which may be one with `hostNetwork`."""
        if address[0] in self.neighbours.node_hosts and not self.leads_to_host(address):
            return next((each for each in (self, *self.neighbours.networks) if each.address == address[0]), None)
        return self._neighbour_with(address[0])

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        networks = self.neighbours.networks
        networks.append(self)
        self._neighbours_changed()
        watching = self.view.run(self._service_changed, self._proxy.revisit_all)
        try:
            async with background(watching, self._proxy.run(), self.policies.run(), self.recorder.run()):
                yield
        finally:
            networks.remove(self)
            self._neighbours_changed()

    def _neighbours_changed(self) -> None:
        for each in self.neighbours.networks:
            each._proxy.revisit_all()

    def _service_changed(self, key: Key) -> None:
        self._proxy.changed(key)
        if key == API_SERVICE:
            self.policies.rules_changed()

    def _use_nftables(self, netfilter: socket.socket) -> None:
        self.kernel_proxy = KernelProxy(netfilter, self.subnet, self._relay_services)
        self._held.callback(self.kernel_proxy.close)
        for each in {self, *self.neighbours.networks}:
            for ports in each.host_ports:
                self.kernel_proxy.put(ports, ports.balances)
        self.policies.enforce_with(netfilter)

    def _do_without_nftables(self, error: OSError) -> None:
        self._relay_services(error)
        self.policies.give_up(f"its kernel lacks nftables ({error.strerror or error})")

    def _relay_services(self, error: OSError) -> None:
        effect = "Services are relayed by the node, which is slower and hides the client's address"
        log.warning("this kernel does not take the node's nftables rules (%s): %s", error.strerror or error, effect)
        self.kernel_proxy = None
        self._proxy.revisit_all()

    async def _serve_names(self, namespace: N, held: ExitStack) -> None:
        for host, view in ((self.subnet.gateway, self.view), (self.subnet.forwarder, None)):
            place = host, DNS_PORT
            datagrams = held.enter_context(listening(await namespace.new_socket(socket.SOCK_DGRAM), place))
            streams = held.enter_context(listening(await namespace.new_socket(socket.SOCK_STREAM), place))
            server = NameServer(datagrams, streams, self.traffic, view, self.settings.resolvers, self.host_address)
            held.callback(server.close)


async def _addresses_of(host: str, port: int) -> list[str]:
    with suppress(ValueError):
        return [str(ip_address(host))]
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]
