"""The Dialer of a node that runs in the server's own process."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from hushkube.api.status import NotFound, Unavailable
from hushkube.auth.identity import User
from hushkube.base.tasks import background
from hushkube.link.connection import AgentEnd, Stream
from hushkube.link.messages import Item, Outcome
from hushkube.link.pipe import PipeEnd, pipe
from hushkube.server.link.hub import Hub


class LocalDialer:
    """Connects an agent to the hub through pipes in memory, with no socket."""

    def __init__(self, hub: Hub, user: User) -> None:
        self.hub = hub
        self._user = user

    async def offered(self) -> bool:
        return True

    def link(self) -> AbstractAsyncContextManager[AgentEnd]:
        return _piped(lambda end: self._open_hub().serve(end, self._user))

    def expects(self, stream_id: str) -> bool:
        """Whether this stream was asked for over one of its links."""
        return self.hub.expects(stream_id, self._user)

    def stream(self, stream_id: str) -> AbstractAsyncContextManager[Stream]:
        return _piped(lambda end: self._open_hub().serve_stream(stream_id, end, self._user))

    async def report(self, items: Sequence[Item]) -> Sequence[Outcome]:
        reports = self._open_hub().reports
        return [*map(reports.with_copy, items, await reports.process(self._user, items, lambda node: None))]

    def _open_hub(self) -> Hub:
        if not self.hub.is_open:
            raise Unavailable("the server has stopped, or lost its store")
        return self.hub


@asynccontextmanager
async def _piped(serve: Callable[[PipeEnd], Awaitable[None]]) -> AsyncIterator[PipeEnd]:
    near, far = pipe()

    async def serve_far_end() -> None:
        try:
            with suppress(NotFound, Unavailable):  # to the agent, a refusal is a connection that closes at once
                await serve(far)
        finally:
            far.close()

    async with background(serve_far_end()):
        try:
            yield near
        finally:
            near.close()
