"""The status of each ResourceQuota. Admission counts usage by itself, and does not wait for this."""

from __future__ import annotations

from collections.abc import Container
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import RESOURCE_QUOTAS, Kind
from hushkube.api.objects import EMPTY, Key, Object, dig, key_of
from hushkube.api.semantics.quota import (
    by_counted_resource,
    in_scope,
    resource_counted_by,
    resources_counted_in,
    usage_of,
)
from hushkube.api.values.quantity import format_quantity
from hushkube.controllers.framework.actions import Action, set_status
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.framework.dynamic_informers import DynamicInformers
from hushkube.controllers.framework.statuses import omit_empty

if TYPE_CHECKING:
    from hushkube.api.generated.types import ResourceQuota


class QuotaUsage:
    """What is used of one quota, in the resources that the server has."""

    def __init__(self, quota: ResourceQuota, served: Container[str]) -> None:
        self._quota = quota
        self._hard = dig(quota, "spec", "hard") or EMPTY
        self.resources = {resource for resource in resources_counted_in(quota) if resource in served}
        self._used = {name: Fraction(0) for name in self._hard if resource_counted_by(name) in self.resources}

    def change(self, kind: Kind[Any], old: Object | None, new: Object | None) -> bool:
        before = self._usage_of(kind, old)
        after = self._usage_of(kind, new)
        changed = [name for name in self._used if before.get(name, 0) != after.get(name, 0)]
        for name in changed:
            self._used[name] += after.get(name, 0) - before.get(name, 0)
        return bool(changed)

    def status(self) -> Object:
        return omit_empty(
            hard=self._hard, used={name: _as_quantity(name, amount) for name, amount in self._used.items()}
        )

    def _usage_of(self, kind: Kind[Any], obj: Object | None) -> Object:
        return usage_of(kind, obj) if obj and in_scope(self._quota, kind, obj) else EMPTY


def _as_quantity(name: str, amount: Fraction) -> str:
    in_bytes = name.endswith(("memory", "storage")) or "hugepages-" in name
    return min(format_quantity(amount, binary=in_bytes), format_quantity(amount, binary=False), key=len)


class Quotas(Controller["ResourceQuota"]):
    """Keeps each ResourceQuota's `status.used` up to date as the objects that it counts change."""

    component = "resourcequota-controller"
    kind = RESOURCE_QUOTAS

    async def start(self) -> None:
        self._usages: dict[Key, QuotaUsage] = {}
        await super().start()
        self._informers = DynamicInformers(self, self._used_changed, self._kind_added)
        self.background_tasks.append(self._informers.run)

    def concerns(self, old: ResourceQuota | None, new: ResourceQuota) -> bool:
        if old is not None and old.get("spec") != new.get("spec"):
            self.forget(new)
        return True

    def forget(self, obj: ResourceQuota) -> None:
        self.invalidate(key_of(obj))

    def invalidate(self, key: Key) -> None:
        self._usages.pop(key, None)

    async def handle(self, key: Key) -> None:
        await self._informers.wait_for_sync()
        await super().handle(key)

    def plan(self, obj: ResourceQuota) -> list[Action]:
        key = key_of(obj)
        if key not in self._usages:
            usage = QuotaUsage(obj, self._informers.by_resource)
            for kind, informer, _ in map(self._informers.by_resource.__getitem__, usage.resources):
                for each in informer.in_namespace(key[0]):
                    usage.change(kind, None, each)
            self._usages[key] = usage
        return set_status(RESOURCE_QUOTAS, obj, self._usages[key].status())

    def _used_changed(self, kind: Kind[Any], old: Object | None, new: Object | None) -> None:
        if self._usages:
            for quota in self.objects.index(by_counted_resource)[key_of(new or old or EMPTY)[0], kind.resource]:
                usage = self._usages.get(key_of(quota))
                if usage and kind.resource in usage.resources and usage.change(kind, old, new):
                    self.enqueue(key_of(quota))

    def _kind_added(self, kind: Kind[Any]) -> None:
        for quota in self.objects.index(resources_counted_in)[kind.resource]:
            self.forget(quota)
            self.enqueue(key_of(quota))
