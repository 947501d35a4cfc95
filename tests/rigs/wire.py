"""A Dialer that stands between an agent and the server, to watch reports and to make the network fail."""

import asyncio
from contextlib import asynccontextmanager

from msgspec.structs import replace

from hushkube.api.status import Unavailable
from hushkube.link.connection import Closed
from hushkube.link.messages import Answer, PodStatus, Report


class Wire:
    def __init__(self, dialer, env):
        self._dialer = dialer
        self.env = env
        self.offered = dialer.offered
        self.stream = dialer.stream
        self.report = dialer.report
        self.reports = []
        """The items of each report that the agent has sent."""
        self.dials = []
        self.refusing = False
        self.partitioned = False
        """Frames vanish, and neither end is told."""
        self.delay = lambda: 0
        self.loses = lambda message: False
        """Says whether the connection breaks just before a message."""
        self.alter_item = lambda item: item
        self.alter_outcome = lambda outcome: outcome
        self._ends = set()

    def pod_items(self, since=0):
        return [item for items in self.reports[since:] for item in items if isinstance(item, PodStatus)]

    def cut(self):
        for end in self._ends:
            end.close()

    @asynccontextmanager
    async def link(self):
        self.dials.append(self.env.clock.monotonic())
        if self.refusing or self.partitioned:
            raise Unavailable("no route to the server")
        async with self._dialer.link() as end:
            self._ends.add(end)
            try:
                yield _End(self, end)
            finally:
                self._ends.remove(end)
                while self.partitioned and not asyncio.current_task().cancelling():
                    await asyncio.sleep(0.1)  # the server does not hear of the close either


class _End:
    def __init__(self, wire, end):
        self._wire = wire
        self._end = end

    async def send(self, frame):
        wire = self._wire
        wire.reports += [message.items for message in frame if isinstance(message, Report)]
        if await self._passes(frame):
            await self._end.send([self._altered(message) for message in frame])

    async def receive(self):
        while not await self._passes(frame := await self._end.receive()):
            pass
        return [self._altered(message) for message in frame]

    async def _passes(self, frame):
        await asyncio.sleep(self._wire.delay())
        if any(map(self._wire.loses, frame)):
            self._end.close()
            raise Closed
        return not self._wire.partitioned

    def _altered(self, message):
        match message:
            case Report():
                return replace(message, items=list(map(self._wire.alter_item, message.items)))
            case Answer():
                return replace(message, outcomes=list(map(self._wire.alter_outcome, message.outcomes)))
        return message


def once(test):
    """For `Wire.loses`: true for the first message that passes the test."""
    left = [True]
    return lambda message: bool(test(message) and left and left.pop())
