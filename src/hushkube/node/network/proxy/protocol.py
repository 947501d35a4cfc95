"""What the service proxy needs of the network that it serves."""

from __future__ import annotations

import socket
from collections.abc import Collection
from typing import Any, Protocol

from hushkube.client.events import Recorder
from hushkube.node.network.addresses import Address
from hushkube.node.network.proxy.kernel import KernelProxy
from hushkube.node.network.services import Endpoint, ServiceView
from hushkube.node.network.sockets import Traffic
from hushkube.node.settings import Neighbours, NodeSettings, Uplink


class NodeNamespace(Protocol):
    """The node's own network namespace."""

    def claim(self, address: str) -> None:
        """Make a Service's address the node's own, for good: wherever nothing listens, pods are refused at once."""

    def has_claimed(self, address: str) -> bool: ...

    async def new_socket(self, kind: int) -> socket.socket:
        """IPv4, and non-blocking."""


class ProxiedNetwork(Protocol):
    """A node's network, as the service proxy sees it."""

    settings: NodeSettings
    uplink: Uplink
    neighbours: Neighbours[Any]
    published_address: str
    """The one that a LoadBalancer Service shows in its status."""
    view: ServiceView
    traffic: Traffic
    recorder: Recorder
    kernel_proxy: KernelProxy | None

    @property
    def namespace(self) -> NodeNamespace | None:
        """None until the node has had a pod."""

    @property
    def serves_host(self) -> bool: ...

    @property
    def node_addresses(self) -> Collection[str]: ...

    def claim(self, address: str) -> None: ...

    def reaches(self, endpoint: Endpoint) -> bool: ...

    def forwards_to(self, address: str) -> bool: ...

    def leads_to_host(self, address: Address) -> bool: ...

    def is_served_on_host(self, address: Address) -> bool: ...

    async def dial_endpoint(self, address: Address, kind: int) -> socket.socket: ...
