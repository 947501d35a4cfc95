"""ResourceQuotas, enforced against what the cache holds plus what is being committed.

The quota's status is only a report, written by its controller, so enforcement costs no write and cannot lag.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from hushkube.api.kinds import PODS, RESOURCE_QUOTAS, Kind
from hushkube.api.objects import Key, Object, dig, key_of
from hushkube.api.semantics.quota import in_scope, usage_of
from hushkube.api.values.quantity import format_quantity, parse_quantity
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store
from hushkube.store.collection import Event, Scope
from hushkube.store.log import Claim

_Amounts = Mapping[str, Fraction]
_MUST_BE_GIVEN = {
    **{name: ("requests", name) for name in ("cpu", "memory")},
    **{f"{side}.{name}": (side, name) for side in ("requests", "limits") for name in ("cpu", "memory")},
}


class _Tally:
    """What the objects of one kind use of one quota."""

    def __init__(self, store: Store, quota: Object, kind: Kind[Any]) -> None:
        self._quota = quota
        self._kind = kind
        self._stored: defaultdict[str, Fraction] = defaultdict(Fraction)
        self.reserved: dict[object, tuple[str, _Amounts]] = {}  # by attempt: the object's name and what it adds
        scope = Scope(quota["metadata"]["namespace"])
        for obj in store[kind].within(scope):
            self._count(obj, 1)
        self.stop = store[kind].listen(self._follow, scope)

    def usage(self, obj: Object | None) -> _Amounts:
        return usage_of(self._kind, obj) if obj is not None and in_scope(self._quota, self._kind, obj) else {}

    def used(self, name: str) -> Fraction:
        return self._stored[name] + sum(amounts.get(name, 0) for _, amounts in self.reserved.values())

    def _follow(self, event: Event) -> None:
        self._count(event.old, -1)
        self._count(event.new, 1)
        # Any attempt on this object has either just landed or is now bound to fail.
        for attributes in [attributes for attributes, (name, _) in self.reserved.items() if name == event.key[1]]:
            del self.reserved[attributes]

    def _count(self, obj: Object | None, sign: int) -> None:
        for name, amount in self.usage(obj).items():
            self._stored[name] += sign * amount


class QuotaAdmission:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._tallies: dict[Key, dict[str, _Tally]] = {}
        store[RESOURCE_QUOTAS].listen(self._forget)

    def reserve(self, attributes: Attributes, obj: Object) -> None:
        call = attributes.call
        if call.namespace not in self._store[RESOURCE_QUOTAS].objects or call.subresource == "status":
            return
        kind = call.kind.stored_as or call.kind
        for quota in self._store[RESOURCE_QUOTAS].within(Scope(call.namespace)):
            hard = dig(quota, "spec", "hard") or {}
            if kind == PODS and attributes.old is None and in_scope(quota, kind, obj):
                _require_resources(attributes, quota, hard, obj)
            if not hard.keys().isdisjoint(usage_of(kind, obj)):
                self._reserve_in(attributes, quota, hard, self._tally(quota, kind), obj)

    def _reserve_in(self, attributes: Attributes, quota: Object, hard: Object, tally: _Tally, obj: Object) -> None:
        before = tally.usage(attributes.old)
        added = {name: amount - before.get(name, 0) for name, amount in tally.usage(obj).items() if name in hard}
        added = {name: amount for name, amount in added.items() if amount > 0}
        over = sorted(name for name in added if tally.used(name) + added[name] > parse_quantity(hard[name]))
        if over:

            def listed(amounts: _Amounts) -> str:
                return ",".join(
                    f"{name}={format_quantity(amounts[name], binary=hard[name].endswith('i'))}" for name in over
                )

            used = {name: tally.used(name) for name in over}
            limited = ",".join(f"{name}={hard[name]}" for name in over)
            why = f"requested: {listed(added)}, used: {listed(used)}, limited: {limited}"
            raise attributes.forbidden(obj, f"exceeded quota: {key_of(quota)[1]}, {why}")
        if added and not attributes.call.dry_run:
            tally.reserved[id(attributes)] = attributes.call.name, added
            attributes.releases.append(lambda: tally.reserved.pop(id(attributes), None))
            if self._store.is_shared:
                attributes.conditions.append(Claim(f"quotas/{attributes.call.namespace}", self._store.revision))

    def _tally(self, quota: Object, kind: Kind[Any]) -> _Tally:
        tallies = self._tallies.setdefault(key_of(quota), {})
        if kind.resource not in tallies:
            tallies[kind.resource] = _Tally(self._store, quota, kind)
        return tallies[kind.resource]

    def _forget(self, event: Event) -> None:
        if (
            any(dig(event.old or {}, "spec", field) != dig(event.new or {}, "spec", field) for field in _SCOPING)
            or not event.new
        ):
            for tally in self._tallies.pop(event.key, {}).values():
                tally.stop()


_SCOPING = ("scopes", "scopeSelector")


def _require_resources(attributes: Attributes, quota: Object, hard: Object, pod: Object) -> None:
    """A quota on CPU or memory can only count containers that say what they use."""
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]
    lacking = []
    for name in sorted(hard.keys() & _MUST_BE_GIVEN.keys()):
        path = ("resources", *_MUST_BE_GIVEN[name])
        silent = sorted(container["name"] for container in containers if dig(container, *path) is None)
        if silent and dig(pod["spec"], *path) is None:
            lacking.append(f"{name} for: {','.join(silent)}")
    if lacking:
        raise attributes.forbidden(pod, f"failed quota: {key_of(quota)[1]}: must specify {'; '.join(lacking)}")
