"""The addresses of hollow nodes and their pods."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address


class AddressPool:
    """Hands out the addresses of a block in turn, so that one is not used again at once."""

    __slots__ = ("_block", "_leased", "_next")

    def __init__(self, block: range, leased: set[str]) -> None:
        """Pools whose blocks may overlap share `leased`."""
        self._block = block
        self._leased = leased
        self._next = 0

    def take(self) -> str | None:
        for _ in self._block:
            address = str(IPv4Address(self._block[self._next]))
            self._next = (self._next + 1) % len(self._block)
            if address not in self._leased:
                self._leased.add(address)
                return address
        return None


@dataclass(slots=True)
class NodeAddresses:
    """One node's own address, and where its pods get theirs."""

    host: str
    pools: Sequence[AddressPool]
    """The first that has an address left is used."""
    leased: set[str]

    @classmethod
    def of_block(cls, block: range) -> NodeAddresses:
        """The first address of the block is the node's own."""
        leased: set[str] = set()
        return cls(str(IPv4Address(block[0])), [AddressPool(block[1:], leased)], leased)

    def take(self) -> str | None:
        return next(filter(None, (pool.take() for pool in self.pools)), None)
