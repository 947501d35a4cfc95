"""The host's side of a node's network: what its routes leave free, and the way out for pods."""

import logging
import re
import shutil
import socket
import subprocess
import sys
from contextlib import closing, suppress
from ipaddress import IPv4Network
from pathlib import Path
from typing import NamedTuple

from hushkube.node.linux.namespaces import set_sysctl
from hushkube.node.network.addresses import POD_RANGE, Subnet, block_of
from hushkube.node.network.netlink import Netlink
from hushkube.node.network.nftables.expressions import ARRIVING_INTERFACE
from hushkube.node.network.nftables.masquerade import delete_table, masquerade
from hushkube.node.network.nftables.messages import NETFILTER

USUAL_MTU = 1500
LINK = "hushkube"
"""With the number of its block, the name of a node's link."""

_TABLES = Path("/proc/thread-self/net")
_NO_GATEWAY = "0.0.0.0"

log = logging.getLogger(__name__)


class _Route(NamedTuple):
    link: str
    network: IPv4Network
    gateway: str

    @property
    def is_to_pods(self) -> bool:
        return self.link.startswith(LINK) and self.network.subnet_of(POD_RANGE)


def routing_socket(protocol: int = 0) -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, protocol)


def networks_in_use() -> list[IPv4Network]:
    return [*own_networks(), *(route.network for route in _routes() if route.is_to_pods)]


def own_networks() -> list[IPv4Network]:
    """The host's networks, routers and addresses, but not what nodes have added.

    A route that is wider than the range of all pods is a way to elsewhere, and no claim on its addresses.
    """
    routes = _routes()
    others = [route for route in routes if not route.is_to_pods]
    links = {
        Subnet(block_of(str(route.network[0]))).host
        for route in routes
        if route.is_to_pods and route.gateway == _NO_GATEWAY
    }
    addresses = {*_local_addresses(), *(route.gateway for route in others)} - links
    narrow = [route.network for route in others if route.network.prefixlen >= POD_RANGE.prefixlen]
    return [*narrow, *map(IPv4Network, addresses)]


def has_address(address: str) -> bool:
    """Whether it is one of this machine's, be it the second of its interface."""
    return address.startswith("127.") or address in _local_addresses()


def outward_mtu() -> int:
    with closing(Netlink(routing_socket())) as netlink:
        return min([USUAL_MTU, *(netlink.mtu(name) for name, network, _ in _routes() if not network.prefixlen)])


def open_egress(link: str, *, both_ways: bool) -> None:
    """Forward what comes from the link, and its answers. `both_ways` forwards all that goes to it too."""
    try:
        set_sysctl("ip_forward", 1)
        with routing_socket(NETFILTER) as netfilter:
            masquerade(netfilter, link, ARRIVING_INTERFACE, link)
    except OSError as error:
        log.warning("pods cannot connect to anything beyond this machine: %s", error.strerror)
    rules = _iptables("-S", "FORWARD")
    if "-P FORWARD DROP" in rules and f" {link} " not in rules:  # as Docker leaves it
        answers = () if both_ways else ("-m", "conntrack", "--ctstate", "RELATED,ESTABLISHED")
        _iptables("-I", "FORWARD", "-i", link, "-j", "ACCEPT")
        _iptables("-I", "FORWARD", "-o", link, *answers, "-j", "ACCEPT")


def close_egress(link: str) -> None:
    """Forwarding stays on, since others may have come to rely on it."""
    with suppress(OSError), routing_socket(NETFILTER) as netfilter:
        delete_table(netfilter, link)
    for rule in map(str.split, _iptables("-S", "FORWARD").splitlines()):
        if link in rule:
            _iptables("-D", *rule[1:])


def _local_addresses() -> list[str]:
    return re.findall(r"(\S+)\n(?: +/.*\n)*? +/32 host LOCAL", (_TABLES / "fib_trie").read_text())


def _routes() -> list[_Route]:
    def address(digits: str) -> str:
        return socket.inet_ntoa(int(digits, 16).to_bytes(4, sys.byteorder))

    rows = map(str.split, (_TABLES / "route").read_text().splitlines()[1:])
    return [
        _Route(row[0], IPv4Network(f"{address(row[1])}/{address(row[7])}"), address(row[2]))
        for row in rows
        if row[0] != "*"
    ]


def _iptables(*words: str) -> str:
    program = shutil.which("iptables") or shutil.which("iptables", path="/usr/sbin:/sbin")
    if program is None:
        return ""
    return subprocess.run([program, "-w", "5", *words], capture_output=True, text=True, check=False).stdout
