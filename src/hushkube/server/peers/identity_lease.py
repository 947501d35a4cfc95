"""Renewing this server's Lease, and deleting those that others have stopped renewing.

Silence is counted in this server's own renewals, and not in time. So no clocks need agree, and a stall of this
server, or of the store, gets no server declared dead.
"""

from __future__ import annotations

import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from hushkube.api.kinds import LEASES
from hushkube.api.objects import Object, annotations_of, labels_of, micro_timestamp, with_fields, with_metadata
from hushkube.api.status import ApiError, NotFound, Unavailable
from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.base.errors import FatalError
from hushkube.base.tasks import background
from hushkube.registry.registry import Registry
from hushkube.server.peers.members import HOST, LABEL, PORT, Members, lease_call, server_of
from hushkube.store.log import Full

RENEW_SECONDS = 1.5
MISSED_RENEWALS = 3
"""A Lease that has stayed the same for this many renewals of ours is deleted."""
LEASE_SECONDS = RENEW_SECONDS * (MISSED_RENEWALS + 1)
RELEASE_SECONDS = 2

log = logging.getLogger(__name__)


class IdentityLease:
    """Tells the other servers that this one is alive, and removes the Leases of those that are not."""

    def __init__(self, registry: Registry, members: Members, on_lease_state: Callable[[bool], object]) -> None:
        """`on_lease_state` gets False when others may take this server for gone, and True when it has recovered."""
        self._registry = registry
        self._members = members
        self._on_lease_state = on_lease_state
        self._clock = registry.env.clock.real
        self._leases = registry.store[LEASES]
        self._unchanged: dict[str, tuple[str, int]] = {}  # by server: its Lease's revision, and our renewals since
        self._has_held = False
        self._is_failing = False
        meaning = "Servers with a current Lease."
        registry.env.metrics.gauge("hushkube_servers", meaning)[()] = members.live.__len__

    @asynccontextmanager
    async def renewing(self) -> AsyncIterator[None]:
        """This server counts as a live member during the block. Leaving it lets the others take over at once.

        On a full store the block begins all the same, and the server becomes a member once there is room.
        """
        try:
            await self._renew()
        except Full as error:
            self._note_failure(f"{error.message}. Until then, objects can only be read and deleted")
        async with background(self._run()):
            yield
        if not self._has_held:
            return
        with suppress(ApiError, TimeoutError):
            async with self._clock.timeout(RELEASE_SECONDS):
                await self._registry.deletion.delete(lease_call(self._members.own.name), {})

    async def _run(self) -> None:
        expiry = self._clock.call_later(LEASE_SECONDS, self._on_expiry)
        try:
            while True:
                await self._clock.sleep(RENEW_SECONDS / 3 if self._is_failing else RENEW_SECONDS)
                if await self._try_renewal():
                    expiry.cancel()
                    expiry = self._clock.call_later(LEASE_SECONDS, self._on_expiry)
                if not self._is_failing:
                    await self._delete_expired()
        finally:
            expiry.cancel()

    async def _try_renewal(self) -> bool:
        """Whether the store has answered. If it refuses renewals, as a full one does, it refuses all servers'."""
        try:
            await self._renew()
        except ApiError as error:
            self._unchanged.clear()
            self._note_failure(error.message)
            if isinstance(error, Unavailable):
                return False
            self._on_lease_state(True)
            return True
        if self._is_failing:
            log.warning("this server has renewed its Lease again")
            self._is_failing = False
            self._on_lease_state(True)
        return True

    def _on_expiry(self) -> None:
        """A store that is slow, or comes and goes, may fail no call and still let no renewal through."""
        if any(map(self._members.peer, self._members.live)):
            self._note_failure(f"etcd has confirmed no renewal in {LEASE_SECONDS:.0f} s")
            self._on_lease_state(False)

    def _note_failure(self, why: str) -> None:
        if not self._is_failing:
            log.warning("this server cannot renew its Lease: %s", why)
        self._is_failing = True

    async def _renew(self) -> None:
        name = self._members.own.name
        writes = self._registry.writes
        await self._registry.store.catch_up()  # a server that etcd hears, but that hears nothing, must not look alive
        try:
            await writes.modify(lease_call(name), self._renewed)
        except NotFound:
            await writes.create(
                lease_call(name), self._renewed({"metadata": {"name": name, "namespace": SYSTEM_NAMESPACE}})
            )
        self._has_held = True

    def _renewed(self, lease: Object) -> Object:
        own = self._members.own
        found = server_of(lease)
        if self._has_held and found is not None and found.holder != own.holder:
            raise FatalError(
                f"the server at {found.host}, port {found.port}, has taken this one's place as {own.name}: "
                "its data folder is a copy of this one. Give each new server an empty folder"
            )
        spec = {
            "holderIdentity": own.holder,
            "leaseDurationSeconds": math.ceil(LEASE_SECONDS),
            "renewTime": micro_timestamp(self._clock.now()),
        }
        return with_metadata(
            with_fields(lease, spec=spec),
            labels={**labels_of(lease), LABEL: ""},
            annotations={**annotations_of(lease), HOST: own.host, PORT: str(own.port)},
        )

    async def _delete_expired(self) -> None:
        earlier = self._unchanged
        self._unchanged = {}
        for name in filter(self._members.peer, self._members.live):
            revision = (self._leases.get(SYSTEM_NAMESPACE, name) or {})["metadata"]["resourceVersion"]
            seen, renewals = earlier.get(name, ("", 0))
            self._unchanged[name] = revision, renewals + 1 if seen == revision else 0
        for name, (revision, renewals) in self._unchanged.items():
            if renewals >= MISSED_RENEWALS:
                with suppress(ApiError):  # it has been renewed after all, or deleted by another server
                    options = {"preconditions": {"resourceVersion": revision}}
                    await self._registry.deletion.delete(lease_call(name), options)
                    log.warning("%s has stopped renewing its Lease, and counts as gone", name)
