"""The status of each PodDisruptionBudget: how many of its pods may be evicted now."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from hushkube.api import kinds
from hushkube.api.conditions import condition, conditions_of, with_condition
from hushkube.api.objects import EMPTY, Object, controller_of, dig, has_condition, is_deleting, key_of, parse_time
from hushkube.api.values.selectors import Selector, from_label_selector
from hushkube.client.informer import Informer
from hushkube.controllers.framework.actions import Action, Recheck, RecordEvent, set_status
from hushkube.controllers.framework.controller_ref import controller_key
from hushkube.controllers.framework.pod_selection import Selecting
from hushkube.controllers.framework.state_counts import StateCounts
from hushkube.controllers.framework.statuses import scaled, tidy

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod, PodDisruptionBudget

EVICTION_SECONDS = 120.0
"""A pod whose eviction was granted, and that is still not being deleted after this long, counts as healthy again."""

_SCALABLE = (kinds.REPLICA_SETS, kinds.DEPLOYMENTS, kinds.STATEFUL_SETS, kinds.REPLICATION_CONTROLLERS)


class Boss(NamedTuple):
    """A pod's controller."""

    group: str
    kind: str
    name: str


class BudgetPod(NamedTuple):
    healthy: bool
    deleting: bool
    boss: Boss | None


class BudgetPods(StateCounts[BudgetPod]):
    def update(self, name: str, pod: Pod | None) -> bool:
        if pod is None:
            return self.put(name, None)
        owner = controller_of(pod)
        deleting = is_deleting(pod)
        boss = Boss(owner["apiVersion"].rpartition("/")[0], owner["kind"], owner["name"]) if owner else None
        return self.put(name, BudgetPod(has_condition(pod, "Ready") and not deleting, deleting, boss))


def needs_scale(budget: PodDisruptionBudget) -> bool:
    """Whether the budget is relative to the size of the pods' controllers, and not to the pods that exist."""
    return "maxUnavailable" in budget["spec"] or isinstance(budget["spec"].get("minAvailable"), str)


def plan(budget: PodDisruptionBudget, members: BudgetPods, scale: int, now: float) -> list[Action]:
    spec = budget["spec"]
    granted = dig(budget, "status", "disruptedPods") or EMPTY
    expected = scale if needs_scale(budget) else len(members) * ("minAvailable" in spec)
    if "maxUnavailable" in spec:
        desired = max(expected - scaled(spec["maxUnavailable"], expected, round_up=True), 0)
    else:
        desired = scaled(spec.get("minAvailable", 0), expected, round_up=True)
    states = {name: members.state_of(name) for name in granted if now < parse_time(granted[name]) + EVICTION_SECONDS}
    going = {name: state for name, state in states.items() if state and not state.deleting}
    healthy = members.count(lambda pod: pod.healthy) - sum(state.healthy for state in going.values())
    allowed = max(healthy - desired, 0) if expected else 0
    status = {
        "disruptionsAllowed": allowed,
        "currentHealthy": healthy,
        "desiredHealthy": desired,
        "expectedPods": expected,
        "conditions": _conditions(budget, "SufficientPods" if allowed else "InsufficientPods", "", now),
    } | tidy(
        observedGeneration=budget["metadata"].get("generation"), disruptedPods={name: granted[name] for name in going}
    )
    actions = set_status(kinds.POD_DISRUPTION_BUDGETS, budget, status)
    if actions and not members:
        actions.append(RecordEvent(budget, "Normal", "NoPods", "No matching pods found"))
    if actions and needs_scale(budget) and members.count(lambda pod: pod.boss is None):
        why = "Pods without a controller are not counted as expected; for them, give minAvailable as a number"
        actions.append(RecordEvent(budget, "Warning", "UnmanagedPods", why))
    return actions + [Recheck(parse_time(granted[name]) + EVICTION_SECONDS) for name in going]


def fail_safe(budget: PodDisruptionBudget, why: str, now: float) -> list[Action]:
    status = {**budget["status"], "disruptionsAllowed": 0, "conditions": _conditions(budget, "SyncFailed", why, now)}
    actions = set_status(kinds.POD_DISRUPTION_BUDGETS, budget, status)
    return actions and [*actions, RecordEvent(budget, "Warning", "CalculateExpectedPodCountFailed", why)]


