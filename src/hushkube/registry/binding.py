"""Putting a pod on a node, and taking it off within its disruption budget."""

from __future__ import annotations

from dataclasses import replace

from hushkube.api.builtin.strategy import conform_body
from hushkube.api.conditions import conditions_of, with_condition
from hushkube.api.kinds import BINDINGS, POD_DISRUPTION_BUDGETS, PODS
from hushkube.api.objects import (
    Object,
    annotations_of,
    dig,
    has_condition,
    is_deleting,
    labels_of,
    share,
    timestamp,
    with_fields,
    with_metadata,
)
from hushkube.api.status import (
    ApiError,
    BadRequest,
    Conflict,
    Invalid,
    NotFound,
    TooManyRequests,
    required,
    unsupported,
)
from hushkube.api.values.selectors import from_label_selector
from hushkube.auth.identity import ADMIN
from hushkube.base.env import Env
from hushkube.registry.admission.chain import Admission
from hushkube.registry.call import Attributes, Call
from hushkube.registry.deletion import Deletion
from hushkube.registry.metadata import check_uid, fit_to_url
from hushkube.registry.writes import Writes
from hushkube.store.cache import Store
from hushkube.store.collection import Scope

CREATED: Object = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "code": 201}
MAX_DISRUPTED_PODS = 2000


class Placement:
    def __init__(self, store: Store, admission: Admission, writes: Writes, deletion: Deletion, env: Env) -> None:
        self._store = store
        self._admission = admission
        self._writes = writes
        self._deletion = deletion
        self._env = env

        self._last_status: Object = {}  # pods that are bound in the same second mostly have equal ones

    async def bind(self, call: Call, body: object) -> Object:
        binding = await self._admitted(call, "v1", "Binding", body)
        name = binding["metadata"].get("name", "")
        target = binding.get("target", {})
        if target.get("kind", "Node") != "Node":
            raise Invalid.of(BINDINGS, name, [unsupported("target.kind", target["kind"], ["Node", "<empty>"])])
        if not target.get("name"):
            raise Invalid.of(BINDINGS, name, [required("target.name")])
        call = call.on(PODS, name, "binding")

        async def step(pod: Object | None) -> None:
            if pod is None:
                raise NotFound.of(PODS, name)
            _check_bindable(call, pod, binding)
            bound = with_fields(pod, spec=with_fields(pod["spec"], nodeName=target["name"]))
            if annotations_of(binding):
                bound = with_metadata(bound, annotations={**annotations_of(pod), **annotations_of(binding)})
            bound = self._with_condition(bound, {"type": "PodScheduled"})
            self._last_status = share(bound["status"], self._last_status)
            await self._writes.commit(call, pod, with_fields(bound, status=self._last_status))

        await self._writes.guaranteed_update(call, step)
        return CREATED

    async def evict(self, call: Call, body: object) -> Object:
        if isinstance(body, dict) and body.get("apiVersion") == "policy/v1beta1":
            body = {**body, "apiVersion": "policy/v1"}
        options = (await self._admitted(call, "policy/v1", "Eviction", body)).get("deleteOptions", {})
        call = replace(call, subresource="", reviewed=True, dry_run=call.dry_run or bool(options.get("dryRun")))
        await self._store.settle()
        pod = self._store[PODS].get(*call.key)
        if pod is None:
            raise NotFound.of(PODS, call.name)
        check_uid(call, dig(options, "preconditions", "uid"), pod)
        if not is_deleting(pod) and pod["status"].get("phase") not in ("Pending", "Succeeded", "Failed"):
            await self._spend_budget(call, pod)
        why = {"type": "DisruptionTarget", "reason": "EvictionByEvictionAPI", "message": "Eviction API: evicting"}
        if not call.dry_run and dig(options, "preconditions", "resourceVersion") is None:
            await self._note_eviction(call, why)
        same_pod = {"uid": pod["metadata"]["uid"], **options.get("preconditions", {})}
        await self._deletion.delete(call, {**options, "preconditions": same_pod})
        return CREATED

    async def _note_eviction(self, call: Call, condition: Object) -> None:
        """Like a binding, this gives no manager any field."""

        async def step(pod: Object | None) -> None:
            if pod is None:
                raise NotFound.of(PODS, call.name)
            await self._writes.commit(call, pod, self._with_condition(pod, condition))

        await self._writes.guaranteed_update(call, step)

    async def _admitted(self, call: Call, api_version: str, kind: str, body: object) -> Object:
        obj = fit_to_url(call, conform_body(api_version, kind, body))
        with Attributes(call, "CREATE", None) as attributes:
            return await self._admission.review(attributes, obj) or obj

    async def _spend_budget(self, call: Call, pod: Object) -> None:
        budgets = [
            budget
            for budget in self._store[POD_DISRUPTION_BUDGETS].within(Scope(call.namespace))
            if from_label_selector(dig(budget, "spec", "selector")).matches(labels_of(pod))
        ]
        if len(budgets) > 1:
            raise ApiError("This pod has more than one PodDisruptionBudget, which eviction does not support.")
        if budgets and not _is_free_to_go(pod, budgets[0]):
            on_budget = _as_server(call.on(POD_DISRUPTION_BUDGETS, budgets[0]["metadata"]["name"], "status"))
            await self._writes.modify(on_budget, lambda budget: _spent(budget, call.name, self._env.clock.now()))

    def _with_condition(self, pod: Object, fields: Object) -> Object:
        now = timestamp(self._env.clock.now())
        new = {**fields, "status": "True", "lastProbeTime": None, "lastTransitionTime": now}
        return with_fields(pod, status=with_fields(pod["status"], conditions=with_condition(conditions_of(pod), new)))


def _as_server(call: Call) -> Call:
    return replace(call, user=ADMIN, manager="kube-apiserver", warnings=None, reviewed=True)


def _check_bindable(call: Call, pod: Object, binding: Object) -> None:
    check_uid(call, binding["metadata"].get("uid"), pod)
    if binding["metadata"].get("resourceVersion") not in (None, pod["metadata"]["resourceVersion"]):
        raise Conflict.stale(PODS, call.name)
    if is_deleting(pod):
        why = "is being deleted, cannot be assigned to a host"
    elif node := pod["spec"].get("nodeName"):
        why = f'is already assigned to node "{node}"'
    elif pod["spec"].get("schedulingGates"):
        why = "has non-empty .spec.schedulingGates"
    else:
        return
    raise Conflict.of(replace(PODS, plural="pods/binding"), call.name, f"pod {call.name} {why}")


def _is_free_to_go(pod: Object, budget: Object) -> bool:
    """A pod that is not ready does not count as healthy, so its going may cost the budget nothing."""
    if has_condition(pod, "Ready"):
        return False
    status = budget["status"]
    always = dig(budget, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow"
    return bool(always or status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0)


def _spent(budget: Object, pod_name: str, now: float) -> Object:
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
