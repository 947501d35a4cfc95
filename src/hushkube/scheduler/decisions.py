"""Deciding where one pod goes. There is no I/O: the cache changes at once, and the binder writes the decision later."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import EMPTY, Key, Object, dig, key_of
from hushkube.api.semantics.device_claims import ClaimNotReady
from hushkube.api.semantics.references import claims_of
from hushkube.api.semantics.volume_matching import VolumeRequest
from hushkube.scheduler.cache import Cache, NodeInfo, PodInfo
from hushkube.scheduler.filters import (
    Constraints,
    FilterFailure,
    NodeFilter,
    PodSignature,
    check_filters,
    check_resources,
    constraints_of,
)
from hushkube.scheduler.preemption import Budgets, find_candidate
from hushkube.scheduler.queue import Change, SchedulingQueue, UnschedulableGroup
from hushkube.scheduler.scores import Ranking, Rankings
from hushkube.scheduler.static_volumes import StaticVolumes
from hushkube.scheduler.volumes import UnusableClaim, UnusableResourceClaim, VolumeBinding

if TYPE_CHECKING:
    from hushkube.api.generated.types import PersistentVolumeClaim, Pod
    from hushkube.scheduler.devices.plugin import DynamicResources
    from hushkube.scheduler.devices.writer import Reservation
    from hushkube.scheduler.volume_limits import VolumeLimits

_NOT_HELPFUL = "Preemption is not helpful for scheduling"


class Bind(NamedTuple):
    """The decision to bind the pod to this node, once its ResourceClaims are reserved for it."""

    node: str
    reservations: Sequence[Reservation] = ()


class SelectNode(NamedTuple):
    """The decision to have the pod's claims bound on this node. The pod is tried again when they are."""

    node: str
    claims: list[PersistentVolumeClaim]
    """Those that get the selected node, for which a volume is then provisioned."""
    volumes: Sequence[Object] = ()
    """The static volumes, each with the claimRef of the claim that it was chosen for."""


class Unschedulable(NamedTuple):
    """The decision that no node fits now. With preemption, it names the nominated node and the victims."""

    message: str
    nominated: str = ""
    victims: tuple[Key, ...] = ()
    reason: str = "Unschedulable"
    claim_to_free: Object | None = None
    """A ResourceClaim to deallocate, so that it can be allocated where the pod fits."""


Decision = Bind | SelectNode | Unschedulable


