"""The connection to containerd: calls, its task events, and what becomes of both while it is away."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from grpclib.client import Channel, Stream
from grpclib.const import Cardinality, Status
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from h2.exceptions import H2Error

from hushkube.base.env import Env
from hushkube.base.tasks import background
from hushkube.node.runtimes.cri.messages import Message, call_named, message_named

NAMESPACE = "k8s.io"
CALL_SECONDS = 120.0
GREETING_SECONDS = 10.0
FIRST_RETRY = 0.02
LAST_RETRY = 1.0
UNREADY_SECONDS = 1.0
"""Nothing announces that containerd's network has become ready, so it is asked this often until then."""
SLOW_SECONDS = 1.0
HUNG_SECONDS = 5.0
"""After a slow call it is asked whether it is there at all. An idle containerd is asked nothing."""

_UNANSWERED = (Status.UNAVAILABLE, Status.CANCELLED, Status.DEADLINE_EXCEEDED)
_REQUIRED_CONDITIONS = ("RuntimeReady", "NetworkReady")
"""Others are only notices, such as that of a deprecated setting."""
_EXITS = f'topic=="/tasks/exit",namespace=="{NAMESPACE}"'


class CriRefused(OSError):
    """containerd has answered with an error."""


class CriNotFound(CriRefused):
    """containerd has no such sandbox, container or task."""


class CriUnavailable(OSError):
    """containerd has not answered. The call may have been carried out."""


