"""The node's own network namespace: the pods' bridge, a link to the host, and a tunnel to other nodes.

It is mounted on a file, so that it outlives the agent. What happens inside is hidden from the host's firewall and
from the other nodes of the machine, so each can have the cluster IPs for itself.
"""

from __future__ import annotations

import os
import socket
from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path

from hushkube.base.files import write_file
from hushkube.node.keeper import syscalls
from hushkube.node.linux.namespaces import OWN, entered, new_namespace, opened, set_sysctl, socket_in
from hushkube.node.network.addresses import BLOCKS, BRIDGE, POD_RANGE, PREFIX, Subnet
from hushkube.node.network.netlink import EVERYWHERE, Netlink, mac_of
from hushkube.node.network.nftables import expressions as nft
from hushkube.node.network.nftables import messages
from hushkube.node.network.nftables.table import Chain, Table
from hushkube.node.network.routed import host

TUNNEL = "nodes"
TUNNEL_PORT = 4789
TUNNEL_OVERHEAD = 50
FIRST_TUNNEL_ID = 0x680000
"""Each node's tunnel has an identifier of its own, so that several can share a machine's port."""

_SYSCTLS = {"ip_forward": 1, "conf/all/send_redirects": 0, "conf/default/send_redirects": 0}
_BRIDGE_FILTER = Path("/proc/sys/net/bridge/bridge-nf-call-iptables")
_IPV4 = b"\x08\x00"
_IPV6 = b"\x86\xdd"
_FOR_THIS_HOST = b"\0"
_FOR_ANOTHER_HOST = b"\3"


