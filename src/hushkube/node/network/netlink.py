"""The few netlink requests that wire a node. The kernel carries each out before `send` returns."""

import fcntl
import socket
import struct
from ipaddress import IPv4Address, IPv4Network

from hushkube.node.linux.netlink_frames import (
    ACKNOWLEDGE,
    CREATE,
    EXCLUSIVE,
    REPLACE,
    answers,
    check,
    field,
    fields_of,
    message,
    number,
    text,
)

EVERYWHERE = IPv4Network("0.0.0.0/0")
LARGEST_MTU = 65520

_LINK = struct.Struct("BxHiII")
_NEIGHBOUR = struct.Struct("BxxxiHBB")
_NEW_LINK = 16
_DELETE_LINK = 17
_GET_LINK = 18
_NEW_ADDRESS = 20
_NEW_ROUTE = 24
_DELETE_ROUTE = 25
_NEW_NEIGHBOUR = 28
_MAC = 1
_NAME = 3
_MTU = 4
_OTHER_END = 5
_MASTER = 10
_LINK_INFO = 18
_NAMESPACE = 28
_KIND = 1
_KIND_DATA = 2
_PEER = 1
_VXLAN_ID = 1
_VXLAN_LEARNING = 7
_VXLAN_PORT = 15
_LOCAL_ADDRESS = 2
_DESTINATION = 1
_INTERFACE = 4
_GATEWAY = 5
_METRIC = 6
_PREFERRED_SOURCE = 7
_NEIGHBOUR_MAC = 2
_NEIGHBOUR_VXLAN_ID = 7
_PERMANENT = 0x80
_SELF = 0x2
_BRIDGE_FAMILY = 7
_MAIN_TABLE = 254
_LOCAL_TABLE = 255
_STATIC = 4
_LINK_SCOPE = 253
_HOST_SCOPE = 254
_ON_LINK = 4
_UNICAST = 1
_LOCAL = 2
_UNREACHABLE = 7
_UP = 1
_LOOPBACK = 1
_LAST_RESORT = 1000
_KERNEL = 0, 0
_GET_INDEX = 0x8933
_GET_MTU = 0x8921


