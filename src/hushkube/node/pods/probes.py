"""One probe of one run of a container. Between two checks it is only a timer."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Literal

from hushkube.api.objects import dig
from hushkube.base.clock import Timer
from hushkube.node.sandbox.protocol import HandlerResult

if TYPE_CHECKING:
    from hushkube.api.generated.types import Probe
    from hushkube.node.pods.container import ContainerWorker

ProbeKind = Literal["startup", "liveness", "readiness"]

STARTUP_SECONDS = 1.0
"""A check that fails this soon after the start does not count, and is made again when this time is up."""
STALL_SECONDS = 1.0
"""A timeout that is noticed later than this shows that the agent stood still, and says nothing of the container."""
ADOPTION_RETRY_SECONDS = 1.0
EARLY_SECONDS = 0.05
"""The event loop counts whole milliseconds, so its timeouts may come a little early by the clock."""


class Prober:
    """Runs one probe of a container at its period, and tells the container when a threshold is reached."""

    __slots__ = ("_container", "_ok", "_pending", "_spec", "_started", "_streak", "kind")

    def __init__(self, container: ContainerWorker, kind: ProbeKind, age: float) -> None:
        """`age` is for how long the container has run."""
        self._container = container
        self.kind = kind
        self._spec: Probe = dig(container.spec, f"{kind}Probe")
        self._ok = False  # the latest result
        self._streak = 0  # how often in a row it has come
        self._pending: Timer | asyncio.Task[None] | None = None  # None while the result cannot change
        self._started = container.context.clock.monotonic() - age
        self._schedule(self._spec.get("initialDelaySeconds", 0) - age)

    def cancel(self) -> None:
        if self._pending is not None:
            self._pending.cancel()

    def resume(self) -> None:
        if self._pending is None:
            self._schedule(0)

    def _schedule(self, delay: float) -> None:
        self._pending = self._container.context.clock.call_later(max(delay, 0), self._begin)

    def _begin(self) -> None:
        self._pending = self._container.context.spawn(self._check())

    async def _check(self) -> None:
        clock = self._container.context.clock
        timeout = self._spec.get("timeoutSeconds", 1)
        begun = clock.monotonic()
        late = clock.real.monotonic() + timeout + STALL_SECONDS
        adopting = self._container.is_being_adopted
        result = await self._ask(timeout, late)
        early = self._started + STARTUP_SECONDS - clock.monotonic()
        if result is None:
            self._schedule(0)
        elif result.ok:
            self._count(result, begun)
        elif adopting:
            self._schedule(ADOPTION_RETRY_SECONDS)
        elif early > 0.01 and not result.inconclusive:
            self._schedule(early)
        elif result.inconclusive or result.errored:
            self._discard(result)
        else:
            self._count(result, begun)

    async def _ask(self, timeout: float, late: float) -> HandlerResult | None:
        """None if the agent stood still, so that the container had no fair chance."""
        clock = self._container.context.clock.real
        if "httpGet" in self._spec:  # it keeps its own time
            result = await self._container.run_handler(self.kind, self._spec)
            if result.ok or clock.monotonic() < late - STALL_SECONDS - EARLY_SECONDS:  # it has not timed out
                return result
            if clock.monotonic() > late:
                return None
            # A server too stands still if the runtime does not read its output.
            return result._replace(inconclusive=await self._container.sandbox.has_stalled())
        try:
            async with clock.timeout(timeout):
                return await self._container.run_handler(self.kind, self._spec)
        except TimeoutError:
            if clock.monotonic() > late:
                return None
            inconclusive = await self._container.sandbox.has_stalled()
            return HandlerResult(False, f"timed out after {timeout}s", inconclusive=inconclusive)

    def _discard(self, result: HandlerResult) -> None:
        """The container stays as ready and as alive as it was."""
        self._schedule(self._spec.get("periodSeconds", 10))
        if result.errored:
            what = f"{self.kind.title()} probe errored and resulted in unknown state"
            self._container.record("Warning", "Unhealthy", f"{what}: {result.message}")

    def _count(self, result: HandlerResult, begun: float) -> None:
        self._streak = self._streak + 1 if result.ok == self._ok else 1
        self._ok = result.ok
        needed = self._spec.get("successThreshold", 1) if result.ok else self._spec.get("failureThreshold", 3)
        decided = self._streak >= needed
        self._pending = None
        if not (decided and result.steady):
            self._schedule(begun + self._spec.get("periodSeconds", 10) - self._container.context.clock.monotonic())
        if not result.ok:
            self._container.record("Warning", "Unhealthy", f"{self.kind.title()} probe failed: {result.message}")
        if result.warning:
            self._container.record("Warning", "ProbeWarning", f"{self.kind.title()} probe warning: {result.warning}")
        if decided:
            self._container.probed(self.kind, ok=result.ok)
