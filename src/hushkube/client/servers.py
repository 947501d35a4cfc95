"""The servers of one cluster, of which a client uses one until it fails."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from hushkube.api.kinds import ENDPOINTS
from hushkube.api.objects import Object
from hushkube.api.status import ApiError
from hushkube.client.credentials import server_url
from hushkube.client.protocol import Client

log = logging.getLogger(__name__)


class Servers:
    """The known API servers of a cluster, and which of them a client uses now."""

    def __init__(self, given: Sequence[str]) -> None:
        self.given = tuple(dict.fromkeys(given))
        self.known = self.given
        self.current = self.given[0]
        self.generation = 0
        """Counts how often all connections have been given up."""
        self.has_no_link = False
        """A node hears of its pods through watches, and no ping tells it that these still work."""
        self._on_move: set[Callable[[], object]] = set()

    def failed(self, server: str) -> None:
        """Many requests may find the same server gone, and only the first of them moves on."""
        if server == self.current and len(self.known) > 1:
            self.current = self.known[(self.known.index(server) + 1) % len(self.known)]
            log.debug("%s failed; moving to %s", server, self.current)
            self._give_up()

    def went_silent(self, generation: int) -> None:
        """A connection of that generation has frozen. The others have probably frozen too, so all are replaced."""
        if generation == self.generation:
            self.generation += 1
            log.debug("a connection to %s is silent; replacing all", self.current)
            self._give_up()

    @contextmanager
    def while_current(self, server: str, give_up: Callable[[], object]) -> Iterator[None]:
        """For what would wait for ever on a silent server: `give_up` is called on a move or a silence."""
        if server != self.current:
            give_up()
        else:
            self._on_move.add(give_up)
        try:
            yield
        finally:
            self._on_move.discard(give_up)

    def learn(self, listed: Sequence[str]) -> None:
        """A list that names no known server is ignored: behind a tunnel or a proxy, its addresses mean nothing."""
        if not set(listed).isdisjoint(self.known):
            self.known = tuple(dict.fromkeys((*self.given, *listed, self.current)))

    def _give_up(self) -> None:
        while self._on_move:
            self._on_move.pop()()


def listed_servers(endpoints: Object) -> list[str]:
    """Those in the Endpoints of the `kubernetes` Service."""
    return [
        server_url(address["ip"], port["port"])
        for subset in endpoints.get("subsets", ())
        for address in subset.get("addresses", ())
        for port in subset.get("ports", ())[:1]
    ]


async def follow_servers(client: Client, servers: Servers) -> None:
    """Keep learning of servers until the client closes, if its user may watch them."""
    with suppress(ApiError):
        endpoints = await client.informer(ENDPOINTS, "default", fields="metadata.name=kubernetes")
        endpoints.subscribe(lambda _, new: servers.learn(listed_servers(new or {})))
