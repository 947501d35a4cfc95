"""The status of each PodDisruptionBudget: how many of its pods may be evicted now."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from hushkube.api import kinds
from hushkube.api.conditions import condition, conditions_of, with_condition
from hushkube.api.objects import EMPTY, Key, Object, controller_of, dig, has_condition, is_deleting, key_of, parse_time
from hushkube.api.values.selectors import Selector, from_label_selector
from hushkube.client.informer import Informer
from hushkube.controllers.framework.actions import Action, Recheck, RecordEvent, set_status
from hushkube.controllers.framework.controller_ref import controller_key
from hushkube.controllers.framework.pod_selection import SelectingController
from hushkube.controllers.framework.state_counts import StateCounts
from hushkube.controllers.framework.statuses import omit_empty, scaled

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod, PodDisruptionBudget

EVICTION_SECONDS = 120.0
"""A pod whose eviction was granted, and that is still not being deleted after this long, counts as healthy again."""

_SCALABLE = (kinds.REPLICA_SETS, kinds.DEPLOYMENTS, kinds.STATEFUL_SETS, kinds.REPLICATION_CONTROLLERS)


class PodController(NamedTuple):
    """The group, kind and name of a pod's controller."""

    group: str
    kind: str
    name: str


_Owner = tuple[str, str, str]
"""The kind, namespace and name of an object that may set the number of pods."""


class BudgetPod(NamedTuple):
    """What a PodDisruptionBudget needs to know of one pod."""

    healthy: bool
    deleting: bool
    controller: PodController | None


class BudgetPods(StateCounts[BudgetPod]):
    """The pods that one PodDisruptionBudget selects, counted by state."""

    def update(self, name: str, pod: Pod | None) -> bool:
        if pod is None:
            return self.put(name, None)
        owner = controller_of(pod)
        deleting = is_deleting(pod)
        controller = (
            PodController(owner["apiVersion"].rpartition("/")[0], owner["kind"], owner["name"]) if owner else None
        )
        return self.put(name, BudgetPod(has_condition(pod, "Ready") and not deleting, deleting, controller))


def needs_scale(budget: PodDisruptionBudget) -> bool:
    """Whether the budget is relative to the size of the pods' controllers, and not to the pods that exist."""
    return "maxUnavailable" in budget["spec"] or isinstance(budget["spec"].get("minAvailable"), str)


def plan(budget: PodDisruptionBudget, members: BudgetPods, scale: int, now: float) -> list[Action]:
    spec = budget["spec"]
    disrupted = dig(budget, "status", "disruptedPods") or EMPTY
    selected = len(members) if "minAvailable" in spec else 0
    expected = scale if needs_scale(budget) else selected
    if "maxUnavailable" in spec:
        desired = max(expected - scaled(spec["maxUnavailable"], expected, round_up=True), 0)
    else:
        desired = scaled(spec.get("minAvailable", 0), expected, round_up=True)
    states = {
        name: members.state_of(name) for name in disrupted if now < parse_time(disrupted[name]) + EVICTION_SECONDS
    }
    evicting = {name: state for name, state in states.items() if state and not state.deleting}
    healthy = members.count(lambda pod: pod.healthy) - sum(state.healthy for state in evicting.values())
    allowed = max(healthy - desired, 0) if expected else 0
    status = {
        "disruptionsAllowed": allowed,
        "currentHealthy": healthy,
        "desiredHealthy": desired,
        "expectedPods": expected,
        "conditions": _conditions(budget, "SufficientPods" if allowed else "InsufficientPods", "", now),
    } | omit_empty(
        observedGeneration=budget["metadata"].get("generation"),
        disruptedPods={name: disrupted[name] for name in evicting},
    )
    actions = set_status(kinds.POD_DISRUPTION_BUDGETS, budget, status)
    if actions and not members:
        actions.append(RecordEvent(budget, "Normal", "NoPods", "No matching pods found"))
    if actions and needs_scale(budget) and members.count(lambda pod: pod.controller is None):
        why = "Pods without a controller are not counted as expected; for them, give minAvailable as a number"
        actions.append(RecordEvent(budget, "Warning", "UnmanagedPods", why))
    return actions + [Recheck(parse_time(disrupted[name]) + EVICTION_SECONDS) for name in evicting]


def fail_safe(budget: PodDisruptionBudget, why: str, now: float) -> list[Action]:
    status = {**budget["status"], "disruptionsAllowed": 0, "conditions": _conditions(budget, "SyncFailed", why, now)}
    actions = set_status(kinds.POD_DISRUPTION_BUDGETS, budget, status)
    if actions:
        actions.append(RecordEvent(budget, "Warning", "CalculateExpectedPodCountFailed", why))
    return actions


def _conditions(budget: PodDisruptionBudget, reason: str, message: str, now: float) -> list[Object]:
    allowed = condition("DisruptionAllowed", reason == "SufficientPods", reason, message, now)
    allowed |= {"message": message, "observedGeneration": budget["metadata"].get("generation")}
    return with_condition(conditions_of(budget), allowed)


