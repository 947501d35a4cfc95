"""Knows a kube-apiserver on this machine by its socket, for one that has no certificate to show a kubelet.

Test clusters such as envtest's run so. The kernel's tables prove which process holds the other end of a connection.
"""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

_Address = IPv4Address | IPv6Address
_End = tuple[_Address, int]
_LISTENING = "0A"


class _Socket(NamedTuple):
    near: _End
    far: _End
    state: str
    uid: str
    link: str
    """How it shows among a process's descriptors."""


def is_bare_api_server(server: str, caller: tuple[str, int], called: tuple[str, int]) -> bool:
    """Whether the caller is the kube-apiserver that listens at `server`, and was given no client certificate.

    Anyone can give a process that name and, while the server is down, its port. So only trusted users' sockets count.
    It must hold all that listen there, since a second socket can wait beside the server's and never be called.
    """
    trusted = {"0", str(os.geteuid()), os.environ.get("SUDO_UID")}
    with suppress(OSError):
        sockets = [found for found in _sockets() if found.uid in trusted]
        ends = tuple((ip_address(end[0]), end[1]) for end in (caller, called))
        calling = {found.link for found in sockets if (found.near, found.far) == ends}
        listening = _listening_at(server, sockets) if calling else set()
        if listening:
            return any(held & calling and held >= listening for held in _held_by_bare_api_servers())
    return False


def _listening_at(server: str, sockets: list[_Socket]) -> set[str]:
    url = urlsplit(server)
    resolved = socket.getaddrinfo(url.hostname, None, type=socket.SOCK_STREAM)
    own = {address for address in (ip_address(entry[4][0]) for entry in resolved) if _is_own(address)}
    return {
        found.link
        for found in sockets
        if found.state == _LISTENING
        and found.near[1] == (url.port or 443)
        and (found.near[0] in own or (found.near[0].is_unspecified and own))
    }


def _is_own(address: _Address) -> bool:
    with suppress(OSError), socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as trial:
        trial.bind((str(address), 0))
        return True
    return False


def _held_by_bare_api_servers() -> Iterator[set[str]]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "comm").read_bytes() != b"kube-apiserver\n":
                continue
            if b"--kubelet-client-certificate" not in (process / "cmdline").read_bytes():
                yield {*_descriptors(process)}


def _descriptors(process: Path) -> Iterator[str]:
    for descriptor in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            yield str(descriptor.readlink())


def _sockets() -> Iterator[_Socket]:
    for table in filter(Path.exists, map(Path, ("/proc/net/tcp", "/proc/net/tcp6"))):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            yield _Socket(_end(fields[1]), _end(fields[2]), fields[3], fields[7], f"socket:[{fields[9]}]")


def _end(text: str) -> _End:
    """An address is printed as 32-bit words in the machine's own byte order."""
    words, _, port = text.partition(":")
    packed = b"".join(struct.pack("=I", int(words[start : start + 8], 16)) for start in range(0, len(words), 8))
    address = ip_address(packed)
    return getattr(address, "ipv4_mapped", None) or address, int(port, 16)
