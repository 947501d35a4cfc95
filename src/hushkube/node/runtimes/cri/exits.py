"""Waiting for containerd's tasks to end. Nothing is asked while one runs: its exit comes as an event."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field

from hushkube.base.clock import Clock
from hushkube.node.runtimes.cri.client import Containerd, CriNotFound, CriRefused
from hushkube.node.runtimes.cri.messages import Message

DOUBT_SECONDS = 0.05

_STOPPED = 3


@dataclass(slots=True)
class _Watch:
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    code: int | None = None


class ExitWatcher:
    """Lets a task wait for the exit of a container or a sandbox."""

    def __init__(self, containerd: Containerd, clock: Clock) -> None:
        self._containerd = containerd
        self._clock = clock
        self._watches: dict[str, _Watch] = {}
        containerd.on_exit = self._heard
        containerd.on_return = self._ask_again

    async def of(self, task: str) -> int | None:
        """The exit code of a container or a sandbox, or None if it has ended unheard."""
        watch = self._watches[task] = _Watch()  # before the question, so that no exit falls between the two
        try:
            while watch.code is None and await self._runs(task):
                await watch.wake.wait()
                watch.wake.clear()
            return watch.code
        finally:
            if self._watches.get(task) is watch:
                del self._watches[task]

    async def _runs(self, task: str) -> bool:
        while True:
            try:
                return bool((await self._containerd.call_when_up("Get", container_id=task)).process.status != _STOPPED)
            except CriNotFound:
                return False
            except CriRefused:  # its shim is on the way out, or is slow
                await self._clock.sleep(DOUBT_SECONDS)

    def _heard(self, exit: Message) -> None:
        """The end of a command that was run in a container has an ID of its own."""
        watch = self._watches.get(exit.id)
        if watch and exit.id == exit.container_id:
            watch.code = exit.exit_status
            watch.wake.set()

    def _ask_again(self) -> None:
        for watch in self._watches.values():
            watch.wake.set()
