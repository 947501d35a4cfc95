"""Services and DNS for a containerd node's pods."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Mapping
from ipaddress import ip_address

from hushkube.node.network.addresses import DECLARED_RANGE, FROM_HOST, HOLLOW_RANGE, POD_RANGE, Address, block_of
from hushkube.node.network.node import NodeNetwork
from hushkube.node.network.routed.peers import Peers
from hushkube.node.network.routed.switch import Switch
from hushkube.node.network.services import Endpoint
from hushkube.node.network.sockets import connected
from hushkube.node.settings import NodeSettings, Uplink


class RoutedNetwork(NodeNetwork[Switch]):
    """The network of a containerd node.

    With `cri_socket`, pods are on a network of that containerd's making, which also routes between nodes.
    """

    def __init__(
        self, settings: NodeSettings, uplink: Uplink, address: str, switch: Switch, tasks: asyncio.TaskGroup
    ) -> None:
        super().__init__(settings, uplink, address, switch.subnet, tasks)
        self.namespace = self._switch = switch
        self.host_address = self.subnet.host
        self.own_addresses = self.subnet.gateway, self.subnet.host
        self._peers = None if settings.cri_socket else Peers(uplink, settings.name, switch, self._proxy.revisit_all)

    @property
    def labels(self) -> Mapping[str, str]:
        """For the Node."""
        return self._peers.labels if self._peers else {}

    async def run(self) -> None:
        await self._serve_names(self._switch, self._held)
        self._open_filter()
        async with self._serving():
            await (self._peers.run() if self._peers else asyncio.Future())

    def reaches(self, endpoint: Endpoint) -> bool:
        if super().reaches(endpoint):
            return True
        address = ip_address(endpoint.address)
        if self._peers is None:
            is_pod = any(address in each for each in (HOLLOW_RANGE, DECLARED_RANGE, POD_RANGE))
            return not is_pod or (endpoint.node == self.settings.name and address not in HOLLOW_RANGE)
        if address in POD_RANGE:
            peer = self._peers.routed.get(block_of(endpoint.address))
            return peer is not None and endpoint.node in ("", peer.name)
        return any(peer.name == endpoint.node for peer in self._peers.routed.values())  # on that node's host network

    async def dial_from_host(self, address: Address, kind: int = socket.SOCK_STREAM) -> socket.socket:
        """To a pod of another machine, the connection comes from this node's gateway, to which its answers can go."""
        if self._peers is None:
            return await self.dial(address, kind)
        if _is_a_pod(address[0]) and self._neighbour_with(address[0]) is None:
            return await connected(await self._switch.new_socket(kind), address)
        return await super().dial_from_host(address, kind)

    def _open_filter(self) -> None:
        if self._peers is None:
            self.policies.give_up("its pods are on a network of its containerd's making")
            return
        self.claim(FROM_HOST)
        try:
            netfilter = self._held.enter_context(self._switch.netfilter())
            self._switch.route_between_ports(netfilter)
        except OSError as error:
            self._do_without_nftables(error)
        else:
            self._use_nftables(netfilter)


def _is_a_pod(host: str) -> bool:
    """The API server may be given by name."""
    try:
        return ip_address(host) in POD_RANGE
    except ValueError:
        return False
