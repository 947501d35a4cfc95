"""The few netlink requests that wire a node. The kernel carries each out before `send` returns."""

import fcntl
import os
import socket
import struct
from ipaddress import IPv4Address, IPv4Network

NETFILTER = 12

_HEADER, _LINK = struct.Struct("IHHII"), struct.Struct("BxHiII")
_REQUEST, _ACKNOWLEDGE, _REPLACE, _CREATE = 0x1, 0x4, 0x100, 0x400
_NEW_LINK, _NEW_ADDRESS, _NEW_ROUTE = 16, 20, 24
_MAC, _NAME, _MTU, _MASTER, _LINK_INFO, _NAMESPACE = 1, 3, 4, 10, 18, 28
_KIND, _KIND_DATA, _PEER = 1, 2, 1
_LOCAL_ADDRESS, _DESTINATION, _INTERFACE, _GATEWAY = 2, 1, 4, 5
_MAIN_TABLE, _LOCAL_TABLE, _STATIC, _HOST_SCOPE = 254, 255, 4, 254
_UNICAST, _LOCAL, _UNREACHABLE = 1, 2, 7
_UP, _LOOPBACK, _GET_INDEX = 1, 1, 0x8933
_LARGEST_MTU = 65520

_NFTABLES, _BEGIN_BATCH, _END_BATCH = 10, 16, 17
_NEW_TABLE, _NEW_CHAIN, _NEW_RULE, _DELETE_RULES = (_NFTABLES << 8 | number for number in (0, 3, 6, 8))
_POSTROUTING, _SOURCE_NAT, _OUTPUT_NAME, _REGISTER, _EQUAL = 4, 100, 7, 1, 0


class Netlink:
    """The interfaces and routes of the namespace in which its socket was made. Each request can be repeated."""

    def __init__(self, handle: socket.socket) -> None:
        self._handle = handle

    def close(self) -> None:
        self._handle.close()

    def index(self, interface: str) -> int:
        return int(struct.unpack_from("16si", fcntl.ioctl(self._handle, _GET_INDEX, _text(interface).ljust(40)))[1])

    def bring_up(self, interface: str) -> None:
        self._ask(f"bring up {interface}", _NEW_LINK, _link(_field(_NAME, _text(interface))))

    def add_bridge(self, name: str, address: str) -> None:
        self._ask("make a bridge", _NEW_LINK, _link(_identity(name, address), _kind("bridge")))

    def add_veth(self, bridge: str, namespace: int, name: str, address: str) -> None:
        """One end joins the bridge. The other is in `namespace`, and is down."""
        far = _link(_identity(name, address), _field(_NAMESPACE, _number(namespace)), flags=0)
        near = _field(_MASTER, _number(self.index(bridge))), _field(_MTU, _number(_LARGEST_MTU))
        self._ask("make a veth pair", _NEW_LINK, _link(*near, _kind("veth", _field(_KIND_DATA, _field(_PEER, far)))))

    def add_address(self, interface: str, address: str, prefix: int) -> None:
        head = struct.pack("4BI", socket.AF_INET, prefix, 0, 0, self.index(interface))
        self._ask(f"add {address}", _NEW_ADDRESS, head + _field(_LOCAL_ADDRESS, socket.inet_aton(address)), _REPLACE)

    def add_default_route(self, gateway: str) -> None:
        head = struct.pack("8BI", socket.AF_INET, 0, 0, 0, _MAIN_TABLE, _STATIC, 0, _UNICAST, 0)
        self._ask("add a default route", _NEW_ROUTE, head + _field(_GATEWAY, socket.inet_aton(gateway)), _REPLACE)

    def add_dead_end(self, network: IPv4Network) -> None:
        head = struct.pack("8BI", socket.AF_INET, network.prefixlen, 0, 0, _MAIN_TABLE, _STATIC, 0, _UNREACHABLE, 0)
        self._ask(f"route {network}", _NEW_ROUTE, head + _field(_DESTINATION, network[0].packed), _REPLACE)

    def add_local_route(self, address: str) -> None:
        """Packets for the address then end here, and sockets can be bound to it."""
        head = struct.pack("8BI", socket.AF_INET, 32, 0, 0, _LOCAL_TABLE, _STATIC, _HOST_SCOPE, _LOCAL, 0)
        fields = _field(_DESTINATION, socket.inet_aton(address)) + _field(_INTERFACE, _number(_LOOPBACK))
        self._ask(f"route {address}", _NEW_ROUTE, head + fields, _REPLACE)

    def _ask(self, doing: str, kind: int, body: bytes, flags: int = 0) -> None:
        self._handle.send(_message(kind, body, _ACKNOWLEDGE | _CREATE | flags))
        _check(self._handle, doing)


def masquerade(netfilter: socket.socket, interface: str) -> None:
    """The nftables rule `oifname INTERFACE masquerade`, alone in a table of its own."""
    family, batch = struct.pack("!BxH", socket.AF_INET, 0), struct.pack("!BxH", 0, _NFTABLES)
    table, chain = family + _field(1, _text("hushkube")), _text("out")
    hook = _field(4, _word(1, _POSTROUTING), _word(2, _SOURCE_NAT))
    steps = (
        _expression("meta", _word(1, _REGISTER), _word(2, _OUTPUT_NAME)),
        _expression("cmp", _word(1, _REGISTER), _word(2, _EQUAL), _field(3, _field(1, _text(interface)))),
        _expression("masq"),
    )
    messages = (
        _message(_BEGIN_BATCH, batch),
        _message(_NEW_TABLE, table, _CREATE),
        _message(_NEW_CHAIN, table + _field(3, chain) + hook + _field(7, _text("nat")), _CREATE),
        _message(_DELETE_RULES, table + _field(2, chain)),
        _message(_NEW_RULE, table + _field(2, chain) + _field(4, *steps), _CREATE | _ACKNOWLEDGE),
        _message(_END_BATCH, batch),
    )
    netfilter.send(b"".join(messages))
    _check(netfilter, "add an nftables rule")


def _check(handle: socket.socket, doing: str) -> None:
    if code := -struct.unpack_from("i", handle.recv(4096), _HEADER.size)[0]:
        raise OSError(code, f"cannot {doing}: {os.strerror(code)}")


def _message(kind: int, body: bytes, flags: int = 0) -> bytes:
    return _HEADER.pack(_HEADER.size + len(body), kind, _REQUEST | flags, 0, 0) + body


def _link(*fields: bytes, flags: int = _UP) -> bytes:
    return _LINK.pack(0, 0, 0, flags, _UP) + b"".join(fields)


def _identity(name: str, address: str) -> bytes:
    """The MAC follows from the address, so no neighbour's cache is wrong when an address is used again."""
    mac = b"\x02\x68" + IPv4Address(address).packed
    return _field(_NAME, _text(name)) + _field(_MAC, mac) + _field(_MTU, _number(_LARGEST_MTU))


def _kind(name: str, *more: bytes) -> bytes:
    return _field(_LINK_INFO, _field(_KIND, _text(name)), *more)


def _expression(name: str, *fields: bytes) -> bytes:
    return _field(1, _field(1, _text(name)), _field(2, *fields))


def _field(kind: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return struct.pack("HH", len(body) + 4, kind) + body + bytes(-len(body) % 4)


def _word(kind: int, value: int) -> bytes:
    return _field(kind, value.to_bytes(4))


def _number(value: int) -> bytes:
    return struct.pack("I", value)


def _text(value: str) -> bytes:
    return value.encode() + b"\0"
