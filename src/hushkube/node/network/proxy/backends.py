"""Which endpoint a new connection goes to."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address
from urllib.parse import urlsplit

from hushkube.base.clock import Clock
from hushkube.node.network.addresses import Address
from hushkube.node.settings import Uplink

REMEMBERED_CLIENTS = 4096
"""Past this, the client that has been quiet for longest loses its affinity."""
ATTEMPTS = 3


class Backends:
    """The endpoints of one port. They take turns, unless a client has an affinity."""

    __slots__ = ("_affine", "_clock", "_turn", "addresses", "affinity", "clients")

    def __init__(self, clock: Clock, addresses: Sequence[Address] = ()) -> None:
        self._clock = clock
        self._turn = 0
        self._affine: OrderedDict[str, tuple[Address, float]] = OrderedDict()
        self.addresses = addresses
        self.affinity = 0.0
        """For how many seconds a client keeps its endpoint."""
        self.clients: Sequence[IPv4Network | IPv6Network] = ()
        """If there are any, no other client gets an endpoint."""

    def candidates(self, client: str) -> Iterator[Address]:
        """The one to use and then, for a caller that it fails, others. `addresses` may change in between."""
        if self.clients and not any(ip_address(client) in network for network in self.clients):
            return
        tried: list[Address] = []
        while len(tried) < min(ATTEMPTS, len(self.addresses)):
            tried.append(self._choose(client, tried))
            yield tried[-1]

    def _choose(self, client: str, tried: Sequence[Address]) -> Address:
        now = self._clock.monotonic()
        chosen, seen = self._affine.pop(client, (None, 0.0))
        if chosen is None or now - seen > self.affinity or chosen in tried or chosen not in self.addresses:
            untried = [each for each in self.addresses if each not in tried] if tried else self.addresses
            self._turn += 1
            chosen = untried[self._turn % len(untried)]
        if self.affinity:
            self._affine[client] = chosen, now
            if len(self._affine) > REMEMBERED_CLIENTS:
                self._affine.popitem(last=False)
        return chosen


class ApiServer(Backends):
    """The backend of the `kubernetes` Service: the server that the node itself uses now.

    The Service's own endpoint may be a server's loopback address.
    """

    __slots__ = ("_uplink",)

    def __init__(self, uplink: Uplink) -> None:
        self._uplink = uplink
        super().__init__(uplink.env.clock.real, [*self.candidates("")])

    def candidates(self, client: str) -> Iterator[Address]:
        server = urlsplit(self._uplink.current_server)
        yield server.hostname or "", server.port or 443
