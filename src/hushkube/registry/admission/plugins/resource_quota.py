"""ResourceQuota: quotas are enforced against what the cache holds plus what is being committed.

The quota's status is only a report, written by its controller, so enforcement costs no write and cannot lag.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from hushkube.api.generated.types import ResourceQuota
from hushkube.api.kinds import PODS, RESOURCE_QUOTAS, SUBRESOURCES, Kind
from hushkube.api.objects import Key, Object, dig, key_of
from hushkube.api.semantics.quota import by_counted_resource, in_scope, usage_of
from hushkube.api.values.quantity import format_quantity, parse_quantity
from hushkube.client.informer import Index
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store
from hushkube.store.collection import Event, Scope
from hushkube.store.log import Claim

_Amounts = Mapping[str, Fraction]
_SCOPE_FIELDS = ("scopes", "scopeSelector")
_MUST_BE_GIVEN = {
    **{name: ("requests", name) for name in ("cpu", "memory")},
    **{f"{side}.{name}": (side, name) for side in ("requests", "limits") for name in ("cpu", "memory")},
}


def steps(context: PluginContext) -> Steps:
    if context.settings.quotas_by_status:
        from hushkube.registry.admission.plugins import quota_status

        return quota_status.steps(context)
    subresources = {"", *SUBRESOURCES} - {"status"}
    return [Step(Phase.RESERVE, _Quotas(context.store).reserve, None, ["CREATE", "UPDATE"], subresources)]


class _Usage:
    """What the objects of one kind use of one quota."""

    def __init__(self, store: Store, quota: ResourceQuota, kind: Kind[Any]) -> None:
        self._quota = quota
        self._kind = kind
        self._stored: defaultdict[str, Fraction] = defaultdict(Fraction)
        self.reserved: dict[object, tuple[str, _Amounts]] = {}  # by write: the object's name and what it adds
        scope = Scope(quota["metadata"]["namespace"])
        for obj in store[kind].within(scope):
            self._count(obj, 1)
        self.stop = store[kind].listen(self._follow, scope)

    def of(self, obj: Object | None) -> _Amounts:
        return usage_of(self._kind, obj) if obj is not None and in_scope(self._quota, self._kind, obj) else {}

    def used(self, name: str) -> Fraction:
        return self._stored[name] + sum(amounts.get(name, 0) for _, amounts in self.reserved.values())

    def _follow(self, event: Event) -> None:
        self._count(event.old, -1)
        self._count(event.new, 1)
        # Any write of this object has either just landed or is now bound to fail.
        for write in [write for write, (name, _) in self.reserved.items() if name == event.key[1]]:
            del self.reserved[write]

    def _count(self, obj: Object | None, sign: int) -> None:
        for name, amount in self.of(obj).items():
            self._stored[name] += sign * amount


class _Quotas:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._usages: dict[Key, dict[str, _Usage]] = {}
        self._counting: Index[tuple[str, str], Any] = Index(by_counted_resource, {})
        store[RESOURCE_QUOTAS].mirror(self._counting.update)
        store[RESOURCE_QUOTAS].listen(self._forget)

    def reserve(self, attributes: Attributes, obj: Object) -> None:
        call = attributes.call
        if call.namespace not in self._store[RESOURCE_QUOTAS].objects:
            return
        kind = call.kind.stored_as or call.kind
        for quota in self._counting[call.namespace, kind.resource]:
            hard = dig(quota, "spec", "hard") or {}
            if kind == PODS and attributes.old is None and in_scope(quota, kind, obj):
                require_resources(attributes, quota, hard, obj)
            if not hard.keys().isdisjoint(usage_of(kind, obj)):
                self._reserve_in(attributes, quota, hard, self._usage_in(quota, kind), obj)

    def _reserve_in(
        self, attributes: Attributes, quota: ResourceQuota, hard: Object, usage: _Usage, obj: Object
    ) -> None:
        before = usage.of(attributes.old)
        added = {name: amount - before.get(name, 0) for name, amount in usage.of(obj).items() if name in hard}
        added = {name: amount for name, amount in added.items() if amount > 0}
        require_room(attributes, quota, hard, {name: usage.used(name) for name in added}, added, obj)
        if added and not attributes.call.dry_run:
            usage.reserved[id(attributes)] = attributes.call.name, added
            attributes.releases.append(lambda: usage.reserved.pop(id(attributes), None))
            if self._store.is_shared:
                attributes.conditions.append(Claim(f"quotas/{attributes.call.namespace}", self._store.revision))

    def _usage_in(self, quota: ResourceQuota, kind: Kind[Any]) -> _Usage:
        usages = self._usages.setdefault(key_of(quota), {})
        if kind.resource not in usages:
            usages[kind.resource] = _Usage(self._store, quota, kind)
        return usages[kind.resource]

    def _forget(self, event: Event) -> None:
        old = event.old or {}
        new = event.new or {}
        if not new or any(dig(old, "spec", field) != dig(new, "spec", field) for field in _SCOPE_FIELDS):
            for usage in self._usages.pop(event.key, {}).values():
                usage.stop()


def require_room(
    attributes: Attributes, quota: ResourceQuota, hard: Object, used: _Amounts, added: _Amounts, obj: Object
) -> None:
    over = sorted(name for name in added if used[name] + added[name] > parse_quantity(hard[name]))

    def listed(amounts: _Amounts) -> str:
        return ",".join(f"{name}={format_quantity(amounts[name], binary=hard[name].endswith('i'))}" for name in over)

    if over:
        limited = ",".join(f"{name}={hard[name]}" for name in over)
        why = f"requested: {listed(added)}, used: {listed(used)}, limited: {limited}"
        raise attributes.forbidden(obj, f"exceeded quota: {key_of(quota)[1]}, {why}")


def require_resources(attributes: Attributes, quota: ResourceQuota, hard: Object, pod: Object) -> None:
    """A quota on CPU or memory can only count containers that say what they use."""
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]
    lacking = []
    for name in sorted(hard.keys() & _MUST_BE_GIVEN.keys()):
        path = ("resources", *_MUST_BE_GIVEN[name])
        unspecified = sorted(container["name"] for container in containers if dig(container, *path) is None)
        if unspecified and dig(pod["spec"], *path) is None:
            lacking.append(f"{name} for: {','.join(unspecified)}")
    if lacking:
        raise attributes.forbidden(pod, f"failed quota: {key_of(quota)[1]}: must specify {'; '.join(lacking)}")
