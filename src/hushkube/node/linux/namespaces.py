"""Network namespaces, as root handles them: by stepping in for a moment."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hushkube.node.keeper import syscalls

OWN = "/proc/thread-self/ns/net"


@contextmanager
def opened(path: str | Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def entered(namespace: int | None) -> Iterator[None]:
    """Move this thread into a namespace, or a new one. The block must not await, or other tasks would run there."""
    with opened(OWN) as home:
        if namespace is None:
            syscalls.unshare(syscalls.NEW_NETWORK)
        else:
            syscalls.join(namespace, syscalls.NEW_NETWORK)
        try:
            yield
        finally:
            syscalls.join(home, syscalls.NEW_NETWORK)


def new_namespace() -> int:
    with entered(None):
        return os.open(OWN, os.O_RDONLY)


def socket_in(namespace: int, kind: int, family: int = socket.AF_INET, protocol: int = 0) -> socket.socket:
    with entered(namespace):
        return socket.socket(family, kind | socket.SOCK_NONBLOCK, protocol)


def set_sysctl(name: str, value: int) -> None:
    path = Path("/proc/sys/net/ipv4", name)
    if int(path.read_text()) != value:
        path.write_text(f"{value}")
