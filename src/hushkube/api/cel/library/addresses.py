"""IP addresses and CIDRs."""

from __future__ import annotations

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any, ClassVar

from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.library.costs import PARSE, Cost, Estimate, Operand, by_sizes, scan
from hushkube.api.cel.library.overloads import function, method, succeeds
from hushkube.api.cel.types import BOOL, INT, NAMED_TYPES, STRING
from hushkube.api.values import names

IP = NAMED_TYPES["net.IP"]
CIDR = NAMED_TYPES["net.CIDR"]

_MAX_BYTES = 16


@dataclass(frozen=True, slots=True)
class Ip:
    """An address with no zone."""

    address: IPv4Address | IPv6Address
    type_name: ClassVar[str] = IP.name


@dataclass(frozen=True, slots=True)
class Cidr:
    """An address and the length of a prefix. The bits after the prefix need not be zero."""

    address: IPv4Address | IPv6Address
    bits: int
    type_name: ClassVar[str] = CIDR.name

    @property
    def network(self) -> IPv4Network | IPv6Network:
        return ip_network((self.address, self.bits), strict=False)


def _parse_ip(text: str) -> Ip:
    if not names.ip_version(text):
        raise EvalError(f'IP Address "{text}" parse error during conversion from string')
    address = ip_address(text)
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        raise EvalError(f'IPv4-mapped IPv6 address "{text}" is not allowed')
    return Ip(address)


def _parse_cidr(text: str) -> Cidr:
    address, _, bits = text.partition("/")
    if names.cidr(text) or re.match("0.", bits):
        raise EvalError(f'network address parse error during conversion from string: "{text}"')
    return Cidr(_parse_ip(address).address, int(bits))


def _contains_ip(cidr: Cidr, other: Ip | str) -> bool:
    return (_parse_ip(other) if isinstance(other, str) else other).address in cidr.network


def _contains_cidr(cidr: Cidr, other: Cidr | str) -> bool:
    inner = _parse_cidr(other) if isinstance(other, str) else other
    return inner.bits >= cidr.bits and inner.address in cidr.network


def _is_link_local_multicast(ip: Ip) -> bool:
    packed = ip.address.packed
    if ip.address.version == 4:
        return packed[:3] == bytes([224, 0, 0])
    return packed[0] == 0xFF and packed[1] & 0x0F == 2


def _is_global_unicast(ip: Ip) -> bool:
    address = ip.address
    is_special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not is_special and str(address) != "255.255.255.255"


def _containment(*, masks: bool) -> Cost:
    """Comparing the bytes of a prefix, after parsing any string and, for a CIDR, masking it."""

    def cost(prefix_bytes: int, text: int) -> int:
        return scan(2 * prefix_bytes) + scan(text) + (scan(prefix_bytes) + 1 if masks else 0)

    def estimate(_: Operand, other: Operand) -> Estimate:
        return Estimate(cost(_MAX_BYTES, 0 if other.type in (IP, CIDR) else other.size))

    def actual(cidr: Cidr, other: Any) -> int:
        return cost((cidr.bits + 7) // 8, len(other) if isinstance(other, str) else 0)

    return Cost(estimate, actual)


_ROUND_TRIP = by_sizes(lambda text: scan(text, 2))

OVERLOADS = (
    function("ip", [STRING], IP, _parse_ip, PARSE),
    function("isIP", [STRING], BOOL, succeeds(_parse_ip), PARSE),
    function("ip.isCanonical", [STRING], BOOL, lambda text: str(_parse_ip(text).address) == text, _ROUND_TRIP),
    function("string", [IP], STRING, lambda ip: str(ip.address)),
    method("family", [IP], INT, lambda ip: ip.address.version),
    method("isUnspecified", [IP], BOOL, lambda ip: ip.address.is_unspecified),
    method("isLoopback", [IP], BOOL, lambda ip: ip.address.is_loopback),
    method("isLinkLocalUnicast", [IP], BOOL, lambda ip: ip.address.is_link_local),
    method("isLinkLocalMulticast", [IP], BOOL, _is_link_local_multicast),
    method("isGlobalUnicast", [IP], BOOL, _is_global_unicast),
    function("cidr", [STRING], CIDR, _parse_cidr, PARSE),
    function("isCIDR", [STRING], BOOL, succeeds(_parse_cidr), PARSE),
    function("string", [CIDR], STRING, lambda cidr: f"{cidr.address}/{cidr.bits}"),
    method("ip", [CIDR], IP, lambda cidr: Ip(cidr.address)),
    method("masked", [CIDR], CIDR, lambda cidr: Cidr(cidr.network.network_address, cidr.bits)),
    method("prefixLength", [CIDR], INT, lambda cidr: cidr.bits),
    *(method("containsIP", [CIDR, each], BOOL, _contains_ip, _containment(masks=False)) for each in (IP, STRING)),
    *(method("containsCIDR", [CIDR, each], BOOL, _contains_cidr, _containment(masks=True)) for each in (CIDR, STRING)),
)
