"""One link, from its first frame to its close."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from hushkube.api.status import ApiError, BadRequest, Conflict, Unavailable
from hushkube.auth.identity import User
from hushkube.base.tasks import race
from hushkube.link import messages as m
from hushkube.link.connection import Closed, ServerEnd
from hushkube.server.link.feed import NodeFeed, Outbox, feed_rules

if TYPE_CHECKING:
    from hushkube.server.link.hub import Hub

MAX_INBOX = 50_000
"""A link with more received messages than this waiting is closed."""
MAX_OUTBOX = 1_000_000
"""The same for messages that wait to be sent."""
MAX_INBOX_BYTES = 128 << 20
"""The same for the JSON of the attaches that wait. Only one report can."""
ATTACH_BATCH = 32
BEAT_SLOTS = 16


class LinkSession:
    """Reads attaches and reports from one agent's connection, and sends it changes and pings."""

    def __init__(self, hub: Hub, connection: ServerEnd, user: User) -> None:
        self.user = user
        self.outbox = Outbox()
        self.measures = False
        """Whether the agent has said that it can be asked what its pods use."""
        self._hub = hub
        self._connection = connection
        self._clock = hub.registry.env.clock.real
        self._feeds: dict[str, NodeFeed] = {}
        self._stop_rules: Callable[[], None] | None = None
        self._inbox: deque[m.Attach | m.Detach | m.Report] = deque()
        self._inbox_bytes = 0
        self._reporting = False
        self._arrived = asyncio.Event()
        self._closing = asyncio.Event()
        self._heard = self._clock.monotonic()
        self._timer = self._clock.call_later(hub.timing.beat, self._beat)

    async def run(self) -> None:
        try:
            await race(self._read(), self._write(), self._work(), self._closing.wait())
        finally:
            self._timer.cancel()
            if self._stop_rules is not None:
                self._stop_rules()
            for node in list(self._feeds):
                self.detach(node)

    def close(self) -> None:
        self._closing.set()

    def detach(self, node: str, why: ApiError | None = None) -> None:
        feed = self._feeds.pop(node, None)
        if feed is not None:
            feed.close()
            self._hub.release(node, self, feed.epoch, self._heard)
        if why is not None:
            self.outbox.put(m.Detached(node, why.status()))

    def held(self, node: str) -> dict[str, str]:
        return self._feeds[node].held()

    def _beat(self) -> None:
        timing = self._hub.timing
        left = self._heard + timing.silence - self._clock.monotonic()
        if (left <= 0 and not self._hub.liveness.excuses_silence(self._heard)) or len(self.outbox) > MAX_OUTBOX:
            self.close()
            return
        self.outbox.ping()
        # Beats fall on a grid, so that one waking of the process pings many links.
        pause = timing.beat - self._clock.monotonic() % (timing.beat / BEAT_SLOTS)
        self._timer = self._clock.call_later(min(left, pause) if left > 0 else pause, self._beat)

    async def _read(self) -> None:
        """Never waits for anything but the next frame, so that a slow write cannot pass for a silent node."""
        with suppress(Closed):
            while len(self._inbox) <= MAX_INBOX and self._inbox_bytes <= MAX_INBOX_BYTES:
                frame = await self._connection.receive()
                self._heard = self._clock.monotonic()
                for message in frame:
                    self.take(message)

    def take(self, message: m.Up) -> None:
        if isinstance(message, m.Pong):
            return
        if isinstance(message, m.Report):
            if self._reporting:
                refusal = m.Outcome(400, BadRequest("the previous report has not been answered yet").status())
                self.outbox.put(m.Answer(message.id, [refusal] * len(message.items)))
                return
            self._reporting = True
        self._inbox.append(message)
        self._inbox_bytes += _weight(message)
        self._arrived.set()

    async def _write(self) -> None:
        with suppress(Closed):
            while True:
                await self._connection.send(await self.outbox.take())

    async def _work(self) -> None:
        while True:
            await self._arrived.wait()
            self._arrived.clear()
            while self._inbox:
                match self._next():
                    case m.Attach() as first:
                        await asyncio.gather(*map(self._attach, self._attaches_from(first)))
                    case m.Detach(node):
                        self._hub.forget_disconnected(node, self)
                        self.detach(node)
                    case m.Report(number, items):
                        outcomes = await self._hub.reports.process(self.user, items, self._guard)
                        self._reporting = False
                        self.outbox.put(m.Answer(number, outcomes))

    def _attaches_from(self, first: m.Attach) -> list[m.Attach]:
        batch = {first.node: first}
        while self._inbox and len(batch) < ATTACH_BATCH:
            following = self._inbox[0]
            if not isinstance(following, m.Attach):
                break
            batch[following.node] = following
            self._next()
        return list(batch.values())

    def _next(self) -> m.Attach | m.Detach | m.Report:
        message = self._inbox.popleft()
        self._inbox_bytes -= _weight(message)
        return message

    async def _attach(self, attach: m.Attach) -> None:
        node = attach.node
        hub = self._hub
        self.measures = self.measures or attach.measures
        try:
            epoch = await hub.admit(self, attach)
            if epoch is None:
                return
        except ApiError as error:
            # If the link is closing for want of a store, a refusal would only make the node slower to come back.
            self.detach(node, None if self._closing.is_set() else error)
            return
        if not hub.liveness.is_current(node, epoch):
            self.detach(node, superseded(node))
            return
        self.detach(node)
        hub.claim(node, self)
        if attach.rules and self._stop_rules is None:
            self._stop_rules = feed_rules(hub.registry.store, self.outbox)
        self.outbox.put(m.Attached(node, epoch, hub.timing.beat, hub.renew_leases))
        self._feeds[node] = NodeFeed(hub.registry.store, node, epoch, attach.have, self.outbox)

    def _guard(self, node: str) -> None:
        if node not in self._feeds or not self._hub.liveness.is_current(node, self._feeds[node].epoch):
            raise Unavailable(f'node "{node}" is not attached to this link')


def _weight(message: m.Up) -> int:
    return 0 if isinstance(message, m.Report) else len(msgspec.json.encode(message))


def superseded(node: str) -> Conflict:
    return Conflict(f'a newer link has attached node "{node}": is a second agent running under that name?')
