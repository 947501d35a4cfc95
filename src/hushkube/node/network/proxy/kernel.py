"""Writes a node's Services to the kernel of its namespace."""

from __future__ import annotations

import asyncio
import logging
import socket
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress

from hushkube.node.network.addresses import Address, Subnet
from hushkube.node.network.nftables.flows import end_stale_flows
from hushkube.node.network.nftables.table import Table
from hushkube.node.network.proxy import rules
from hushkube.node.network.proxy.rules import Balance, Place, Shape

log = logging.getLogger(__name__)


class KernelProxy:
    """Leads connections to their endpoints with nftables. A change costs as much as the places that it concerns.

    Nothing is written before `start`, so that an earlier agent's rules serve until this one knows all Services.
    """

    def __init__(self, netfilter: socket.socket, subnet: Subnet, failed: Callable[[OSError], object]) -> None:
        """`failed` is called if the kernel will not take the rules. None is left there, and this is of no more use."""
        self._netfilter = netfilter
        self._subnet = subnet
        self._failed = failed
        self._table = Table(netfilter, "services")
        self._places: dict[Hashable, Collection[Place]] = {}
        self._claims: dict[Place, dict[Hashable, Balance]] = {}  # of several for one place, the earliest holds
        self._shapes: Counter[Shape] = Counter()
        self._written_shapes: list[Shape] = []
        self._changed_udp: dict[Address, Collection[Address]] = {}
        self._is_writing = False
        self._due: asyncio.Handle | None = None

    def put(self, owner: Hashable, balances: Mapping[Place, Balance]) -> None:
        """Replace those of one owner. Each has an endpoint. They are written in the loop's next turn."""
        for place in {*self._places.pop(owner, ()), *balances}:
            claims = self._claims.pop(place, {})
            before = next(iter(claims.values()), None)
            if place in balances:
                claims[owner] = balances[place]
            else:
                del claims[owner]
            if claims:
                self._claims[place] = claims
            self._change(place, before, next(iter(claims.values()), None))
        if balances:
            self._places[owner] = tuple(balances)

    def start(self) -> None:
        if not self._is_writing:
            self._is_writing = True
            self.write()

    def close(self) -> None:
        """The rules stay."""
        self._is_writing = False
        if self._due is not None:
            self._due.cancel()

    def write(self) -> None:
        self._due = None
        shapes = rules.next_shapes(self._written_shapes, self._shapes)
        if shapes != self._written_shapes or not self._table.chains:
            self._written_shapes = shapes
            self._table.sets = rules.sets_for(shapes)
            self._table.chains = rules.chains_for(shapes, self._subnet)
        try:
            self._write_table()
        except OSError as error:
            self.close()
            with suppress(OSError):
                self._table.delete()
            self._failed(error)
        else:
            self._end_stale_flows()

    def _change(self, place: Place, old: Balance | None, new: Balance | None) -> None:
        if old == new:
            return
        self._table.put(place, tuple(rules.elements_of(place, new, self._subnet)) if new else ())
        if new is not None:
            self._shapes[new.shape] += 1
        if old is not None:
            self._shapes[old.shape] -= 1
            if not self._shapes[old.shape]:
                del self._shapes[old.shape]
        if place.protocol == "UDP":
            self._changed_udp[place.address, place.port] = new.endpoints if new else ()
        if self._is_writing and self._due is None:
            self._due = asyncio.get_running_loop().call_soon(self.write)

    def _write_table(self) -> None:
        try:
            self._table.write()
        except OSError:  # as when somebody has deleted the table. A second call builds it anew.
            self._table.write()

    def _end_stale_flows(self) -> None:
        changed = self._changed_udp
        self._changed_udp = {}
        if changed:
            try:
                end_stale_flows(self._netfilter, changed)
            except OSError as error:
                log.warning("UDP flows may go on to endpoints that are gone: %s", error.strerror)
