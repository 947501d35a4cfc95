"""The kernel's record of UDP flows. A flow keeps its endpoint for as long as it is used, even one that is gone."""

import socket
import struct
from collections.abc import Collection, Mapping
from contextlib import suppress

from hushkube.node.linux.netlink_frames import (
    ACKNOWLEDGE,
    DUMP,
    NESTED,
    answers,
    check,
    field,
    fields_of,
    message,
    number,
)
from hushkube.node.network.addresses import Address

_GET = 1 << 8 | 1
_DELETE = 1 << 8 | 2
_HEAD = struct.pack("!BxH", socket.AF_INET, 0)
_ORIGINAL = 1
_REPLY = 2
_FILTER = 25
_BY_PROTOCOL = 1 << 3
# Inside the description of one direction
_ADDRESSES = 1
_PORTS = 2
_PROTOCOL = 1
_SOURCE = 1, 2
_DESTINATION = 2, 3


def end_stale_flows(netfilter: socket.socket, endpoints: Mapping[Address, Collection[Address]]) -> None:
    """End the flows to each of these addresses that lead to none of its endpoints. Raises OSError."""
    udp = field(_ORIGINAL | NESTED, field(_PORTS | NESTED, field(_PROTOCOL, bytes([socket.IPPROTO_UDP]))))
    netfilter.send(message(_GET, _HEAD + udp + field(_FILTER | NESTED, number(_ORIGINAL, _BY_PROTOCOL)), DUMP))
    for answer in answers(netfilter, "list UDP flows"):
        flow = fields_of(answer[len(_HEAD) :])
        wanted = endpoints.get(_end(flow[_ORIGINAL], *_DESTINATION))
        if wanted is not None and _end(flow[_REPLY], *_SOURCE) not in wanted:
            netfilter.send(message(_DELETE, _HEAD + field(_ORIGINAL | NESTED, flow[_ORIGINAL]), ACKNOWLEDGE))
            with suppress(FileNotFoundError):  # it has just ended
                check(netfilter, "end a UDP flow")


def _end(direction: bytes, address: int, port: int) -> Address:
    parts = fields_of(direction)
    return socket.inet_ntoa(fields_of(parts[_ADDRESSES])[address]), int.from_bytes(fields_of(parts[_PORTS])[port])
