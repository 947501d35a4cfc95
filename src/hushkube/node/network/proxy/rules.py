"""Services as nftables sets and rules. Nothing here does I/O.

There is one rule for each *shape*, which is a number of endpoints and a time of affinity. All else is in sets.
No element leads to a chain, because the kernel would then check the whole table at each change. It also goes through
a whole map when a further chain begins to use it, so the rules of a new shape are appended to those that are there.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from hushkube.node.network.addresses import Address, Subnet, is_local_node
from hushkube.node.network.nftables import expressions as nft
from hushkube.node.network.nftables.messages import OUTPUT, POSTROUTING, PREROUTING, Hook, SetType
from hushkube.node.network.nftables.table import Chain, Element

MAX_UNUSED_SHAPES = 64

_ENDPOINTS = "endpoints"
"""From a place, its shape and an index to an endpoint."""
_OWN_PODS = "own-pods"
"""The address of each endpoint on this node, twice."""
_AFFINE = "affine"
"""A place, its time of affinity, and an endpoint that it still has."""
_CLIENTS = "clients"
"""From a client and a place to the endpoint that it had last. The kernel fills it."""

# Registers. The client and the place are the key of `_CLIENTS`; the place and what follows it are that of the others.
_CLIENT = 0
_PLACE = 1
_SHAPE = 4
_CHOICE = 6
_LOAD_CLIENT_AND_PLACE = b"".join(
    load(register)
    for register, load in enumerate((nft.load_source, nft.load_destination, nft.load_protocol, nft.load_port))
)


class Place(NamedTuple):
    """Where a connection is addressed to."""

    address: str
    protocol: str
    port: int


class Shape(NamedTuple):
    """What the places that share a rule have in common."""

    endpoints: int
    affinity: int

    @property
    def key(self) -> bytes:
        return nft.number_key(self.endpoints) + nft.number_key(self.affinity)


class Balance(NamedTuple):
    """The endpoints among which the connections to one place are shared out."""

    endpoints: tuple[Address, ...]
    affinity: int = 0
    """For how many seconds a client keeps its endpoint."""

    @property
    def shape(self) -> Shape:
        return Shape(len(self.endpoints), self.affinity)


def elements_of(place: Place, balance: Balance, subnet: Subnet) -> Iterator[Element]:
    at = nft.address_key(place.address) + nft.protocol_key(place.protocol) + nft.port_key(place.port)
    shaped = at + balance.shape.key
    for index, (address, port) in enumerate(balance.endpoints):
        endpoint = nft.address_key(address) + nft.port_key(port)
        yield Element(_ENDPOINTS, shaped + nft.number_key(index), endpoint)
        if address in subnet or is_local_node(address):
            yield Element(_OWN_PODS, nft.address_key(address) * 2)
        if balance.affinity:
            yield Element(_AFFINE, at + Shape(0, balance.affinity).key + endpoint)


def sets_for(shapes: Collection[Shape]) -> dict[str, SetType]:
    sets = {_ENDPOINTS: SetType(6, 2), _OWN_PODS: SetType(2)}
    if _has_affinity(shapes):  # the kernel sweeps such a map every second
        sets |= {_AFFINE: SetType(7), _CLIENTS: SetType(4, 2, is_filled_by_rules=True)}
    return sets


def next_shapes(written: Sequence[Shape], in_use: Collection[Shape]) -> list[Shape]:
    """Those that are to have rules. Unused ones stay until they are many, or keep the map of clients alive."""
    shapes = list(dict.fromkeys([*written, *in_use]))
    if len(shapes) - len(in_use) > MAX_UNUSED_SHAPES or _has_affinity(shapes) != _has_affinity(in_use):
        return list(in_use)
    return shapes


def chains_for(shapes: Sequence[Shape], subnet: Subnet) -> dict[str, Chain]:
    rules = list(dict.fromkeys(rule for shape in shapes for rule in _rules_of(shape)))
    # A pod that is led to itself would answer itself directly, under an address that it has not dialled.
    to_itself = nft.load_source(0) + nft.load_destination(1) + nft.in_set(0, _OWN_PODS)
    as_gateway = nft.load_value(0, nft.address_key(subnet.gateway)) + nft.change_source(0)
    return {
        "balance": Chain((Hook("nat", PREROUTING, -100), Hook("nat", OUTPUT, -100)), rules),
        "hairpin": Chain((Hook("nat", POSTROUTING, 100),), [to_itself + as_gateway]),
    }


def _has_affinity(shapes: Collection[Shape]) -> bool:
    return any(shape.affinity for shape in shapes)


def _keep_endpoint(seconds: int) -> bytes:
    steps = (
        _LOAD_CLIENT_AND_PLACE,
        nft.load_value(_SHAPE, Shape(0, seconds).key),
        nft.look_up(_CLIENT, _CLIENTS, into=_CHOICE),
        nft.in_set(_PLACE, _AFFINE),
        nft.remember(_CLIENTS, _CLIENT, _CHOICE, seconds),
        nft.change_destination(_CHOICE),
    )
    return b"".join(steps)


def _rules_of(shape: Shape) -> Iterator[bytes]:
    steps = (
        _LOAD_CLIENT_AND_PLACE,
        nft.load_value(_SHAPE, shape.key),
        nft.load_random(_CHOICE, shape.endpoints),
        nft.look_up(_PLACE, _ENDPOINTS, into=_CHOICE),
    )
    chosen = b"".join(steps)
    if shape.affinity:
        yield _keep_endpoint(shape.affinity)
        noted = nft.forget(_CLIENTS, _CLIENT, _CHOICE) + nft.remember(_CLIENTS, _CLIENT, _CHOICE, shape.affinity)
        yield chosen + noted + nft.change_destination(_CHOICE)
    yield chosen + nft.change_destination(_CHOICE)  # with affinity, for when the map of clients is full