class SchedulingCycle:
    """Takes the next pod from the queue, filters and scores nodes, and preempts if none fits."""

    def __init__(self, cache: Cache, volume_binding: VolumeBinding, budgets: Budgets) -> None:
        self.cache = cache
        self._volume_binding = volume_binding
        self._budgets = budgets
        self.queue = SchedulingQueue()
        self.static_volumes = StaticVolumes(volume_binding.volumes, cache)
        self.devices: DynamicResources | None = None
        """None until a pod has a ResourceClaim."""
        self.volume_limits: VolumeLimits | None = None
        """None until there is a CSINode."""
        self._rankings = Rankings(cache)
        self._reserved: dict[Key, tuple[Key, ...]] = {}  # pods that hold resources while unbound, with their victims
        self._freed: set[NodeInfo] = set()
        self.interrupted: Key | None = None
        """The pod whose nodes are still being ranked. It goes first in the next turn."""
        self._pod_added = False
        self._nodes_changed = False

    def assume(self, pod_info: PodInfo, node: str) -> None:
        """The pod is on this node, or is being bound to it."""
        node_info = self.cache.node_of.get(pod_info.key)
        if node_info is not None:
            if (
                node_info.name == node
                and node_info.pods[pod_info.key].is_like(pod_info)
                and pod_info.key not in self._reserved
            ):
                return
            self._freed.add(node_info)
        self.cache.add_pod(pod_info, node)
        self._reserved.pop(pod_info.key, None)
        self.queue.discard(pod_info.key)
        self._pod_added = True

    def forget(self, key: Key) -> None:
        node_info = self.cache.remove(key)
        if node_info is not None:
            self._freed.add(node_info)
        self._reserved.pop(key, None)
        self.queue.discard(key)

    def is_assumed(self, key: Key) -> bool:
        return key in self.cache.node_of and key not in self._reserved

    def nodes_changed(self) -> None:
        self._nodes_changed = True

    def next_pod(self) -> Key | None:
        if self._nodes_changed:
            self.queue.activate(lambda group: True, Change.NODES)
        elif self._freed:
            self.queue.activate(self._may_fit_now, Change.POD_LEFT)
        elif self._pod_added:
            self.queue.activate(lambda group: True, Change.POD_PLACED)
        self._freed.clear()
        self._nodes_changed = False
        self._pod_added = False
        while taker := self.static_volumes.next_taker():
            if taker in self.queue.group_of:
                self.queue.add(taker, self.queue.group_of[taker].priority)
                break
        if self.devices is not None:
            self.devices.wake(self.queue)
        key = self.interrupted
        self.interrupted = None
        return key if key is not None and self.queue.take(key) else self.queue.pop()

    def decide(self, pod: Pod) -> Decision | None:
        """None means that the pod goes on waiting for its victims, or for a ResourceClaim, or is `interrupted`."""
        pod_info = PodInfo.of(pod)
        reserved_on = self.cache.remove(key_of(pod))
        victims = self._reserved.pop(pod_info.key, ())
        static_claims = [*self._volume_binding.static_claims_of(pod)] if "volumes" in pod["spec"] else []
        for claim in static_claims:
            self.static_volumes.release(key_of(claim))
        decision = self._decide(pod, pod_info, reserved_on, victims)
        if static_claims and isinstance(decision, SelectNode):
            self.static_volumes.waiting.discard(pod_info.key)
            volumes = self.static_volumes.assume(static_claims, self.cache.nodes[decision.node].node or EMPTY)
            decision = decision._replace(volumes=volumes)
        elif static_claims:
            self.static_volumes.waiting.add(pod_info.key, map(VolumeRequest.of, static_claims), pod_info.priority)
        if reserved_on is not None and self.cache.node_of.get(pod_info.key) is not reserved_on:
            self._freed.add(reserved_on)
        return decision

    def _decide(
        self, pod: Pod, pod_info: PodInfo, reserved_on: NodeInfo | None, victims: tuple[Key, ...]
    ) -> Decision | None:
        own_group = UnschedulableGroup(pod_info.priority, None, pod_info.key)
        devices = self.devices if "resourceClaims" in pod["spec"] else None
        try:
            device_needs = devices.needs_of(pod) if devices else None
            needs = self._volume_binding.needs_of(pod, self.cache, self.static_volumes)
        except ClaimNotReady:
            self.queue.add_unschedulable(pod_info.key, own_group, frozenset())
            return None
        except UnusableClaim as error:
            self.queue.add_unschedulable(pod_info.key, own_group, frozenset())
            size = self.cache.size
            message = f"0/{size} nodes are available: {error}."
            if isinstance(error, UnusableResourceClaim):
                message += f" preemption: 0/{size} nodes are available: {size} {_NOT_HELPFUL}."
            return Unschedulable(message)
        volume_count = self.volume_limits.filter_for(pod) if self.volume_limits else None
        filters: tuple[NodeFilter, ...] = tuple(filter(None, (volume_count, *needs.filters, device_needs)))
        constraints = constraints_of(pod, pod_info, needs.selectors, self.cache, filters)
        ranking = self._rankings[constraints.signature]
        if reserved_on is None and not ranking.advance():
            self.queue.add(pod_info.key, pod_info.priority)
            self.interrupted = pod_info.key
            return None
        own_group = UnschedulableGroup(pod_info.priority, constraints, pod_info.key)
        message = devices.error_in(device_needs, ranking, constraints) if devices and device_needs else ""
        if message:
            self.queue.add_unschedulable(pod_info.key, own_group._replace(has_error=True), frozenset())
            return Unschedulable(message, reason="SchedulerError")
        nominated = self.cache.nodes.get(reserved_on.name if reserved_on else dig(pod, "status", "nominatedNodeName"))
        if nominated is not None and (nominated.node is None or not constraints.allows(nominated.name)):
            nominated = None
        failure = ranking.failure(nominated) if nominated else None
        node_info = nominated if nominated and not failure else ranking.best(constraints, pod_info.owner)
        if node_info is not None and needs.unbound:
            self._reserve(pod_info, node_info.name, (), own_group._replace(awaits_binding=True))
            return SelectNode(node_info.name, [*filter(self._volume_binding.awaits_provisioning, needs.unbound)])
        if node_info is not None:
            reservations = devices.assume(pod, device_needs, node_info) if devices and device_needs else ()
            self.assume(pod_info, node_info.name)
            return Bind(node_info.name, reservations)
        if nominated and failure and failure.resolvable and any(victim in nominated.pods for victim in victims):
            self._reserve(pod_info, nominated.name, victims, own_group)
            return None
        return self._preempt_or_fail(pod, pod_info, constraints, ranking)

    def _preempt_or_fail(
        self, pod: Pod, pod_info: PodInfo, constraints: Constraints, ranking: Ranking
    ) -> Decision | None:
        failures = ranking.failures(constraints)
        size = self.cache.size
        reasons = _by_reason(failures)
        message = f"0/{size} nodes are available: {_format_reasons(reasons)}."
        own_group = UnschedulableGroup(pod_info.priority, constraints, pod_info.key)
        if self.devices is not None and "resourceClaims" in pod["spec"]:
            claim = self.devices.claim_in_the_way(pod, ranking, constraints)
            if claim is not None:
                self.queue.add_unschedulable(pod_info.key, own_group, frozenset())
                return Unschedulable(f"{message} deallocation of ResourceClaim completed", claim_to_free=claim)
            message += " still not schedulable,"
        never_preempts = pod["spec"].get("preemptionPolicy") == "Never"
        if never_preempts:
            message += " preemption: not eligible due to preemptionPolicy=Never."
        elif candidate := find_candidate(pod_info, constraints, ranking, self.cache, self._budgets):
            victims = tuple(victim.key for victim in candidate.victims if not self._cancel_nomination(victim))
            if not victims:
                return self._decide(pod, pod_info, None, ())
            self._reserve(pod_info, candidate.node, victims, own_group)
            return Unschedulable(message, candidate.node, victims)
        else:
            message += f" preemption: 0/{size} nodes are available: {_format_reasons(_why_not_preempt(failures))}."
        group = (
            own_group
            if claims_of(pod)
            else UnschedulableGroup(pod_info.priority, constraints, never_preempts=never_preempts)
        )
        self.queue.add_unschedulable(pod_info.key, group, frozenset(reasons))
        return Unschedulable(message if size else "no nodes available to schedule pods")

    def _cancel_nomination(self, victim: PodInfo) -> bool:
        """A victim that is only nominated loses its nomination and is queued again. Returns whether it was one."""
        if victim.key not in self._reserved:
            return False
        self.forget(victim.key)
        self.queue.add(victim.key, victim.priority)
        return True

    def _reserve(self, pod_info: PodInfo, node: str, victims: tuple[Key, ...], group: UnschedulableGroup) -> None:
        self.cache.add_pod(pod_info, node)
        self._reserved[pod_info.key] = victims
        self.queue.add_unschedulable(pod_info.key, group, frozenset())

    def _may_fit_now(self, group: UnschedulableGroup) -> bool:
        """Whether the pods that have left since the last one was taken could make the group's pods schedulable."""
        if group.constraints is None:
            return False
        return bool(group.constraints.signature.rules) or any(
            group.single_pod in node_info.pods
            or _has_room(group.constraints.signature, node_info)
            or any(pod_info.priority < group.priority for pod_info in node_info.pods.values())
            for node_info in self._freed
        )


def _has_room(signature: PodSignature, node_info: NodeInfo) -> bool:
    if node_info.node is None or check_resources(signature.demand, node_info):
        return False
    return check_filters(signature.filters, node_info) is None


def _by_reason(failures: Counter[FilterFailure]) -> Counter[str]:
    reasons: Counter[str] = Counter()
    for failure, nodes in failures.items():
        reasons.update(dict.fromkeys(failure.reasons, nodes))
    return reasons


def _why_not_preempt(failures: Counter[FilterFailure]) -> Counter[str]:
    resolvable = sum(nodes for failure, nodes in failures.items() if failure.resolvable)
    unresolvable = failures.total() - resolvable
    return +Counter(
        {
            "No preemption victims found for incoming pod": resolvable,
            _NOT_HELPFUL: unresolvable,
        }
    )


def _format_reasons(reasons: Counter[str]) -> str:
    return ", ".join(sorted(f"{nodes} {reason}" for reason, nodes in reasons.items()))
