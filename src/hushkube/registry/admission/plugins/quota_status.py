"""ResourceQuota where no controller counts usage: a quota holds only as far as its status says, as on upstream.

Each write that is let in adds to `status.used`, and nothing takes from it.
"""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from hushkube.api.generated.types import ResourceQuota
from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS, PODS, RESOURCE_QUOTAS, SERVICES
from hushkube.api.objects import Object, dig, key_of
from hushkube.api.semantics.quota import Amounts, in_scope, resource_counted_by, usage_of
from hushkube.api.values.quantity import format_quantity, parse_quantity
from hushkube.registry.admission.plugins.resource_quota import require_resources, require_room
from hushkube.registry.admission.steps import DynamicStep, Phase, PluginContext, Steps
from hushkube.registry.call import Attributes, Call
from hushkube.store.cache import Store
from hushkube.store.collection import Scope
from hushkube.store.log import Stale

_MAY_GROW = (SERVICES, PERSISTENT_VOLUME_CLAIMS)
"""The kinds whose plain updates are counted. A pod grows only through `resize`."""


def steps(context: PluginContext) -> Steps:
    quotas = context.store[RESOURCE_QUOTAS]

    def applies(call: Call) -> bool:
        return call.namespace in quotas.objects and call.subresource in ("", "resize")

    return [DynamicStep(Phase.VALIDATE, partial(_charge, context.store), applies)]


async def _charge(store: Store, attributes: Attributes, obj: Object | None) -> None:
    if obj is None:
        return
    quotas = sorted(store[RESOURCE_QUOTAS].within(Scope(attributes.call.namespace)), key=key_of)
    concerned = [quota for quota in quotas if _charged(attributes, quota, obj) is not quota]
    if not attributes.call.dry_run:
        for quota in concerned:
            await _record(store, attributes, quota, obj)


async def _record(store: Store, attributes: Attributes, quota: ResourceQuota, obj: Object) -> None:
    key = key_of(quota)
    async with store.lock(RESOURCE_QUOTAS, key):
        while stored := store[RESOURCE_QUOTAS].get(*key):
            with suppress(Stale):
                await store.commit(RESOURCE_QUOTAS, key, stored, _charged(attributes, stored, obj), ())
                return
            await store.catch_up()


def _charged(attributes: Attributes, quota: ResourceQuota, obj: Object) -> Object:
    """The quota with this write counted, or the quota itself if the write adds nothing. Raises Forbidden."""
    kind = attributes.call.kind.stored_as or attributes.call.kind
    hard = dig(quota, "status", "hard") or {}
    used = dig(quota, "status", "used") or {}
    limited = sorted(name for name in hard if resource_counted_by(name) == kind.resource)
    is_counted = attributes.old is None or attributes.call.subresource or kind in _MAY_GROW
    if not limited or not is_counted or not in_scope(quota, kind, obj):
        return quota
    if kind == PODS:
        require_resources(attributes, quota, hard, obj)
    if any(name not in used for name in limited):
        raise attributes.forbidden(obj, f"status unknown for quota: {key_of(quota)[1]}, resources: {','.join(limited)}")
    before = usage_of(kind, attributes.old) if attributes.old else {}
    changes = {name: amount - before.get(name, 0) for name, amount in usage_of(kind, obj).items() if name in hard}
    added: Amounts = {name: amount for name, amount in changes.items() if amount > 0}
    if not added:
        return quota
    counted = {name: parse_quantity(used[name]) for name in added}
    require_room(attributes, quota, hard, counted, added, obj)
    totals = {name: format_quantity(counted[name] + added[name], binary=hard[name].endswith("i")) for name in added}
    return {**quota, "status": {**quota["status"], "used": used | totals}}
