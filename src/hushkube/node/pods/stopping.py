"""The graceful stop of one run: preStop, SIGTERM when it is its turn, and SIGKILL at the deadline."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from hushkube.api.objects import dig

if TYPE_CHECKING:
    from hushkube.node.pods.container import ContainerWorker

LATE_GRACE = 2.0
"""What a container gets after SIGTERM if a hook or other containers have used up the grace period."""


class GracefulStop:
    """Stops one run.

    The hook begins at once. SIGTERM waits for its end and for the container's turn, but not past the deadline.
    """

    __slots__ = ("_container", "_has_turn", "_hook", "_signalled", "_timer", "replace")

    def __init__(self, container: ContainerWorker, kill_at: float, *, replace: bool, has_turn: bool) -> None:
        self._container = container
        self.replace = replace
        """The container is to run again, whatever it exits with."""
        self._has_turn = has_turn
        self._signalled = False
        self._hook: asyncio.Task[None] | None = None
        clock = container.context.clock
        left = kill_at - clock.monotonic()
        self._timer = clock.call_later(left if left > 0 else LATE_GRACE, self._overdue)
        if left > 0 and dig(container.spec, "lifecycle", "preStop"):
            self._hook = container.context.spawn(self._pre_stop())
        elif has_turn or left <= 0:
            self._signal()

    def give_turn(self) -> None:
        self._has_turn = True
        if self._hook is None and not self._signalled:
            self._signal_late()

    def hasten(self, kill_at: float) -> None:
        if self._container.context.clock.monotonic() < kill_at < self._timer.due:
            self._kill_in(kill_at - self._container.context.clock.monotonic())

    def cancel(self) -> None:
        self._timer.cancel()
        if self._hook is not None:
            self._hook.cancel()

    async def _pre_stop(self) -> None:
        result = await self._container.hook("preStop")
        if not result.ok:
            self._container.record("Warning", "FailedPreStopHook", f"PreStopHook failed: {result.message}")
        self._hook = None
        if self._has_turn:
            self._signal_late()

    def _signal(self) -> None:
        self._signalled = True
        self._container.sandbox.stop(self._container.run)

    def _signal_late(self) -> None:
        self._signal()
        self._kill_in(max(self._timer.due - self._container.context.clock.monotonic(), LATE_GRACE))

    def _kill_in(self, seconds: float) -> None:
        self._timer.cancel()
        self._timer = self._container.context.clock.call_later(seconds, self._overdue)

    def _overdue(self) -> None:
        if self._signalled:
            self._container.sandbox.kill(self._container.run)
            return
        if self._hook is not None:
            self._hook.cancel()
            self._hook = None
        self._signal_late()