class Netlink:
    """The interfaces and routes of the namespace in which its socket was made."""

    def __init__(self, handle: socket.socket, mtu: int = LARGEST_MTU) -> None:
        """`mtu` is that of the interfaces which it makes."""
        self._handle = handle
        self._mtu = number(_MTU, mtu)

    def close(self) -> None:
        self._handle.close()

    def index(self, interface: str) -> int:
        return self._property(_GET_INDEX, interface)

    def has_interface(self, interface: str) -> bool:
        try:
            self.index(interface)
        except OSError:
            return False
        return True

    def other_end(self, interface: str) -> int:
        """The index that the far end of a veth pair has in its own namespace."""
        self._handle.send(message(_GET_LINK, _link(text(_NAME, interface)), ACKNOWLEDGE))
        [link] = answers(self._handle, f"look at {interface}")
        return int(struct.unpack("I", fields_of(link[_LINK.size :])[_OTHER_END])[0])

    def mtu(self, interface: str) -> int:
        return self._property(_GET_MTU, interface)

    def bring_up(self, interface: str) -> None:
        self._add(f"bring up {interface}", _NEW_LINK, _link(text(_NAME, interface)))

    def add_bridge(self, name: str, address: str) -> None:
        self._add("make a bridge", _NEW_LINK, _link(self._identity(name, address), _kind("bridge")))

    def add_veth(self, bridge: str, namespace: int, name: str, address: str) -> None:
        """One end joins the bridge. The other is in `namespace`, and is down. Raises FileExistsError for its name."""
        far = _link(self._identity(name, address), number(_NAMESPACE, namespace), flags=0)
        near = number(_MASTER, self.index(bridge)), self._mtu
        self._add("make a veth pair", _NEW_LINK, _link(*near, _kind("veth", field(_PEER, far))))

    def add_cable(self, near: tuple[str, str], namespace: int, far: tuple[str, str]) -> None:
        """A veth pair on no bridge. Each end is given as a name and an address. The far one is down."""
        far_end = _link(self._identity(*far), number(_NAMESPACE, namespace), flags=0)
        self._add("make a veth pair", _NEW_LINK, _link(self._identity(*near), _kind("veth", field(_PEER, far_end))))

    def take_off_bridge(self, index: int, address: str) -> None:
        """The port then answers for this address."""
        head = _LINK.pack(0, 0, index, _UP, _UP)
        self._ask("take a pod off the bridge", _NEW_LINK, head + number(_MASTER, 0) + field(_MAC, mac_of(address)))

    def add_neighbour(self, index: int, address: str) -> None:
        """A permanent entry, because those that are learnt share a table of 1,024 with all other namespaces."""
        entry = _NEIGHBOUR.pack(socket.AF_INET, index, _PERMANENT, 0, 0) + _address(_DESTINATION, address)
        self._add(f"reach {address}", _NEW_NEIGHBOUR, entry + field(_NEIGHBOUR_MAC, mac_of(address)), REPLACE)

    def add_direct_route(self, address: str, index: int, source: str) -> None:
        route = _route(IPv4Network(address), _UNICAST, scope=_LINK_SCOPE)
        way = number(_INTERFACE, index) + _address(_PREFERRED_SOURCE, source)
        self._add(f"route {address}", _NEW_ROUTE, route + way, REPLACE)

    def add_tunnel(self, namespace: int, name: str, address: str, identifier: int, port: int) -> None:
        """A VXLAN device in `namespace`. Its packets come and go here."""
        settings = number(_VXLAN_ID, identifier), field(_VXLAN_LEARNING, b"\0"), field(_VXLAN_PORT, port.to_bytes(2))
        link = _link(self._identity(name, address), number(_NAMESPACE, namespace), _kind("vxlan", *settings))
        self._add("make a VXLAN device", _NEW_LINK, link, EXCLUSIVE)

    def add_tunnel_end(self, tunnel: str, address: str, identifier: int, machine: str) -> None:
        """Say on which machine the VXLAN device with this address and identifier is."""
        index = self.index(tunnel)
        self.add_neighbour(index, address)
        far_end = _NEIGHBOUR.pack(_BRIDGE_FAMILY, index, _PERMANENT, _SELF, 0) + _address(_DESTINATION, machine)
        behind = number(_NEIGHBOUR_VXLAN_ID, identifier) + field(_NEIGHBOUR_MAC, mac_of(address))
        self._add(f"reach {machine}", _NEW_NEIGHBOUR, far_end + behind, REPLACE)

    def delete_link(self, interface: str) -> None:
        self._ask(f"delete {interface}", _DELETE_LINK, _link(text(_NAME, interface)))

    def add_address(self, interface: str, address: str, prefix: int) -> None:
        head = struct.pack("4BI", socket.AF_INET, prefix, 0, 0, self.index(interface))
        self._add(f"add {address}", _NEW_ADDRESS, head + _address(_LOCAL_ADDRESS, address), REPLACE)

    def add_route(self, network: IPv4Network, interface: str, gateway: str, metric: int = 0) -> None:
        way = number(_INTERFACE, self.index(interface)) + _address(_GATEWAY, gateway) + number(_METRIC, metric)
        self._add(f"route {network}", _NEW_ROUTE, _route(network, _UNICAST, flags=_ON_LINK) + way, REPLACE)

    def delete_route(self, network: IPv4Network, interface: str) -> None:
        self._ask(f"unroute {network}", _DELETE_ROUTE, _route(network, 0) + number(_INTERFACE, self.index(interface)))

    def add_dead_end(self, network: IPv4Network) -> None:
        self._add(f"route {network}", _NEW_ROUTE, _route(network, _UNREACHABLE), REPLACE)

    def add_local_route(self, address: str) -> None:
        """Packets for the address then end here, and sockets can be bound to it."""
        route = _route(IPv4Network(address), _LOCAL, _LOCAL_TABLE, _HOST_SCOPE)
        self._add(f"route {address}", _NEW_ROUTE, route + number(_INTERFACE, _LOOPBACK), REPLACE)

    def add_local_default_route(self) -> None:
        """Packets that have no other route then end here."""
        route = _route(EVERYWHERE, _LOCAL, scope=_HOST_SCOPE) + number(_METRIC, _LAST_RESORT)
        self._add("route all else", _NEW_ROUTE, route + number(_INTERFACE, _LOOPBACK), REPLACE)

    def _identity(self, name: str, address: str) -> bytes:
        return text(_NAME, name) + field(_MAC, mac_of(address)) + self._mtu

    def _property(self, request: int, interface: str) -> int:
        answer = fcntl.ioctl(self._handle, request, interface.encode().ljust(40, b"\0"))
        return int(struct.unpack_from("16si", answer)[1])

    def _add(self, doing: str, kind: int, body: bytes, flags: int = 0) -> None:
        self._ask(doing, kind, body, CREATE | flags)

    def _ask(self, doing: str, kind: int, body: bytes, flags: int = 0) -> None:
        # If the kernel is named as the receiver, it checks the rights of this process alone, and not also those of the
        # socket's maker. That lets an ordinary user join the namespaces of two nodes, which have different owners.
        self._handle.sendto(message(kind, body, ACKNOWLEDGE | flags), _KERNEL)
        check(self._handle, doing)


def _link(*fields: bytes, flags: int = _UP) -> bytes:
    return _LINK.pack(0, 0, 0, flags, _UP) + b"".join(fields)


def _route(network: IPv4Network, kind: int, table: int = _MAIN_TABLE, scope: int = 0, flags: int = 0) -> bytes:
    head = struct.pack("8BI", socket.AF_INET, network.prefixlen, 0, 0, table, _STATIC, scope, kind, flags)
    return head + field(_DESTINATION, network[0].packed)


def mac_of(address: str) -> bytes:
    """It follows from the address, so no neighbour's cache is wrong when an address is used again."""
    return b"\x02\x68" + IPv4Address(address).packed


def _address(kind: int, address: str) -> bytes:
    return field(kind, socket.inet_aton(address))


def _kind(name: str, *settings: bytes) -> bytes:
    return field(_LINK_INFO, text(_KIND, name), field(_KIND_DATA, *settings) if settings else b"")
