"""Policies as nftables rules, and pods as the elements of the sets that those name. Nothing here does I/O.

A pod's change touches only elements, and a policy's change leaves the elements of other policies alone.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hushkube.node.network.nftables import expressions as nft
from hushkube.node.network.nftables.messages import FORWARD, INPUT, OUTPUT, Hook, SetType
from hushkube.node.network.nftables.table import Chain, Element
from hushkube.node.network.policy.selection import (
    AddressRange,
    Isolation,
    Member,
    NamedPort,
    Permission,
    PodGroup,
    PortRange,
)
from hushkube.node.network.proxy.rules import Place

Group = PodGroup | NamedPort
"""What has a set: of addresses, or of addresses with a port."""

# Both run after a Service has chosen the endpoint. What the agent itself serves or dials is input or output.
_HOOKS = {
    "Egress": (Hook("filter", FORWARD, -1), Hook("filter", INPUT, 0)),
    "Ingress": (Hook("filter", FORWARD, 0), Hook("filter", OUTPUT, 0)),
}


class StandIn(NamedTuple):
    """A place that the agent serves where another cluster has a pod or a server, which is what policies name."""

    place: Place
    member: Member
    port: int


class Compiled(NamedTuple):
    """One direction of one policy, as rules."""

    direction: str
    allowing: Sequence[bytes]
    closing: bytes
    groups: Mapping[Group, str]
    """With the name of each one's set."""


def compile_isolation(isolation: Isolation, stand_ins: Collection[StandIn]) -> Compiled:
    is_egress = isolation.direction == "Egress"
    load_own = nft.load_source if is_egress else nft.load_destination
    load_peer = nft.load_destination if is_egress else nft.load_source
    named = [part for each in isolation.permissions for part in each if isinstance(part, PodGroup | NamedPort)]
    groups: dict[Group, str] = {group: _set_name(group) for group in (isolation.pods, *named)}
    is_selected = load_own(0) + nft.in_set(0, groups[isolation.pods])
    tests = [_is_permitted(each, load_peer(0), groups) for each in isolation.permissions]
    if is_egress:
        tests += [
            _is_at(place)
            for place, member, port in stand_ins
            if any(each.covers(member, place.protocol, port) for each in isolation.permissions)
        ]
    allowing = [is_selected + test + nft.accept() for test in dict.fromkeys(tests)]
    return Compiled(isolation.direction, allowing, is_selected + nft.drop(), groups)


def chains_for(compiled: Collection[Compiled], own_addresses: Iterable[str]) -> dict[str, Chain]:
    """Policies only add to each other, so all that allows comes before all that closes."""
    from_node = [nft.load_source(0) + nft.equals(0, nft.address_key(each)) + nft.accept() for each in own_addresses]
    chains = {}
    for direction, hooks in _HOOKS.items():
        parts = [each for each in compiled if each.direction == direction]
        rules = [nft.is_of_known_connection() + nft.accept(), *from_node]
        rules += [rule for each in parts for rule in each.allowing]
        rules += dict.fromkeys(each.closing for each in parts)
        chains[direction.lower()] = Chain(hooks, rules)
    return chains


def sets_for(groups: Mapping[Group, str]) -> dict[str, SetType]:
    return {name: SetType(2 if isinstance(group, NamedPort) else 1) for group, name in groups.items()}


def elements_of(member: Member, groups: Mapping[Group, str]) -> Iterator[Element]:
    address = nft.address_key(member.address)
    for group, name in groups.items():
        if isinstance(group, PodGroup) and group.has(member):
            yield Element(name, address)
    for port, number in member.ports:
        if port in groups:
            yield Element(groups[port], address + nft.port_key(number))


def _is_permitted(permission: Permission, load_peer: bytes, groups: Mapping[Group, str]) -> bytes:
    steps = []
    match permission.peer:
        case PodGroup() as group:
            steps += [load_peer, nft.in_set(0, groups[group])]
        case AddressRange(first, last):
            steps += [load_peer, nft.in_addresses(0, first, last)]
    match permission.port:
        case NamedPort(_, protocol) as named:
            steps += [
                nft.is_protocol(protocol),
                nft.load_destination(0),
                nft.load_port(1),
                nft.in_set(0, groups[named]),
            ]
        case PortRange(lowest, highest, protocol):
            steps += [
                nft.is_protocol(protocol),
                nft.load_port(0),
                nft.between(0, lowest.to_bytes(2), highest.to_bytes(2)),
            ]
    return b"".join(steps)


def _is_at(place: Place) -> bytes:
    at_address = nft.load_destination(0) + nft.equals(0, nft.address_key(place.address))
    return at_address + nft.is_protocol(place.protocol) + nft.load_port(0) + nft.equals(0, place.port.to_bytes(2))


def _set_name(group: Group) -> str:
    return hashlib.sha256(repr(group).encode()).hexdigest()[:24]
