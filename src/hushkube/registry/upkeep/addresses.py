"""The default ServiceCIDR, and an IPAddress for each cluster IP. The Services stay the record of what is taken."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

from hushkube.api.kinds import IP_ADDRESSES, SERVICE_CIDRS, SERVICES
from hushkube.api.objects import Key, Object, key_of, timestamp
from hushkube.api.semantics.service_ranges import ALLOCATED_LABELS, DEFAULT_RANGE, is_allocated
from hushkube.registry.upkeep.storing import store_new

if TYPE_CHECKING:
    from hushkube.registry.registry import Registry

BATCH = 128
_READY = "Kubernetes default Service CIDR is ready"


class DefaultServiceRange:
    """Keeps the ServiceCIDR `kubernetes`, which shows the range that the server was started with."""

    def __init__(self, registry: Registry, wake: Callable[[], None]) -> None:
        self._registry = registry
        registry.store[SERVICE_CIDRS].mirror(lambda old, new: wake())

    async def sync(self) -> None:
        spec = {"cidrs": [self._registry.settings.service_range]}
        stored = self._registry.store[SERVICE_CIDRS].get("", DEFAULT_RANGE)
        if stored is None:
            ready = {"type": "Ready", "status": "True", "reason": "", "message": _READY}
            ready["lastTransitionTime"] = timestamp(self._registry.env.clock.now())
            default = {"metadata": {"name": DEFAULT_RANGE}, "spec": spec, "status": {"conditions": [ready]}}
            await store_new(self._registry, SERVICE_CIDRS, default)


class ServiceAddresses:
    """Keeps an IPAddress for each Service that has a cluster IP. Users' own IPAddresses are left alone."""

    def __init__(self, registry: Registry, wake: Callable[[], None]) -> None:
        self._registry = registry
        self._wake = wake
        self._holders: dict[str, Key] = {}
        self._due: set[str] = set()
        registry.store[SERVICES].mirror(self._on_service)
        registry.store[IP_ADDRESSES].mirror(self._on_address)

    async def sync(self) -> None:
        for _ in range(0, len(self._due), BATCH):
            outcomes = await asyncio.gather(*map(self._sync_one, [*islice(self._due, BATCH)]), return_exceptions=True)
            for failure in filter(None, outcomes):
                raise failure

    async def _sync_one(self, address: str) -> None:
        stored = self._registry.store[IP_ADDRESSES].get("", address)
        holder = self._holders.get(address)
        spec = holder and {"parentRef": {"resource": SERVICES.plural, "namespace": holder[0], "name": holder[1]}}
        self._due.discard(address)
        try:
            if stored is not None and not is_allocated(stored):
                return
            if spec is None and stored is not None:
                await self._registry.store.commit(IP_ADDRESSES, ("", address), stored, None)
            elif spec is not None and (stored is None or stored["spec"] != spec):
                metadata = {"name": address, "labels": ALLOCATED_LABELS}
                await store_new(self._registry, IP_ADDRESSES, {"metadata": metadata, "spec": spec})
        except BaseException:
            self._due.add(address)
            raise

    def _on_service(self, old: Object | None, new: Object | None) -> None:
        before = _address_of(old)
        after = _address_of(new)
        if before == after:
            return
        if old is not None and self._holders.get(before) == key_of(old):
            del self._holders[before]
        if new is not None and after:
            self._holders[after] = key_of(new)
        self._due.update(filter(None, (before, after)))
        self._wake()

    def _on_address(self, old: Object | None, new: Object | None) -> None:
        self._due.add(key_of(new or old or {})[1])
        self._wake()


def _address_of(service: Object | None) -> str:
    address = service["spec"].get("clusterIP", "") if service else ""
    return "" if address == "None" else address
