"""How an agent waits for a server that does not answer."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from hushkube.api.status import ApiError
from hushkube.node.context import NodeContext

V = TypeVar("V")

AT_ONCE = 0.2
"""The first new attempt comes within this time: the server waits 1 s for a link that closed."""
EAGER_PAUSE = 0.5
EAGER_ATTEMPTS = 60
LAST_PAUSE = 4.0
"""Less than the 8 s for which a new server waits for its nodes."""
WARN_AT = 4

log = logging.getLogger(__name__)


class ReconnectBackoff:
    """Paces the attempts to reach the server, and logs an outage once."""

    __slots__ = ("_context", "_failures")

    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._failures = 0

    def succeeded(self) -> None:
        if self._context.outage_logged:
            self._context.outage_logged = False
            log.info("%s answers again", self._context.uplink.current_server)
        self._failures = 0

    async def pause(self, why: str) -> None:
        env = self._context.env
        self._failures += 1
        if self._failures == WARN_AT and not self._context.outage_logged:
            self._context.outage_logged = True
            log.warning("no connection to %s, still trying: %s", self._context.uplink.current_server, why)
        if self._failures == 1:
            await env.clock.real.sleep(env.random.uniform(0, AT_ONCE))
        else:
            await env.clock.real.sleep(env.backoff(max(self._failures - EAGER_ATTEMPTS, 1), EAGER_PAUSE, LAST_PAUSE))

    async def retry(self, request: Callable[[], Awaitable[V]]) -> V:
        while True:
            try:
                answer = await request()
            except ApiError as error:
                await self.pause(error.message)
            else:
                self.succeeded()
                return answer