class Switch:
    """Builds a containerd node's network namespace, and keeps its routes to the host and to other nodes."""

    def __init__(self, folder: Path, *, shows_services: bool) -> None:
        """`shows_services` routes cluster IPs on the host, for pods that are on another's bridge."""
        self.pin = folder / "netns"
        self._place = folder / "subnet"
        self._shows_services = shows_services
        self.was_there = os.path.ismount(self.pin)
        self.subnet = Subnet(int(self._place.read_text()) if self.was_there else 0)
        self.mtu = host.outward_mtu() - TUNNEL_OVERHEAD
        self._namespace = os.open(self.pin, os.O_RDONLY) if self.was_there else new_namespace()
        self._inside = Netlink(socket_in(self._namespace, socket.SOCK_RAW, socket.AF_NETLINK), self.mtu)
        self._host = Netlink(host.routing_socket(), self.mtu)
        self._claimed: set[str] = set()

    def build(self, node: str, taken: Collection[int]) -> None:
        """Make what is missing. `taken` are the blocks of other nodes."""
        if not self.was_there:
            with entered(self._namespace):
                for name, value in _SYSCTLS.items():
                    set_sysctl(name, value)
            self._take_subnet(node, taken)
            self._wire()
            write_file(self._place, b"%d\n" % self.subnet.block)
            self.pin.touch()
            syscalls.bind(self._namespace, str(self.pin))
        host.open_egress(self._link, both_ways=self._shows_services)

    def netfilter(self) -> socket.socket:
        return socket_in(self._namespace, socket.SOCK_RAW, socket.AF_NETLINK, messages.NETFILTER)

    def route_between_ports(self, netfilter: socket.socket) -> None:
        """Have what the bridge would pass from port to port routed instead, so that rules see it. Raises OSError.

        The kernel's own way to do that, br_netfilter, may not be loaded. Where it is, it is turned off here.
        """
        is_ipv4, is_ipv6 = (nft.load_fact(0, nft.ETHER_TYPE) + nft.equals(0, kind) for kind in (_IPV4, _IPV6))
        is_passing = nft.load_fact(0, nft.PACKET_TYPE) + nft.equals(0, _FOR_ANOTHER_HOST)
        to_gateway = nft.set_header(nft.ETHERNET, 0, mac_of(self.subnet.gateway))
        rules = [
            is_ipv4 + is_passing + to_gateway + nft.set_fact(nft.PACKET_TYPE, _FOR_THIS_HOST),
            is_ipv6 + nft.drop(),
        ]
        table = Table(netfilter, "routing", messages.BRIDGE)
        table.chains = {"route": Chain([messages.Hook("filter", messages.PREROUTING, -300)], rules)}
        table.write()
        with entered(self._namespace):
            if _BRIDGE_FILTER.exists():
                _BRIDGE_FILTER.write_text("0")

    def close(self) -> None:
        self._inside.close()
        self._host.close()
        os.close(self._namespace)

    def tear_down(self) -> None:
        """The host's routes go with the link."""
        if not os.path.ismount(self.pin):
            return
        host.close_egress(self._link)
        for netlink, name in ((self._inside, TUNNEL), (self._host, self._link)):
            with suppress(OSError):
                netlink.delete_link(name)
        syscalls.unmount(str(self.pin))

    def claim(self, address: str) -> None:
        if address not in self._claimed:
            self._inside.add_local_route(address)
            if self._shows_services:
                self._route_on_host(IPv4Network(address))
            self._claimed.add(address)

    def has_claimed(self, address: str) -> bool:
        return address in self._claimed

    async def new_socket(self, kind: int) -> socket.socket:
        return socket_in(self._namespace, kind)

    def join(self, other: Subnet, machine: str) -> None:
        """Route another node's pods: through the host if they are on this machine, and else through the tunnel."""
        if host.has_address(machine):
            self._inside.add_route(other.network, BRIDGE, self.subnet.host)
        else:
            self._open_tunnel()
            self._inside.add_tunnel_end(TUNNEL, other.gateway, FIRST_TUNNEL_ID + other.block, machine)
            self._inside.add_route(other.network, TUNNEL, other.gateway)
        self._route_on_host(other.network)

    def leave(self, other: Subnet) -> None:
        for netlink, interface in ((self._inside, TUNNEL), (self._inside, BRIDGE), (self._host, self._link)):
            with suppress(OSError):
                netlink.delete_route(other.network, interface)

    @property
    def _link(self) -> str:
        return f"{host.LINK}{self.subnet.block}"

    def _open_tunnel(self) -> None:
        """Only when it is needed, since it opens a port on the host."""
        if not self._inside.has_interface(TUNNEL):
            identifier = FIRST_TUNNEL_ID + self.subnet.block
            self._host.add_tunnel(self._namespace, TUNNEL, self.subnet.gateway, identifier, TUNNEL_PORT)

    def _route_on_host(self, network: IPv4Network) -> None:
        """The metric keeps it apart from the same route of another node on this machine."""
        self._host.add_route(network, self._link, self.subnet.gateway, metric=1 + self.subnet.block)

    def _take_subnet(self, node: str, taken: Collection[int]) -> None:
        """The link is named after the block, so of two nodes that start at once on one machine only one gets it."""
        first = Subnet(node).block
        used = host.networks_in_use()
        for block in (*range(first, BLOCKS), *range(first)):
            self.subnet = Subnet(block)
            if block not in taken and not any(map(self.subnet.network.overlaps, used)):
                self._inside.add_bridge(BRIDGE, self.subnet.gateway)
                with suppress(FileExistsError), opened(OWN) as home:
                    self._inside.add_veth(BRIDGE, home, self._link, self.subnet.host)
                    return
        raise OSError(f"every subnet of {POD_RANGE} is taken by another node or by a route of this machine")

    def _wire(self) -> None:
        self._host.bring_up(self._link)
        self._host.add_address(self._link, self.subnet.host, PREFIX)
        self._inside.bring_up("lo")
        for address in (self.subnet.gateway, self.subnet.forwarder):
            self._inside.add_address(BRIDGE, address, PREFIX)
        self._inside.add_dead_end(POD_RANGE)
        self._inside.add_route(EVERYWHERE, BRIDGE, self.subnet.host)