class DisruptionBudgets(SelectingController["PodDisruptionBudget", BudgetPods]):
    """Keeps the status of each PodDisruptionBudget up to date, for the eviction API to decide by."""

    component = "disruption-controller"
    kind = kinds.POD_DISRUPTION_BUDGETS

    async def start(self) -> None:
        self._scalable = {(kind.group, kind.name): await self.informer(kind) for kind in _SCALABLE}
        self._definitions = await self.informer(kinds.CUSTOM_RESOURCE_DEFINITIONS)
        self._custom: dict[str, Informer[Any]] = {}  # by resource, the custom kinds that own the pods of some budget
        self._cleanup.callback(self._drop_custom_kinds)
        self._owners_of: dict[Key, list[_Owner]] = {}  # what each budget's last pass has looked for
        self._budgets_of: dict[_Owner, set[Key]] = {}
        await super().start()
        self.subscribe(self._definitions, self._definition_changed)
        for informer in self._scalable.values():
            self.subscribe(informer, self._scale_changed)

    def selector_of(self, obj: PodDisruptionBudget) -> Selector:
        return from_label_selector(obj["spec"].get("selector"))

    def empty_view(self, obj: PodDisruptionBudget) -> BudgetPods:
        return BudgetPods()

    def forget(self, obj: PodDisruptionBudget) -> None:
        super().forget(obj)
        self._stop_following(key_of(obj))

    async def sync(self, obj: PodDisruptionBudget) -> None:
        self._stop_following(key_of(obj))
        members = self.view_of(obj)
        scales = {}
        for controller in {state.controller for state, _ in members.sizes() if state.controller and needs_scale(obj)}:
            found = await self._scale_of(key_of(obj), controller)
            if found is None:
                why = f"{controller.kind} {controller.name} does not exist or has no scale subresource"
                return await self.perform(key_of(obj), fail_safe(obj, why, self.env.clock.now()))
            owner, replicas = found
            scales[owner["metadata"]["uid"]] = replicas
        return await self.perform(key_of(obj), plan(obj, members, sum(scales.values()), self.env.clock.now()))

    async def _scale_of(self, budget: Key, controller: PodController) -> tuple[Object, int] | None:
        """The object that sets the number of the pods, and that number."""
        informer = self._scalable.get((controller.group, controller.kind))
        if informer is None:
            return await self._custom_scale_of(budget, controller)
        self._follow(budget, (controller.kind, budget[0], controller.name))
        owner = informer.get(budget[0], controller.name)
        key = controller_key(owner, kinds.DEPLOYMENTS) if owner else None
        if key:
            self._follow(budget, (kinds.DEPLOYMENTS.name, *key))
            owner = self._scalable["apps", "Deployment"].get(*key) or owner
        return (owner, owner["spec"]["replicas"]) if owner else None

    async def _custom_scale_of(self, budget: Key, controller: PodController) -> tuple[Object, int] | None:
        kind = await self.client.find_kind(controller.group, name=controller.kind)
        definition = self._definitions.get("", kind.resource) if kind else None
        if kind is None or definition is None:
            return None
        (version,) = (each for each in definition["spec"]["versions"] if each["name"] == kind.version)
        path = dig(version, "subresources", "scale", "specReplicasPath")
        if not path:
            return None
        owners = await self._custom_informer(kind)
        key = budget[0] if kind.namespaced else "", controller.name
        self._follow(budget, (kind.name, *key))
        owner = owners.get(*key)
        return (owner, dig(owner, *path.split(".")[1:]) or 0) if owner else None

    def _follow(self, budget: Key, owner: _Owner) -> None:
        if self.objects.get(*budget) is not None and budget not in self._budgets_of.get(owner, ()):
            self._owners_of.setdefault(budget, []).append(owner)
            self._budgets_of.setdefault(owner, set()).add(budget)

    def _stop_following(self, budget: Key) -> None:
        for owner in self._owners_of.pop(budget, ()):
            self._budgets_of[owner].remove(budget)
            if not self._budgets_of[owner]:
                del self._budgets_of[owner]

    async def _custom_informer(self, kind: kinds.Kind[Any]) -> Informer[Any]:
        if kind.resource not in self._custom:
            informer = await self.client.informer(kind)
            if kind.resource in self._custom:  # another budget was quicker
                self.client.release(informer)
            else:
                self._custom[kind.resource] = informer
                informer.subscribe(self._custom_owner_changed)
        return self._custom[kind.resource]

    def _drop_custom_kinds(self) -> None:
        while self._custom:
            _, informer = self._custom.popitem()
            informer.unsubscribe(self._custom_owner_changed)
            self.client.release(informer)

    def _definition_changed(self, old: Object | None, new: Object | None) -> None:
        """Its kind may have gained or lost a scale, or be served in another version."""
        if old is not None and (new is None or old["spec"] != new["spec"]):
            self._drop_custom_kinds()
            for budget in filter(needs_scale, self.objects):
                self.enqueue(key_of(budget))

    def _custom_owner_changed(self, old: Object | None, new: Object | None) -> None:
        if old is None or new is None or old.get("spec") != new.get("spec"):
            self._enqueue_budgets_of(new or old or EMPTY)

    def _scale_changed(self, old: Object | None, new: Object | None) -> None:
        if (
            old is None
            or new is None
            or old["spec"]["replicas"] != new["spec"]["replicas"]
            or old["metadata"].get("ownerReferences") != new["metadata"].get("ownerReferences")
        ):
            self._enqueue_budgets_of(new or old or EMPTY)

    def _enqueue_budgets_of(self, owner: Object) -> None:
        for budget in self._budgets_of.get((owner["kind"], *key_of(owner)), ()):
            self.enqueue(budget)
