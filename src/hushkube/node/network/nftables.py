"""The one firewall rule that a node needs, alone in a table of its own."""

import socket
import struct

from hushkube.node.linux.netlink_frames import ACKNOWLEDGE, CREATE, check, field, message, text
from hushkube.node.network.addresses import POD_RANGE

NETFILTER = 12
ARRIVING = 6
"""What nftables calls `iifname`."""
LEAVING = 7
"""What nftables calls `oifname`."""

_NFTABLES = 10
_BEGIN_BATCH = 16
_END_BATCH = 17
_NEW_TABLE = _NFTABLES << 8 | 0
_DELETE_TABLE = _NFTABLES << 8 | 2
_NEW_CHAIN = _NFTABLES << 8 | 3
_NEW_RULE = _NFTABLES << 8 | 6
_DELETE_RULES = _NFTABLES << 8 | 8
_POSTROUTING = 4
_SOURCE_NAT = 100
_REGISTER = 1
_EQUAL = 0
_UNEQUAL = 1
_IP_HEADER = 1
_DESTINATION_AT = 16
_FAMILY = struct.pack("!BxH", socket.AF_INET, 0)
_BATCH = struct.pack("!BxH", 0, _NFTABLES)


def masquerade(netfilter: socket.socket, table: str, way: int, interface: str) -> None:
    """Packets that arrive or leave by this interface take the address of the one that they leave by.

    Those for a pod are left as they are.
    """
    head = _FAMILY + text(1, table)
    hook = field(4, _word(1, _POSTROUTING), _word(2, _SOURCE_NAT))
    bounds = field(3, field(1, POD_RANGE[0].packed)), field(4, field(1, POD_RANGE[-1].packed))
    steps = (
        _expression("meta", _word(1, _REGISTER), _word(2, way)),
        _expression("cmp", _word(1, _REGISTER), _word(2, _EQUAL), field(3, text(1, interface))),
        _expression("payload", _word(1, _REGISTER), _word(2, _IP_HEADER), _word(3, _DESTINATION_AT), _word(4, 4)),
        _expression("range", _word(1, _REGISTER), _word(2, _UNEQUAL), *bounds),
        _expression("masq"),
    )
    _commit(
        netfilter,
        "add an nftables rule",
        message(_NEW_TABLE, head, CREATE),
        message(_NEW_CHAIN, head + text(3, "out") + hook + text(7, "nat"), CREATE),
        message(_DELETE_RULES, head + text(2, "out")),
        message(_NEW_RULE, head + text(2, "out") + field(4, *steps), CREATE | ACKNOWLEDGE),
    )


def delete_table(netfilter: socket.socket, table: str) -> None:
    _commit(netfilter, "delete an nftables table", message(_DELETE_TABLE, _FAMILY + text(1, table), ACKNOWLEDGE))


def _commit(netfilter: socket.socket, doing: str, *messages: bytes) -> None:
    netfilter.send(b"".join([message(_BEGIN_BATCH, _BATCH), *messages, message(_END_BATCH, _BATCH)]))
    check(netfilter, doing)


def _expression(name: str, *fields: bytes) -> bytes:
    return field(1, text(1, name), field(2, *fields))


def _word(kind: int, value: int) -> bytes:
    return field(kind, value.to_bytes(4))
