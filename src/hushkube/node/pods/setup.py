"""Keeps one pod's sandbox set up: at first, and again whenever what its volumes show may have changed."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING

from hushkube.api.objects import dig
from hushkube.base.clock import Timer
from hushkube.node.sandbox.protocol import Blocked

if TYPE_CHECKING:
    from hushkube.node.pods.worker import PodWorker

FIRST_RETRY = 0.5
LAST_RETRY = 60.0

log = logging.getLogger(__name__)


class SandboxSetup:
    """Calls `Sandbox.prepare` for a pod worker, one call at a time, and retries with back-off."""

    __slots__ = ("_failures", "_pending", "_stale", "_worker")

    def __init__(self, worker: PodWorker) -> None:
        self._worker = worker
        self._pending: asyncio.Task[None] | Timer | None = None
        self._stale = False  # something has changed since the attempt under way began
        self._failures = 0

    @property
    def busy(self) -> bool:
        return isinstance(self._pending, asyncio.Task)

    def request(self) -> None:
        self._stale = True
        if not self.busy:
            self.cancel()
            self._pending = self._worker.host.context.spawn(self._run())

    def cancel(self) -> None:
        if self._pending is not None:
            self._pending.cancel()
            self._pending = None

    async def _run(self) -> None:
        result: str | Blocked = ""
        while self._stale:
            self._stale = False
            result = await self._attempt()
        self._pending = None
        if isinstance(result, str):
            self._failures = 0
            self._worker.prepared(result)
            return
        self._failures += 1
        if result.retry:
            context = self._worker.host.context
            pause = context.env.backoff(self._failures, FIRST_RETRY, LAST_RETRY)
            self._pending = context.clock.call_later(pause, self.request)
        self._worker.not_prepared(result)

    async def _attempt(self) -> str | Blocked:
        try:
            if "resourceClaims" in self._worker.pod["spec"]:
                await self._check_claims()
            return await self._worker.sandbox.prepare()
        except Blocked as error:
            return error
        except Exception as error:
            log.exception("setting up %s crashed", self._worker)
            return Blocked("FailedCreatePodSandBox", str(error), retry=True)

    async def _check_claims(self) -> None:
        """Only until the pod has its address, so that one which runs does not depend on the server."""
        from hushkube.node.pods.devices import check_claims

        worker = self._worker
        if not dig(worker.pod, "status", "podIP"):
            simulated = not worker.host.machine.is_real
            await check_claims(worker.pod, worker.host.context.uplink.client, simulated=simulated)
