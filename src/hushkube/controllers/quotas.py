"""The status of each ResourceQuota. Admission keeps its own tally, and does not wait for this one."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import RESOURCE_QUOTAS, Kind
from hushkube.api.objects import EMPTY, Key, Object, dig, key_of
from hushkube.api.semantics.quota import in_scope, resource_counted_by, usage_of
from hushkube.api.values.quantity import format_quantity
from hushkube.controllers.framework.actions import Action, set_status
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.framework.dynamic_informers import DynamicInformers
from hushkube.controllers.framework.statuses import tidy

if TYPE_CHECKING:
    from hushkube.api.generated.types import ResourceQuota


class QuotaUsage:
    """What is used of one quota, in the resources that the server has."""

    def __init__(self, quota: ResourceQuota, served: Iterable[str]) -> None:
        self._quota = quota
        self._hard = dig(quota, "spec", "hard") or EMPTY
        self.resources = set(map(resource_counted_by, self._hard)).intersection(served)
        self._used = {name: Fraction(0) for name in self._hard if resource_counted_by(name) in self.resources}

    def change(self, kind: Kind[Any], old: Object | None, new: Object | None) -> bool:
        before, after = (
            usage_of(kind, obj) if obj and in_scope(self._quota, kind, obj) else EMPTY for obj in (old, new)
        )
        changed = [name for name in self._used if before.get(name, 0) != after.get(name, 0)]
        for name in changed:
            self._used[name] += after.get(name, 0) - before.get(name, 0)
        return bool(changed)

    def status(self) -> Object:
        return tidy(hard=self._hard, used={name: _spelled(name, amount) for name, amount in self._used.items()})


def _spelled(name: str, amount: Fraction) -> str:
    in_bytes = name.endswith(("memory", "storage")) or "hugepages-" in name
    return min(format_quantity(amount, binary=in_bytes), format_quantity(amount, binary=False), key=len)


class Quotas(Controller["ResourceQuota"]):
    component = "resourcequota-controller"
    kind = RESOURCE_QUOTAS

    async def start(self) -> None:
        self._tallies: dict[Key, QuotaUsage] = {}
        await super().start()
        self._catalog = DynamicInformers(self, self._used_changed, self._kind_added)
        self.companions.append(self._catalog.run)

    def concerns(self, old: ResourceQuota | None, new: ResourceQuota) -> bool:
        if old is not None and old.get("spec") != new.get("spec"):
            self.forget(new)
        return True

    def forget(self, obj: ResourceQuota) -> None:
        self.distrust(key_of(obj))

    def distrust(self, key: Key) -> None:
        self._tallies.pop(key, None)

    async def handle(self, key: Key) -> None:
        await self._catalog.complete()
        await super().handle(key)

    def plan(self, obj: ResourceQuota) -> list[Action]:
        key = key_of(obj)
        if key not in self._tallies:
            tally = QuotaUsage(obj, self._catalog.by_resource)
            for kind, informer, _ in map(self._catalog.by_resource.__getitem__, tally.resources):
                for each in informer.in_namespace(key[0]):
                    tally.change(kind, None, each)
            self._tallies[key] = tally
        return set_status(RESOURCE_QUOTAS, obj, self._tallies[key].status())

    def _used_changed(self, kind: Kind[Any], old: Object | None, new: Object | None) -> None:
        if self._tallies:
            for quota in self.objects.in_namespace(key_of(new or old or EMPTY)[0]):
                tally = self._tallies.get(key_of(quota))
                if tally and kind.resource in tally.resources and tally.change(kind, old, new):
                    self.wake(key_of(quota))

    def _kind_added(self, kind: Kind[Any]) -> None:
        for quota in self.objects:
            if kind.resource in map(resource_counted_by, dig(quota, "spec", "hard") or ()):
                self.forget(quota)
                self.wake(key_of(quota))
