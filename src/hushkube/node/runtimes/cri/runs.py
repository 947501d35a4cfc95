"""One run of a container, from its start until containerd has written the last of its log."""

from __future__ import annotations

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object
from hushkube.base.tasks import background, race
from hushkube.link.messages import Channel, Exec
from hushkube.node.runtimes.cri.client import CriNotFound, CriRefused
from hushkube.node.runtimes.cri.logs import keep_rotating, publish
from hushkube.node.runtimes.cri.messages import CriContainerState, Fields, Message
from hushkube.node.runtimes.folders import termination_message
from hushkube.node.runtimes.logs import Cursor, LogUpdates, Position, by_channel
from hushkube.node.sandbox.protocol import Exit, Output

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container
    from hushkube.node.runtimes.cri.runtime import CriRuntime

KILLED = 137
OOM_KILLED = "OOMKilled"
FOR_EVER = 10 * 365 * 86400
"""The pod's worker keeps the grace period, so containerd is given one that never ends."""
FIRST_LOOK = 0.005
LAST_LOOK = 5.0
ENDING_SECONDS = 2.0

Finder = Callable[[], Awaitable[str]]
"""Gives a container's ID, or nothing if it is lost."""

log = logging.getLogger(__name__)


class CriRun:
    """Watches one container in containerd: it passes on signals, rotates the log and reports the exit."""

    def __init__(
        self,
        runtime: CriRuntime,
        folder: Path,
        spec: Container,
        container: str | Finder,
        ended: Callable[[Exit], object],
    ) -> None:
        """`ended` is called once, unless `close` is."""
        self._runtime = runtime
        self._containerd = runtime.containerd
        self._folder = folder
        self._ended = ended
        self._clock = runtime.uplink.env.clock
        self._logs_on_error = spec.get("terminationMessagePolicy") == "FallbackToLogsOnError"
        self.id = container if isinstance(container, str) else ""
        self.resources: Fields | None = None
        """As containerd was last told, if this agent told it."""
        self.sized_as: Object = spec.get("resources", EMPTY)
        """The same, as a container's `resources`."""
        self.over = False
        """`ended` has been called."""
        self.found = asyncio.Event()
        self.settled = asyncio.Event()
        self.stop = asyncio.Event()
        self.kill = asyncio.Event()
        self._task = runtime.watchers.spawn(self._live(container))

    def close(self) -> None:
        self._task.cancel()
        self._settle()

    async def updates(self) -> LogUpdates:
        """For a reader of the log. One that asks after the exit waits for the last lines."""
        while not (self.over or self.settled.is_set()):
            written = self._runtime.writes.next_in(self._folder)
            yield True
            await race(written.wait(), self.settled.wait())
        await self.settled.wait()
        yield False

    async def output_if_ending(self, request: Exec) -> Output:
        """All of its output, if it ends now."""
        await race(self.settled.wait(), self._clock.real.sleep(ENDING_SECONDS))
        if self.over:
            await self.settled.wait()
            with closing(Cursor(self._folder, Position())) as cursor:
                while records := cursor.read():
                    for channel, data in by_channel(records):
                        is_wanted = request.stdout if channel is Channel.STDOUT else request.stderr
                        if is_wanted:
                            yield channel, data

    async def _live(self, container: str | Finder) -> None:
        self.id = container if isinstance(container, str) else await container()
        self.found.set()
        status = await self._watch() if self.id else None
        self._settle()
        if status is None:
            self._end(KILLED, "ContainerStatusUnknown", "The container could not be located")
        else:
            reason = status.reason if status.reason not in ("Completed", "Error") else ""
            self._end(status.exit_code, reason, status.message, status.finished_at / 1e9)

    async def _watch(self) -> Message | None:
        """The exit is told as soon as it is heard of, unless it has to wait for what containerd does next."""
        reopen = partial(self._containerd.call_when_up, "ReopenContainerLog", container_id=self.id)
        rotating = keep_rotating(self._folder, self._runtime.writes, self._clock.real, reopen)
        async with background(rotating, self._signal(self.stop, FOR_EVER), self._signal(self.kill, 0)):
            code = await self._runtime.exits.of(self.id)
            if code is not None:
                oom_killed = self._runtime.cgroups.oom_killed(self.id)
                if not code or (oom_killed is not None and not self._logs_on_error):
                    self._end(code, OOM_KILLED if oom_killed else "")
            return await self._final_status()

    async def _signal(self, asked: asyncio.Event, seconds: int) -> None:
        await asked.wait()
        for failures in itertools.count(1):
            try:
                await self._containerd.call_when_up("StopContainer", None, container_id=self.id, timeout=seconds)
            except CriRefused as error:
                log.debug("cannot stop container %s: %s", self.id, error)
                await self._clock.real.sleep(self._runtime.uplink.env.backoff(failures, 0.1, LAST_LOOK))
            else:
                return

    async def _final_status(self) -> Message | None:
        """It comes when containerd has cleared the task away, which takes it a moment and has no event."""
        pause = FIRST_LOOK
        while True:
            try:
                status = (await self._containerd.call_when_up("ContainerStatus", container_id=self.id)).status
            except CriNotFound:
                return None
            except CriRefused as error:
                log.debug("cannot look at container %s: %s", self.id, error)
            else:
                if status.state == CriContainerState.EXITED:
                    return status
            await self._clock.real.sleep(pause)
            pause = min(pause * 1.5, LAST_LOOK)

    def _settle(self) -> None:
        with suppress(OSError):
            publish(self._folder)
        self.found.set()
        self.settled.set()

    def _end(self, code: int, reason: str, message: str = "", at: float = 0.0) -> None:
        if not self.over:
            self.over = True
            told = termination_message(self._folder, or_log=bool(code) and self._logs_on_error)
            when = self._clock.now() + (at - self._clock.real.now() if at else 0)
            self._ended(Exit(code, when, reason, told or message))
