"""The `eviction` subresource: deleting a pod within its disruption budget."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from hushkube.api.generated.types import Pod, PodDisruptionBudget
from hushkube.api.kinds import POD_DISRUPTION_BUDGETS, PODS
from hushkube.api.objects import (
    EMPTY,
    Key,
    Object,
    dig,
    has_condition,
    is_deleting,
    key_of,
    labels_of,
    timestamp,
    with_fields,
)
from hushkube.api.status import (
    ApiError,
    BadRequest,
    NotFound,
    TooManyRequests,
)
from hushkube.api.values.selector_index import SelectorIndex
from hushkube.api.values.selectors import from_label_selector
from hushkube.auth.identity import ADMIN
from hushkube.base.env import Env
from hushkube.registry.admission.chain import Admission
from hushkube.registry.call import Call
from hushkube.registry.deletion import Deletion
from hushkube.registry.metadata import check_uid
from hushkube.registry.pod_subresources import CREATED, admitted_body, with_true_condition
from hushkube.registry.writes import Writes
from hushkube.store.cache import Store

MAX_DISRUPTED_PODS = 2000
_DISRUPTION_TARGET = {
    "type": "DisruptionTarget",
    "reason": "EvictionByEvictionAPI",
    "message": "Eviction API: evicting",
}


class Evictions:
    """Charges a pod to its PodDisruptionBudget, marks it as a target of disruption, and deletes it."""

    def __init__(self, store: Store, admission: Admission, writes: Writes, deletion: Deletion, env: Env) -> None:
        self._store = store
        self._admission = admission
        self._writes = writes
        self._deletion = deletion
        self._env = env

    async def evict(self, call: Call, body: object) -> Object:
        if isinstance(body, dict) and body.get("apiVersion") == "policy/v1beta1":
            body = {**body, "apiVersion": "policy/v1"}
        eviction = await admitted_body(self._admission, call, "policy/v1", "Eviction", body)
        options = eviction.get("deleteOptions", {})
        call = replace(call, subresource="", reviewed=True, dry_run=call.dry_run or bool(options.get("dryRun")))
        await self._store.catch_up_unless_shared()
        pod = self._store[PODS].get(*call.key)
        if pod is None:
            raise NotFound.of(PODS, call.name)
        check_uid(call, dig(options, "preconditions", "uid"), pod)
        if not is_deleting(pod) and pod["status"].get("phase") not in ("Pending", "Succeeded", "Failed"):
            await self._charge_budget(call, pod)
        if not call.dry_run and dig(options, "preconditions", "resourceVersion") is None:
            await self._mark_as_target(call, pod["metadata"]["uid"])
        same_pod = {"uid": pod["metadata"]["uid"], **options.get("preconditions", {})}
        await self._deletion.delete(call, {**options, "preconditions": same_pod})
        return CREATED

    async def _mark_as_target(self, call: Call, uid: str) -> None:
        """Like a binding, this gives no field manager any field."""

        async def step(pod: Pod | None) -> None:
            if pod is None:
                raise NotFound.of(PODS, call.name)
            check_uid(call, uid, pod)  # another pod may have taken the name while the budget was charged
            await self._writes.commit(call, pod, with_true_condition(pod, _DISRUPTION_TARGET, self._env.clock.now()))

        await self._writes.guaranteed_update(call, step)

    @cached_property
    def _budget_selectors(self) -> SelectorIndex[Key]:
        selectors: SelectorIndex[Key] = SelectorIndex()

        def follow(old: Object | None, new: Object | None) -> None:
            key = key_of(new or old or EMPTY)
            if new is None:
                selectors.discard(key)
            elif old is None or old.get("spec") != new.get("spec"):
                selectors.add(key, key[0], from_label_selector(dig(new, "spec", "selector")))

        self._store[POD_DISRUPTION_BUDGETS].mirror(follow)
        return selectors

    async def _charge_budget(self, call: Call, pod: Pod) -> None:
        keys = self._budget_selectors.matching(call.namespace, labels_of(pod))
        budgets = [*filter(None, (self._store[POD_DISRUPTION_BUDGETS].get(*key) for key in keys))]
        if len(budgets) > 1:
            raise ApiError("This pod has more than one PodDisruptionBudget, which eviction does not support.")
        if budgets and not _needs_no_budget(pod, budgets[0]):
            on_budget = _as_server(call.on(POD_DISRUPTION_BUDGETS, budgets[0]["metadata"]["name"], "status"))
            await self._writes.modify(
                on_budget, lambda budget: _with_disruption(budget, call.name, self._env.clock.now())
            )


def _as_server(call: Call) -> Call:
    return replace(call, user=ADMIN, manager="kube-apiserver", warnings=None, reviewed=True)


def _needs_no_budget(pod: Pod, budget: PodDisruptionBudget) -> bool:
    """A pod that is not ready does not count as healthy, so its eviction may cost the budget nothing."""
    if has_condition(pod, "Ready"):
        return False
    status = budget["status"]
    always = dig(budget, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow"
    return bool(always or status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0)


def _with_disruption(budget: PodDisruptionBudget, pod_name: str, now: float) -> PodDisruptionBudget:
    status = budget["status"]
    name = budget["metadata"]["name"]
    disrupted = status.get("disruptedPods", {})
    if status.get("observedGeneration", 0) < budget["metadata"]["generation"]:
        raise _refusal(f"The disruption budget {name} is still being processed by the server.", 10)
    if len(disrupted) > MAX_DISRUPTED_PODS:
        raise BadRequest(f"the disruption budget {name} has too many evictions that its controller has not confirmed")
    if status.get("disruptionsAllowed", 0) <= 0:
        needs = status.get("desiredHealthy", 0)
        has = status.get("currentHealthy", 0)
        raise _refusal(f"The disruption budget {name} needs {needs} healthy pods and has {has} currently", 0)
    spent = {
        "disruptionsAllowed": status["disruptionsAllowed"] - 1,
        "disruptedPods": {**disrupted, pod_name: timestamp(now)},
    }
    return with_fields(budget, status={**status, **spent})


def _refusal(why: str, retry_after: int) -> TooManyRequests:
    details = {"causes": [{"reason": "DisruptionBudget", "message": why}]}
    message = "Cannot evict pod as it would violate the pod's disruption budget."
    return TooManyRequests(message, details | ({"retryAfterSeconds": retry_after} if retry_after else {}))