def _conditions(budget: PodDisruptionBudget, reason: str, message: str, now: float) -> list[Object]:
    said = condition("DisruptionAllowed", reason == "SufficientPods", reason, message, now)
    said |= {"message": message, "observedGeneration": budget["metadata"].get("generation")}
    return with_condition(conditions_of(budget), said)


class DisruptionBudgets(Selecting["PodDisruptionBudget", BudgetPods]):
    component = "disruption-controller"
    kind = kinds.POD_DISRUPTION_BUDGETS

    async def start(self) -> None:
        self._scalable = {(kind.group, kind.name): await self.view(kind) for kind in _SCALABLE}
        self._definitions = await self.view(kinds.CUSTOM_RESOURCE_DEFINITIONS)
        self._custom: dict[str, Informer[Any]] = {}  # by resource, the custom kinds that own the pods of some budget
        self._cleanup.callback(self._drop_custom_kinds)
        await super().start()
        self.follow(self._definitions, self._definition_changed)
        for informer in self._scalable.values():
            self.follow(informer, self._scale_changed)

    def selector_of(self, obj: PodDisruptionBudget) -> Selector:
        return from_label_selector(obj["spec"].get("selector"))

    def blank_view(self, obj: PodDisruptionBudget) -> BudgetPods:
        return BudgetPods()

    async def sync(self, obj: PodDisruptionBudget) -> None:
        members = self.view_of(obj)
        scales = {}
        for boss in {state.boss for state, _ in members.sizes() if state.boss and needs_scale(obj)}:
            found = await self._scale_of(key_of(obj)[0], boss)
            if found is None:
                why = f"{boss.kind} {boss.name} does not exist or has no scale subresource"
                return await self.perform(key_of(obj), fail_safe(obj, why, self.env.clock.now()))
            scales[found[0]["metadata"]["uid"]] = found[1]
        return await self.perform(key_of(obj), plan(obj, members, sum(scales.values()), self.env.clock.now()))

    async def _scale_of(self, namespace: str, boss: Boss) -> tuple[Object, int] | None:
        """The object that sets the number of the pods, and that number."""
        informer = self._scalable.get((boss.group, boss.kind))
        if informer is None:
            return await self._custom_scale_of(namespace, boss)
        owner = informer.get(namespace, boss.name)
        if owner is not None and (key := controller_key(owner, kinds.DEPLOYMENTS)):
            owner = self._scalable["apps", "Deployment"].get(*key) or owner
        return (owner, owner["spec"]["replicas"]) if owner else None

    async def _custom_scale_of(self, namespace: str, boss: Boss) -> tuple[Object, int] | None:
        for kind in await self.client.kinds():
            if (kind.group, kind.name) == boss[:2] and (definition := self._definitions.get("", kind.resource)):
                (version,) = (each for each in definition["spec"]["versions"] if each["name"] == kind.version)
                path = dig(version, "subresources", "scale", "specReplicasPath")
                if not path:
                    return None
                owners = await self._custom_view(kind)
                owner = owners.get(namespace if kind.namespaced else "", boss.name)
                if owner:
                    return owner, dig(owner, *path.split(".")[1:]) or 0
        return None

    async def _custom_view(self, kind: kinds.Kind[Any]) -> Informer[Any]:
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
                self.wake(key_of(budget))

    def _custom_owner_changed(self, old: Object | None, new: Object | None) -> None:
        if old is None or new is None or old.get("spec") != new.get("spec"):
            namespace = key_of(new or old or EMPTY)[0]
            for budget in filter(needs_scale, self.objects.in_namespace(namespace) if namespace else self.objects):
                self.wake(key_of(budget))

    def _scale_changed(self, old: Object | None, new: Object | None) -> None:
        if old is None or new is None or old["spec"]["replicas"] != new["spec"]["replicas"]:
            for budget in filter(needs_scale, self.objects.in_namespace(key_of(new or old or EMPTY)[0])):
                self.wake(key_of(budget))
