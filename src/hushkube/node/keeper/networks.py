"""Makes network namespaces, and sockets inside them, for the agent: a process with threads cannot enter one."""

import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

from hushkube.node.keeper import confine, syscalls
from hushkube.node.keeper.requests import MADE, NOT_CONFINED


def hand_over(make: Callable[[], list[int]], agent: socket.socket) -> None:
    """Fork and return at once. The child sends what it makes, and stays where it is until `agent` hangs up."""
    if os.fork():
        return
    try:
        socket.send_fds(agent, [MADE], make())
        close_all_but(agent.fileno())
        agent.recv(1)
    except OSError as error:
        agent.send(NOT_CONFINED + os.fsencode(error.strerror or str(error)))
    finally:
        os._exit(0)


def close_all_but(*kept: int) -> None:
    """The standard streams stay too."""
    first = 3
    for descriptor in sorted(kept):
        if descriptor >= first:
            os.closerange(first, descriptor)
            first = descriptor + 1
    os.closerange(first, os.sysconf("SC_OPEN_MAX"))


def enter(owner: int, network: int) -> None:
    syscalls.join(owner, syscalls.NEW_USER)
    syscalls.join(network, syscalls.NEW_NETWORK)


def new_network(owner: Sequence[int], *, for_node: bool) -> list[int]:
    """A user namespace, which is new unless one is given, a new network namespace in it, and a netlink socket."""
    if owner:
        syscalls.join(owner[0], syscalls.NEW_USER)
    else:
        confine.enter_as(syscalls.NEW_USER, 0, 0)
    syscalls.unshare(syscalls.NEW_NETWORK)
    _tune("ipv4/ip_forward", "1" if for_node else "0")
    _tune("ipv4/ip_unprivileged_port_start", "0")
    _tune("ipv4/ping_group_range", "0 0")
    with suppress(OSError):  # there is only one group
        _tune("ipv4/ping_group_range", "0 65535")
    with suppress(FileNotFoundError):  # loopback keeps IPv6; other interfaces would only chatter
        _tune("ipv6/conf/default/disable_ipv6", "1")
    namespaces = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
    return [*namespaces, socket.socket(socket.AF_NETLINK, socket.SOCK_RAW).detach()]


def new_sockets(namespaces: Sequence[int], order: str) -> list[int]:
    count, family, kind, protocol = map(int, order.split())
    enter(*namespaces)
    return [socket.socket(family, kind, protocol).detach() for _ in range(count)]


def _tune(name: str, value: str) -> None:
    write_setting(f"/proc/sys/net/{name}", value)


def write_setting(path: str, value: str) -> None:
    """One of the kernel's, which takes it in a single write."""
    with open(path, "wb", buffering=0) as file:
        file.write(value.encode())
