"""The steps of a rule. Each loads 32-bit registers, tests them or acts. A key is some neighbouring registers."""

import socket
import struct
from ipaddress import IPv4Address

from hushkube.node.linux.netlink_frames import field, text

PROTOCOLS = {"TCP": 6, "UDP": 17, "SCTP": 132}

# The headers of a packet
ETHERNET = 0
_IP = 1
_TRANSPORT = 2

# What is known of a packet besides its content
ETHER_TYPE = 1
MARK = 3
ARRIVING_INTERFACE = 6
LEAVING_INTERFACE = 7
_PROTOCOL = 16
PACKET_TYPE = 19

_FIRST_REGISTER = 8
_VERDICT_REGISTER = 0
_DROP = 0
_ACCEPT = 1
_GO_TO = -4
_EQUAL = 0
_UNEQUAL = 1
_ESTABLISHED_OR_RELATED = 2 | 4
_SYN = 0x02
_ACK = 0x10
_RANDOM = 1
_SOURCE_NAT = 0
_DESTINATION_NAT = 1
_UPDATE = 1
_DELETE = 2


def word(kind: int, value: int) -> bytes:
    return field(kind, (value & 0xFFFFFFFF).to_bytes(4))


def address_key(address: str) -> bytes:
    return socket.inet_aton(address)


def protocol_key(protocol: str) -> bytes:
    return struct.pack("B3x", PROTOCOLS[protocol])


def port_key(port: int) -> bytes:
    return struct.pack("!H2x", port)


def number_key(number: int) -> bytes:
    return struct.pack("I", number)


def load_source(register: int) -> bytes:
    return _load_header(register, _IP, 12, 4)


def load_destination(register: int) -> bytes:
    return _load_header(register, _IP, 16, 4)


def load_port(register: int) -> bytes:
    """That of the destination."""
    return _load_header(register, _TRANSPORT, 2, 2)


def load_protocol(register: int) -> bytes:
    return load_fact(register, _PROTOCOL)


def load_fact(register: int, fact: int) -> bytes:
    return _step("meta", _register(1, register), word(2, fact))


def load_value(register: int, value: bytes) -> bytes:
    return _step("immediate", _register(1, register), _value(2, value))


def load_random(register: int, below: int) -> bytes:
    return _step("numgen", _register(1, register), word(2, below), word(3, _RANDOM))


def equals(register: int, value: bytes) -> bytes:
    return _step("cmp", _register(1, register), word(2, _EQUAL), _value(3, value))


def between(register: int, first: bytes, last: bytes, *, inside: bool = True) -> bytes:
    test = word(2, _EQUAL if inside else _UNEQUAL)
    return _step("range", _register(1, register), test, _value(3, first), _value(4, last))


def in_addresses(register: int, first: IPv4Address, last: IPv4Address) -> bytes:
    return between(register, first.packed, last.packed)


def in_set(register: int, name: str) -> bytes:
    return _step("lookup", text(1, name), _register(2, register))


def look_up(register: int, name: str, into: int) -> bytes:
    """The rule goes no further if the map lacks the key."""
    return _step("lookup", text(1, name), _register(2, register), _register(3, into))


def is_protocol(protocol: str) -> bytes:
    return load_protocol(0) + equals(0, bytes([PROTOCOLS[protocol]]))


def is_tcp_syn() -> bytes:
    """Whether it asks for a new connection."""
    mask = _value(4, bytes([_SYN | _ACK])), _value(5, bytes(1))
    masked = _step("bitwise", _register(1, 0), _register(2, 0), word(3, 1), *mask)
    return is_protocol("TCP") + _load_header(0, _TRANSPORT, 13, 1) + masked + equals(0, bytes([_SYN]))


def do_not_track() -> bytes:
    return _step("notrack")


def is_of_known_connection() -> bytes:
    state = _step("ct", _register(1, 0), word(2, 0))
    mask = _value(4, number_key(_ESTABLISHED_OR_RELATED)), _value(5, bytes(4))
    masked = _step("bitwise", _register(1, 0), _register(2, 0), word(3, 4), *mask)
    return state + masked + _step("cmp", _register(1, 0), word(2, _UNEQUAL), _value(3, bytes(4)))


def remember(name: str, key: int, value: int, seconds: int) -> bytes:
    """An entry that is there keeps its value, and its time begins again."""
    timeout = field(6, (seconds * 1000).to_bytes(8))
    return _step("dynset", text(1, name), word(3, _UPDATE), _register(4, key), _register(5, value), timeout)


def forget(name: str, key: int, value: int) -> bytes:
    return _step("dynset", text(1, name), word(3, _DELETE), _register(4, key), _register(5, value))


def change_destination(register: int, *, with_port: bool = True) -> bytes:
    """To the address in this register, and the port in the next."""
    port = _register(5, register + 1) if with_port else b""
    return _step("nat", word(1, _DESTINATION_NAT), word(2, socket.AF_INET), _register(3, register), port)


def change_source(register: int) -> bytes:
    return _step("nat", word(1, _SOURCE_NAT), word(2, socket.AF_INET), _register(3, register))


def masquerade() -> bytes:
    return _step("masq")


def divert(address: str, port: int) -> bytes:
    """Give the packet, unchanged, to the transparent socket at this address."""
    place = load_value(0, address_key(address)) + load_value(1, port_key(port))
    return place + _step("tproxy", word(1, socket.AF_INET), _register(2, 0), _register(3, 1))


def set_fact(fact: int, value: bytes) -> bytes:
    return load_value(0, value) + _step("meta", word(2, fact), _register(3, 0))


def set_header(header: int, offset: int, value: bytes) -> bytes:
    return load_value(0, value) + _step(
        "payload", _register(5, 0), word(2, header), word(3, offset), word(4, len(value))
    )


def accept() -> bytes:
    return _verdict(word(1, _ACCEPT))


def drop() -> bytes:
    return _verdict(word(1, _DROP))


def go_to(chain: str) -> bytes:
    return _verdict(word(1, _GO_TO), text(2, chain))


def _verdict(*fields: bytes) -> bytes:
    return _step("immediate", word(1, _VERDICT_REGISTER), field(2, field(2, *fields)))


def _load_header(register: int, header: int, offset: int, size: int) -> bytes:
    return _step("payload", _register(1, register), word(2, header), word(3, offset), word(4, size))


def _register(kind: int, register: int) -> bytes:
    return word(kind, _FIRST_REGISTER + register)


def _value(kind: int, value: bytes) -> bytes:
    return field(kind, field(1, value))


def _step(name: str, *fields: bytes) -> bytes:
    return field(1, text(1, name), field(2, *fields))