class Containerd:
    """The gRPC client of one containerd. It reconnects, and tells when containerd is down or hangs."""

    def __init__(self, socket: str, env: Env) -> None:
        self.socket = socket
        self._env = env
        self.up = asyncio.Event()
        """Calls can be made, and no exit goes unheard."""
        self.trouble = "container runtime is down"
        self.version: Message = None
        self.on_trouble: Callable[[str], object] = lambda _: None
        self.on_exit: Callable[[Message], object] = lambda _: None
        self.on_return: Callable[[], object] = lambda: None
        """Exits may have been missed."""
        self._channel: Channel | None = None
        self._ping_wanted = asyncio.Event()
        self._suspect_until = 0.0

    async def call(self, name: str, seconds: float | None = CALL_SECONDS, /, **fields: Any) -> Message:
        """Raises CriRefused or CriUnavailable."""
        if not self.up.is_set():
            raise CriUnavailable(self.trouble)
        return await self._call(name, seconds, fields)

    async def call_when_up(self, name: str, seconds: float | None = CALL_SECONDS, /, **fields: Any) -> Message:
        """For a call that can be repeated: wait for containerd, however long it is away."""
        while True:
            await self.up.wait()
            with suppress(CriUnavailable):
                return await self._call(name, seconds, fields)
            await self._env.clock.real.sleep(FIRST_RETRY)

    async def is_prompt(self) -> bool:
        """Whether it answers at once, and did so a moment ago."""
        if self._env.clock.real.monotonic() > self._suspect_until:
            with suppress(OSError):
                await self.call("Version", SLOW_SECONDS)
                return True
        self._ping_wanted.set()
        return False

    async def run(self, revive: Callable[[], str] | None) -> None:
        """Stay connected until cancelled. `revive` may start containerd, and says what it knows of its absence."""
        failures = 0
        while True:
            try:
                await _in_own_task(self._listen())
            except OSError as error:
                failures = 1 if self.up.is_set() else failures + 1
                self.up.clear()
                why = revive() if revive else ""
                if why or failures == 1 or isinstance(error, CriRefused):  # a start is not worth a new reason
                    self._set_trouble(f"container runtime is down: {why or error}")
            await self._env.clock.real.sleep(self._env.backoff(failures // 4 + 1, FIRST_RETRY, LAST_RETRY))

    async def _listen(self) -> None:
        self._channel = Channel(path=self.socket)
        try:
            self.version = await self._call("Version", GREETING_SECONDS, {})
            async with self._open("Subscribe", Cardinality.UNARY_STREAM, None, {"filters": [_EXITS]}) as events:
                await self._mark_up()
                async with background(self._keep_watch()):
                    task_exit = message_named("containerd.events.TaskExit")
                    async for envelope in events:
                        self.on_exit(task_exit.FromString(envelope.event.value))
            raise CriUnavailable("containerd has stopped")
        finally:
            self._channel.close()

    async def _mark_up(self) -> None:
        lack = await self._unreadiness()
        self.up.set()
        self._set_trouble(lack)
        self.on_return()

    async def _unreadiness(self) -> str:
        conditions = (await self._call("Status", GREETING_SECONDS, {})).status.conditions
        return unreadiness(conditions)

    async def _keep_watch(self) -> None:
        """The connection is kept while containerd hangs, so that calls and events go on where they were."""
        while True:
            await (self._env.clock.real.sleep(UNREADY_SECONDS) if self.trouble else self._ping_wanted.wait())
            with suppress(OSError):  # if it is gone, the stream of events tells so
                with self._unless_done_in(SLOW_SECONDS, self._lags), self._unless_done_in(HUNG_SECONDS, self._hangs):
                    await self._call("Version", None, {})
                if not self.up.is_set():
                    await self._mark_up()
                elif self.trouble:
                    self._set_trouble(await self._unreadiness())
            self._ping_wanted.clear()
            self._suspect_until = min(self._suspect_until, self._env.clock.real.monotonic() + SLOW_SECONDS)

    def _lags(self) -> None:
        self._suspect_until = math.inf

    def _hangs(self) -> None:
        self.up.clear()
        self._set_trouble("container runtime is down: containerd does not answer")

    @contextmanager
    def _unless_done_in(self, seconds: float, then: Callable[[], object]) -> Iterator[None]:
        timer = self._env.clock.real.call_later(seconds, then)
        try:
            yield
        finally:
            timer.cancel()

    def _set_trouble(self, trouble: str) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            self.on_trouble(trouble)

    async def _call(self, name: str, seconds: float | None, fields: dict[str, Any]) -> Message:
        with self._unless_done_in(SLOW_SECONDS, self._ping_wanted.set):
            return await _in_own_task(self._exchange(name, seconds, fields))

    async def _exchange(self, name: str, seconds: float | None, fields: dict[str, Any]) -> Message:
        async with self._open(name, Cardinality.UNARY_UNARY, seconds, fields) as stream:
            return await stream.recv_message()

    @asynccontextmanager
    async def _open(
        self, name: str, cardinality: Cardinality, seconds: float | None, fields: dict[str, Any]
    ) -> AsyncIterator[Stream[Message, Message]]:
        assert self._channel is not None
        path, request, answer = call_named(name)
        metadata = {"containerd-namespace": NAMESPACE}
        message = request(**fields)
        with self._plain_errors(name):
            async with self._channel.request(
                path, cardinality, request, answer, timeout=seconds, metadata=metadata
            ) as stream:
                await stream.send_message(message, end=True)
                yield stream

    @contextmanager
    def _plain_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except GRPCError as error:
            why = error.message or error.status.name
            if error.status in _UNANSWERED or "not initialized yet" in why:
                raise CriUnavailable(why) from None
            raise (CriNotFound if error.status is Status.NOT_FOUND else CriRefused)(why) from None
        except (CriRefused, CriUnavailable):
            raise
        except TimeoutError:
            raise CriUnavailable(f"containerd does not answer a {name} call in time") from None
        except OSError as error:
            raise CriUnavailable(f"cannot connect to {self.socket}: {error.strerror or error}") from None
        except (StreamTerminatedError, ProtocolError, H2Error):
            raise CriUnavailable(f"the connection to containerd at {self.socket} is lost") from None


def unreadiness(conditions: Iterable[Message]) -> str:
    """Why a runtime with these conditions cannot run pods, or nothing if it can."""
    lacks = [
        f"{each.type}=false reason:{each.reason} message:{each.message}"
        for each in conditions
        if each.type in _REQUIRED_CONDITIONS and not each.status
    ]
    return f"container runtime not ready: {', '.join(lacks)}" if lacks else ""


async def _in_own_task(work: Coroutine[Any, Any, Message]) -> Message:
    """In a task of its own: grpclib fails a call by cancelling its task, and swallows any cancel that coincides."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())  # its caller may have left
    try:
        await asyncio.wait([task])
    finally:
        task.cancel()
    return task.result()
