"""Services and DNS for a containerd node's pods."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Mapping
from ipaddress import ip_address

from hushkube.base.tasks import background
from hushkube.node.network.addresses import HOLLOW_RANGE, POD_RANGE, Address, block_of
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
        self.bridge = self._switch = switch
        self._peers = None if settings.cri_socket else Peers(uplink, settings.name, switch, self._proxy.revisit_all)

    @property
    def labels(self) -> Mapping[str, str]:
        """For the Node."""
        return self._peers.labels if self._peers else {}

    async def run(self) -> None:
        await self._serve_names(self._switch, self._held)
        async with background(self._proxy.run()):
            await (self._peers.run() if self._peers else asyncio.Future())

    def reaches(self, endpoint: Endpoint) -> bool:
        if super().reaches(endpoint):
            return True
        address = ip_address(endpoint.address)
        if self._peers is None:
            return endpoint.node == self.settings.name or not (address in HOLLOW_RANGE or address in POD_RANGE)
        if address in POD_RANGE:
            peer = self._peers.routed.get(block_of(endpoint.address))
            return peer is not None and endpoint.node in ("", peer.name)
        return any(peer.name == endpoint.node for peer in self._peers.routed.values())  # on that node's host network

    async def dial_endpoint(self, address: Address, kind: int) -> socket.socket:
        if self._peers is not None and _is_a_pod(address[0]):
            return await connected(await self._switch.new_socket(kind), address)
        return await super().dial_endpoint(address, kind)


def _is_a_pod(host: str) -> bool:
    """The API server may be given by name."""
    try:
        return ip_address(host) in POD_RANGE
    except ValueError:
        return False
