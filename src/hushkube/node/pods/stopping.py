"""The graceful stop of one run: preStop, SIGTERM, and SIGKILL at the deadline."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from hushkube.api.objects import dig

if TYPE_CHECKING:
    from hushkube.node.pods.container import Container

LATE_GRACE = 2.0
"""What a container gets after SIGTERM if a hook or other containers have used up the grace period."""


class Stopping:
    __slots__ = ("_container", "_hook", "_timer", "replace")

    def __init__(self, container: Container, kill_at: float, *, replace: bool) -> None:
        self._container = container
        self.replace = replace
        """The container is to run again, whatever it exits with."""
        self._hook: asyncio.Task[None] | None = None
        clock = container.shared.clock
        left = kill_at - clock.monotonic()
        self._timer = clock.call_later(left if left > 0 else LATE_GRACE, self._overdue)
        if left > 0 and dig(container.spec, "lifecycle", "preStop"):
            self._hook = container.shared.spawn(self._pre_stop())
        else:
            container.sandbox.stop(container.run)

    def hasten(self, kill_at: float) -> None:
        if self._container.shared.clock.monotonic() < kill_at < self._timer.due:
            self._kill_in(kill_at - self._container.shared.clock.monotonic())

    def cancel(self) -> None:
        self._timer.cancel()
        if self._hook is not None:
            self._hook.cancel()

    async def _pre_stop(self) -> None:
        result = await self._container.hook("preStop")
        if not result.ok:
            self._container.record("Warning", "FailedPreStopHook", f"PreStopHook failed: {result.message}")
        self._after_hook()

    def _after_hook(self) -> None:
        self._hook = None
        self._container.sandbox.stop(self._container.run)
        self._kill_in(max(self._timer.due - self._container.shared.clock.monotonic(), LATE_GRACE))

    def _kill_in(self, seconds: float) -> None:
        self._timer.cancel()
        self._timer = self._container.shared.clock.call_later(seconds, self._overdue)

    def _overdue(self) -> None:
        if self._hook is None:
            self._container.sandbox.kill(self._container.run)
        else:
            self._hook.cancel()
            self._after_hook()
