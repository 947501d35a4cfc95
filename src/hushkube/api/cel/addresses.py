"""Kubernetes' functions on URLs, IP addresses and ranges. `library` explains the signatures."""

from __future__ import annotations

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_interface
from urllib.parse import SplitResult, parse_qs, quote, urlsplit

from hushkube.api.cel.library import Functions, succeeds
from hushkube.api.values import names

Value = dict[str, str]


def _url(text: str) -> Value:
    if not (urlsplit(text).scheme or text.startswith("/")) or " " in urlsplit(text).netloc:
        raise ValueError("a URL must be absolute, or an absolute path")
    return {"url": text}


def _parts(url: Value) -> SplitResult:
    return urlsplit(url["url"])


def _ip(text: str) -> Value:
    if not names.ip_version(text) or getattr(ip_address(text), "ipv4_mapped", None):
        raise ValueError(f"{text[:50]!r} is not an IP address")
    return {"ip": str(ip_address(text))}


def _cidr(text: str) -> Value:
    if names.cidr(text):
        raise ValueError(f"{text[:50]!r} is not a CIDR")
    return {"cidr": str(ip_interface(text))}


def _address(ip: Value | str) -> IPv4Address | IPv6Address:
    return ip_address(ip if isinstance(ip, str) else ip["ip"])


def _contains_ip(cidr: Value, ip: Value | str) -> bool:
    return _address(ip) in ip_interface(cidr["cidr"]).network


def _contains_cidr(cidr: Value, other: Value | str) -> bool:
    outer, inner = (ip_interface(each if isinstance(each, str) else each["cidr"]).network for each in (cidr, other))
    return inner.network_address in outer and inner.prefixlen >= outer.prefixlen


def _is_global_unicast(ip: Value) -> bool:
    address = _address(ip)
    special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not special and ip["ip"] != "255.255.255.255"


FUNCTIONS: Functions = [
    ("url string map", _url),
    ("isURL string bool", succeeds(_url)),
    (".getScheme map string", lambda url: _parts(url).scheme),
    (".getHost map string", lambda url: _parts(url).netloc.rpartition("@")[2]),
    (".getHostname map string", lambda url: _parts(url).hostname or ""),
    (".getPort map string", lambda url: str(_parts(url).port or "")),
    (".getEscapedPath map string", lambda url: quote(_parts(url).path, safe="/%:@$&+,;=")),
    (".getQuery map map", lambda url: parse_qs(_parts(url).query, keep_blank_values=True)),
    ("ip string map", _ip),
    ("isIP string bool", succeeds(_ip)),
    ("ip.isCanonical string bool", lambda text: _ip(text)["ip"] == text),
    (".family map int", lambda ip: _address(ip).version),
    (".isUnspecified map bool", lambda ip: _address(ip).is_unspecified),
    (".isLoopback map bool", lambda ip: _address(ip).is_loopback),
    (".isLinkLocalUnicast map bool", lambda ip: _address(ip).is_link_local),
    (".isLinkLocalMulticast map bool", lambda ip: ip["ip"].startswith(("224.0.0.", "ff02:"))),
    (".isGlobalUnicast map bool", _is_global_unicast),
    ("cidr string map", _cidr),
    ("isCIDR string bool", succeeds(_cidr)),
    (".ip map map", lambda cidr: _ip(cidr["cidr"].partition("/")[0])),
    (".masked map map", lambda cidr: {"cidr": str(ip_interface(cidr["cidr"]).network)}),
    (".prefixLength map int", lambda cidr: int(cidr["cidr"].partition("/")[2])),
    *((f".containsIP map {given} bool", _contains_ip) for given in ("map", "string")),
    *((f".containsCIDR map {given} bool", _contains_cidr) for given in ("map", "string")),
]
