"""Starting the upkeep of a kind when it is first needed, so that a cluster which never looks pays nothing."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

from hushkube.api import kinds as k
from hushkube.api.status import ApiError
from hushkube.store.log import Fenced, Stale

if TYPE_CHECKING:
    from hushkube.registry.registry import Registry

FIRST_RETRY = 0.05
LAST_RETRY = 30.0
_KEEPERS: dict[k.Kind[Any], str] = {
    k.FLOW_SCHEMAS: "flow_control:FlowControlObjects",
    k.PRIORITY_LEVEL_CONFIGURATIONS: "flow_control:FlowControlObjects",
    k.SERVICE_CIDRS: "addresses:DefaultServiceRange",
    k.IP_ADDRESSES: "addresses:ServiceAddresses",
}
ON_DEMAND = frozenset(kind.plural for kind in _KEEPERS)

log = logging.getLogger(__name__)


class Upkeep(Protocol):
    """Keeps some objects. It calls `wake` whenever they may have to change."""

    def __init__(self, registry: Registry, wake: Callable[[], None]) -> None: ...

    async def sync(self) -> None:
        """Writes only what differs. What fails must be tried again by the next call."""


class OnDemand:
    """Upkeep begins with the first request for one of its kinds, or with the first such object that is stored."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._started: dict[str, Upkeep] = {}
        self._due: set[str] = set()
        self._wakeup = asyncio.Event()
        self._turn = asyncio.Lock()

    async def catch_up(self, kind: k.Kind[Any]) -> None:
        """For a request about a kind: what it reads must already follow from every earlier write."""
        if kind in _KEEPERS:
            self._need(kind)
            with suppress(Exception):  # `run` tries again and logs it; this request may be the one that mends it
                await self._sync()

    async def run(self) -> None:
        env = self._registry.env
        for kind in _KEEPERS:
            self._registry.store[kind].mirror(partial(self._need, kind))
        failures = 0
        while True:
            await self._wakeup.wait()
            self._wakeup.clear()
            try:
                await self._sync()
                failures = 0
            except Exception as error:
                if isinstance(error, ApiError | Stale | Fenced):  # another server was quicker, or the store is down
                    log.debug("upkeep failed: %r", error)
                else:
                    log.exception("upkeep failed")
                failures += 1
                await env.clock.real.sleep(env.backoff(failures, FIRST_RETRY, LAST_RETRY))

    def _need(self, kind: k.Kind[Any], *_: object) -> None:
        if _KEEPERS[kind] not in self._started:
            self._wake(_KEEPERS[kind])

    def _wake(self, name: str) -> None:
        self._due.add(name)
        self._wakeup.set()

    async def _sync(self) -> None:
        async with self._turn:
            for name in sorted(self._due):
                if name not in self._started:
                    keeper: type[Upkeep] = resolve_name(f"{__package__}.{name}")
                    self._started[name] = keeper(self._registry, partial(self._wake, name))
                self._due.discard(name)
                try:
                    await self._started[name].sync()
                except BaseException:
                    self._wake(name)
                    raise
