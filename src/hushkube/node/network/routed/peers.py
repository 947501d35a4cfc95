"""The other nodes that have routed pods. Each names its subnet in a label, and only those Nodes are watched."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from ipaddress import IPv4Address, IPv4Network
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from hushkube.api.kinds import NODES
from hushkube.api.objects import dig, labels_of
from hushkube.api.status import ApiError, NotFound
from hushkube.api.wellknown import POD_SUBNET_LABEL
from hushkube.node.network.addresses import Subnet, block_of, blocks_touched
from hushkube.node.network.routed.host import own_networks
from hushkube.node.network.routed.switch import Switch
from hushkube.node.network.services import RETRY_SECONDS, watch_when_allowed
from hushkube.node.settings import Uplink

if TYPE_CHECKING:
    from hushkube.api.generated.types import Node

ASK_SECONDS = 3.0
"""Static pods run without a server, so a starting node waits no longer than this to hear which subnets are taken."""

log = logging.getLogger(__name__)


class Peer(NamedTuple):
    """Another node: its block of pod addresses, and the address of its machine."""

    name: str
    block: int
    machine: str


def peer_of(node: Node | None) -> Peer | None:
    if node is None:
        return None
    addresses = [each["address"] for each in dig(node, "status", "addresses") or () if each["type"] == "InternalIP"]
    with suppress(ValueError, LookupError):
        machine = IPv4Address(next((address for address in addresses if "." in address), ""))
        return Peer(node["metadata"]["name"], block_of(labels_of(node)[POD_SUBNET_LABEL]), str(machine))
    return None


async def taken_blocks(uplink: Uplink, name: str) -> set[int]:
    peers = []
    with suppress(ApiError, TimeoutError):
        async with uplink.env.clock.real.timeout(ASK_SECONDS):
            nodes = await uplink.client.list(NODES, labels=POD_SUBNET_LABEL)
        peers = [peer for peer in map(peer_of, nodes) if peer and peer.name != name]
    return {peer.block for peer in peers} | blocks_touched(_machines(uplink, peers))


def _machines(uplink: Uplink, peers: Iterable[Peer]) -> Iterator[IPv4Network]:
    yield from (IPv4Network(peer.machine) for peer in peers)
    with suppress(ValueError):  # it may be given by name
        yield IPv4Network(urlsplit(uplink.server).hostname)


class Peers:
    """Keeps a route to each other node's pods, and keeps this node's subnet in its label."""

    def __init__(self, uplink: Uplink, name: str, switch: Switch, changed: Callable[[], object]) -> None:
        self._uplink = uplink
        self._name = name
        self._switch = switch
        self._changed = changed
        self.labels = {POD_SUBNET_LABEL: str(switch.subnet.network[0])}
        self.routed: dict[int, Peer] = {}
        """By block."""
        self._stale = asyncio.Event()
        self._announcements = 0

    async def run(self) -> None:
        with ExitStack() as held:
            effect = "pods cannot reach those of other nodes"
            nodes = await watch_when_allowed(self._uplink, NODES, held, effect, labels=POD_SUBNET_LABEL)
            nodes.subscribe(self._notice)
            held.callback(nodes.unsubscribe, self._notice)
            while True:
                self._stale.clear()
                self._route(nodes)
                await self._announce(nodes.get("", self._name))
                await self._stale.wait()

    def _notice(self, old: Node | None, new: Node | None) -> None:
        if peer_of(old) != peer_of(new):
            self._stale.set()

    def _route(self, nodes: Iterable[Node]) -> None:
        """Of two nodes that name one subnet, the older has it."""
        youngest_first = sorted(nodes, key=lambda node: node["metadata"]["creationTimestamp"], reverse=True)
        wanted = {peer.block: peer for peer in map(peer_of, youngest_first) if peer and peer.name != self._name}
        rival = wanted.pop(self._switch.subnet.block, None)
        if rival:
            log.warning("node %s has this node's pod subnet: stop one of the two and start it again", rival.name)
        for block in self._needed_blocks(wanted.values()) & wanted.keys():
            why = "its subnet has addresses that this machine needs"
            log.warning("pods cannot reach those of node %s: %s", wanted.pop(block).name, why)
        if wanted == self.routed:
            return
        for block in self.routed.keys() - wanted.keys():
            self._switch.leave(Subnet(self.routed.pop(block).block))
        for peer in set(wanted.values()) - set(self.routed.values()):
            try:
                self._switch.join(Subnet(peer.block), self._machine_of(peer))
                self.routed[peer.block] = peer
            except OSError as error:
                log.warning("pods cannot reach those of node %s: %s", peer.name, error.strerror)
        self._changed()

    def _needed_blocks(self, peers: Iterable[Peer]) -> set[int]:
        """Whatever a label says, the host keeps its own ways, and those to the server and to other machines."""
        return blocks_touched([*own_networks(), *_machines(self._uplink, peers)])

    def _machine_of(self, peer: Peer) -> str:
        """A node that knows itself only by loopback is on the server's machine."""
        with suppress(ValueError):
            if IPv4Address(peer.machine).is_loopback:
                return str(IPv4Address(urlsplit(self._uplink.server).hostname))
        return peer.machine

    async def _announce(self, own: Node | None) -> None:
        """A Node that is not there yet will be created with the label."""
        if own is not None and self.labels.items() <= labels_of(own).items():
            return
        env = self._uplink.env
        self._announcements += 1
        await env.clock.real.sleep(
            env.backoff(self._announcements, 0.01, RETRY_SECONDS)
        )  # a node of its name may undo it
        try:
            await self._uplink.client.patch(NODES, "", self._name, {"metadata": {"labels": self.labels}})
        except NotFound:
            pass
        except ApiError as error:
            log.warning("other nodes cannot reach this node's pods yet: %s", error.message)
            env.clock.real.call_later(RETRY_SECONDS, self._stale.set)
