"""Fair queuing. What is scarce is the event loop, so users take turns at it, and each has a bound on what is open."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable
from typing import NamedTuple

from hushkube.api.status import TooManyRequests
from hushkube.auth.identity import MASTERS, User
from hushkube.base.env import Env
from hushkube.base.throttle import Throttle

RETRY_SECONDS = 1
ADMINISTRATORS_FACTOR = 20
"""Members of `system:masters` may have so many times more of everything: a whole fleet may share their credential."""
REQUESTS_PER_TURN = 16
PIECES_PER_TURN = 2
AT_LIMIT_PER_TURN = 2
"""For users who are at a limit. Refusing them costs time too, and they may not pause."""


class Limit(NamedTuple):
    """How many of something one user may have under way."""

    what: str
    most: int


REQUESTS = Limit("requests", 500)
URGENT = Limit("urgent requests", 500)
LARGE_BODIES = Limit("requests with a large body", 64)
LONG_LISTS = Limit("long lists", 8)
LONG_WATCHES = Limit("watches that begin with a long list", 256)
STREAMS = Limit("watches and streams", 20_000)


class Seat:
    """One of the things that a Limit counts, held until the end of a `with` block or until `leave`."""

    __slots__ = ("_taken", "_user")

    def __init__(self, taken: dict[str, int], user: str) -> None:
        self._taken: dict[str, int] | None = taken
        self._user = user
        taken[user] = taken.get(user, 0) + 1

    def __enter__(self) -> Seat:
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()

    def leave(self) -> None:
        taken = self._taken
        if taken is not None:
            self._taken = None
            others = taken.pop(self._user) - 1
            if others:
                taken[self._user] = others


class FlowControl:
    """Decides when each request may run, and refuses a user who has too many open, with 429."""

    def __init__(self, env: Env) -> None:
        clock = env.clock.real
        metrics = env.metrics
        self._taken: defaultdict[str, dict[str, int]] = defaultdict(dict)  # by what is limited, then by user
        self._urgent = Throttle(REQUESTS_PER_TURN, clock)
        self._usual = Throttle(REQUESTS_PER_TURN, clock)
        self._at_limit = Throttle(AT_LIMIT_PER_TURN, clock)
        self._pieces = Throttle(PIECES_PER_TURN, clock)
        self._batches = Throttle(PIECES_PER_TURN, clock)
        self._refused = metrics.counter("hushkube_refused_requests_total", "Requests refused with 429.", "limit")

    def seat(self, user: User, limit: Limit) -> Seat:
        """Raises TooManyRequests."""
        if self._is_at(user, limit):
            self._refused[limit.what,] += 1
            raise TooManyRequests(
                f'Too many requests: user "{user.name}" is at its limit of {limit.what} under way; try again later',
                {"retryAfterSeconds": RETRY_SECONDS},
            )
        return Seat(self._taken[limit.what], user.name)

    async def before_refusal(self, user: User) -> None:
        """For a request that gets no seat and has had no turn yet. Without one, refusals alone could fill the loop."""
        await self._at_limit.wait(user.name)

    def begin(self, user: User, *, urgent: bool, flow: str = "") -> Awaitable[None]:
        """Wait for the turn of a flow, by default the user's. Urgent requests have turns that no other load delays."""
        if urgent:
            throttle = self._urgent
        elif self._is_at(user, LONG_LISTS):
            throttle = self._at_limit
        else:
            throttle = self._usual
        return throttle.wait(flow or user.name)

    async def piece(self, user: User) -> None:
        """Wait for the turn of one piece of long work, which should take a few milliseconds at most."""
        await self._pieces.wait(user.name)

    async def batch(self, user: User) -> None:
        """The same for a watch that has much to send, so that a user's many watches do not starve its few lists."""
        await self._batches.wait(user.name)

    def _is_at(self, user: User, limit: Limit) -> bool:
        taken = self._taken[limit.what].get(user.name, 0)
        return taken >= limit.most and (MASTERS not in user.groups or taken >= limit.most * ADMINISTRATORS_FACTOR)
