"""Choosing the one server that runs the controllers.

The leader's Lease is written once for each term, and is as good as its holder's own Lease. Its revision fences
all that the leader writes, so whoever takes the Lease also stops every write of the term before.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from typing import Any

from hushkube.api.kinds import LEASES
from hushkube.api.objects import Object, dig, micro_timestamp, revision_of, with_fields
from hushkube.api.status import ApiError
from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.base.tasks import race
from hushkube.registry.registry import Registry
from hushkube.server.peers.members import Members, lease_call
from hushkube.store.collection import Scope
from hushkube.store.log import Fence

NAME = "hushkube-leader"
RETRY_SECONDS = 0.25

log = logging.getLogger(__name__)


class Election:
    """Leader election among the servers that share a store."""

    def __init__(self, registry: Registry, members: Members) -> None:
        self._registry = registry
        self._store = registry.store
        self._members = members
        self._wakeup = asyncio.Event()
        self._term: Fence | None = None
        meaning = "Whether this server runs the controllers."
        registry.env.metrics.gauge("hushkube_leading", meaning)[()] = lambda: int(self._term is not None)

    async def run(self, lead: Callable[[Fence], Coroutine[Any, Any, None]]) -> None:
        """Run `lead` anew for each term that this server wins, and cancel it when the term ends."""
        with ExitStack() as listening:
            listening.callback(self._members.listen(self._wakeup.set))
            listening.callback(self._store[LEASES].listen(lambda _: self._wakeup.set(), Scope(SYSTEM_NAMESPACE, NAME)))
            # After a write with an unknown outcome, only a new fence lets a controller trust its cache again.
            listening.callback(self._store.on_break(self._resign))
            while True:
                term = self._term = await self._win()
                await race(lead(term), self._until_over())
                self._term = None

    def _resign(self) -> None:
        self._term = None
        self._wakeup.set()

    async def _until_over(self) -> None:
        while self._term is not None and self._store.holds(self._term):
            await self._wakeup.wait()
            self._wakeup.clear()

    async def _win(self) -> Fence:
        while True:
            self._wakeup.clear()
            lease = self._store[LEASES].get(SYSTEM_NAMESPACE, NAME)
            if not self._may_take(lease):
                await self._wakeup.wait()
                continue
            try:
                taken = await self._take(lease)
            except ApiError as error:
                log.debug("could not become the leader: %s", error.message)
                await self._registry.env.clock.real.sleep(RETRY_SECONDS)
            else:
                return self._store.fence(LEASES, (SYSTEM_NAMESPACE, NAME))._replace(revision=revision_of(taken))

    def _may_take(self, lease: Object | None) -> bool:
        holder = dig(lease or {}, "spec", "holderIdentity")
        own = self._members.own.holder
        live = {server.holder for server in self._members.live.values()}
        return own in live and (holder == own or holder not in live)

    async def _take(self, lease: Object | None) -> Object:
        writes = self._registry.writes
        spec = {
            "holderIdentity": self._members.own.holder,
            "acquireTime": micro_timestamp(self._registry.env.clock.real.now()),
            "leaseTransitions": 0 if lease is None else (dig(lease, "spec", "leaseTransitions") or 0) + 1,
        }
        if lease is None:
            return await writes.create(lease_call(NAME), {"metadata": {"name": NAME}, "spec": spec})
        return (await writes.update(lease_call(NAME), with_fields(lease, spec=spec))).obj
