"""The scheduler's loop: keep the cache up to date from the informers, and decide for each pod in turn."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

from hushkube.api import kinds
from hushkube.api.kinds import Kind
from hushkube.api.objects import EMPTY, Key, Object, T, dig, is_deleting, is_finished, key_of, labels_of
from hushkube.api.semantics.resizes import demand_while_pending
from hushkube.api.semantics.volume_matching import by_claim, by_volume
from hushkube.base.clock import Timer
from hushkube.base.env import Env
from hushkube.client.informer import Informer
from hushkube.client.protocol import Client
from hushkube.scheduler.binder import NAME, Binder
from hushkube.scheduler.cache import Cache, PodInfo
from hushkube.scheduler.decisions import Bind, SchedulingCycle
from hushkube.scheduler.queue import Change
from hushkube.scheduler.volumes import VolumeBinding, is_placed

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

# Other work gets the event loop after this many decisions, or this long.
PODS_PER_TURN = 32
SECONDS_PER_TURN = 0.005

# The backoff, in seconds, after an error or a rejected binding.
INITIAL_BACKOFF = 1.0
MAX_BACKOFF = 300.0

SECONDS_PER_OUTDATED_POD = 0.01
"""The conditions of many pending pods follow a change of reasons after this long for each, and not once a node."""

_POD_METADATA = ("labels", "deletionTimestamp", "ownerReferences")
_NODE_FIELDS = (("metadata", "labels"), ("spec", "taints"), ("spec", "unschedulable"), ("status", "allocatable"))

log = logging.getLogger(__name__)


class Informers(NamedTuple):
    """All that the scheduler reads."""

    volume_binding: VolumeBinding
    nodes: Informer[Any]
    namespaces: Informer[Any]
    budgets: Informer[Any]
    csi_nodes: Informer[Object]
    attachments: Informer[Object]
    resource_claims: Informer[Object]
    device_classes: Informer[Object]
    resource_slices: Informer[Object]


async def run_scheduler(client: Client, env: Env) -> None:
    """Run until cancelled."""
    with ExitStack() as cleanup:

        async def informer_of(kind: Kind[T]) -> Informer[T]:
            informer = await client.informer(kind)
            cleanup.callback(client.release, informer)
            return informer

        volume_binding = VolumeBinding(
            await informer_of(kinds.PODS),
            await informer_of(kinds.PERSISTENT_VOLUME_CLAIMS),
            await informer_of(kinds.PERSISTENT_VOLUMES),
            await informer_of(kinds.STORAGE_CLASSES),
        )
        informers = Informers(
            volume_binding,
            nodes=await informer_of(kinds.NODES),
            namespaces=await informer_of(kinds.NAMESPACES),
            budgets=await informer_of(kinds.POD_DISRUPTION_BUDGETS),
            csi_nodes=await informer_of(kinds.CSI_NODES),
            attachments=await informer_of(kinds.VOLUME_ATTACHMENTS),
            resource_claims=await informer_of(kinds.RESOURCE_CLAIMS),
            device_classes=await informer_of(kinds.DEVICE_CLASSES),
            resource_slices=await informer_of(kinds.RESOURCE_SLICES),
        )
        scheduler = Scheduler(client, env, informers, cleanup)
        await scheduler.subscribe()
        await scheduler.run()


def _should_schedule(pod: Pod) -> bool:
    spec = pod["spec"]
    return spec.get("schedulerName", NAME) == NAME and not spec.get("schedulingGates") and not is_deleting(pod)


def _affects_scheduling(old: Pod, new: Pod) -> bool:
    """Most changes of a pod's status do not."""
    return (
        old["spec"] != new["spec"]
        or is_finished(old) != is_finished(new)
        or any(old["metadata"].get(name) != new["metadata"].get(name) for name in _POD_METADATA)
        or demand_while_pending(old) != demand_while_pending(new)
        or ("resourceClaims" in new["spec"] and _claim_statuses(old) != _claim_statuses(new))
    )


def _claim_statuses(pod: Pod) -> object:
    return dig(pod, "status", "resourceClaimStatuses")


def _needs_no_volume_set_aside(old: Object | None, claim: Object | None) -> bool:
    """Whether the binder has found the claim a volume, has given its node up, or will never bind it."""
    if claim is None or is_deleting(claim) or "volumeName" in claim["spec"]:
        return True
    return old is not None and is_placed(old) and not is_placed(claim)


class Scheduler:
    """Feeds informers' events to the cache and the queue, runs the scheduling cycle, and passes on its decisions."""

    def __init__(self, client: Client, env: Env, informers: Informers, cleanup: ExitStack) -> None:
        self._env = env
        self._informers = informers
        self._cleanup = cleanup
        self._pods = informers.volume_binding.pods
        self._namespaces = informers.namespaces
        cache = Cache(self._namespace_labels)
        self._cycle = SchedulingCycle(cache, informers.volume_binding, informers.budgets.in_namespace)
        self._binder = Binder(client, self._pods, env, self._back_off, self._retry)
        self._failures: dict[Key, int] = {}
        self._has_work = asyncio.Event()
        self._update_timer: Timer | None = None
        cleanup.callback(self._cancel_updates)
        self._attempts = env.metrics.counter(
            "scheduler_schedule_attempts_total", "Attempts to find a pod a node, by result.", "result"
        )
        pending = env.metrics.gauge("scheduler_pending_pods", "Pods that wait for a node.", "queue")
        pending["active",] = self._cycle.queue.__len__
        pending["unschedulable",] = self._cycle.queue.group_of.__len__

    async def subscribe(self) -> None:
        informers = self._informers
        self._follow(informers.nodes, self.node_changed)
        self._follow(informers.namespaces, self.namespace_changed)
        self._follow(informers.csi_nodes, self.csi_node_changed)
        self._follow(informers.attachments, self.attachment_changed)
        self._follow(informers.volume_binding.classes, self.class_changed)
        self._follow(informers.volume_binding.volumes, self.volume_changed)
        self._follow(informers.volume_binding.claims, self.claim_changed)
        if self._pods.is_large:
            self._cleanup.callback(self._pods.unsubscribe, self.pod_changed)
            await self._pods.subscribe_in_turns(self.pod_changed)
        else:
            self._follow(self._pods, self.pod_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._binder.run())
            while True:
                await self._has_work.wait()
                self._schedule_batch()
                self._time_updates()
                await asyncio.sleep(0)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and not _affects_scheduling(old, new):
            return
        key = key_of(new or old or EMPTY)
        if new is not None and not is_finished(new) and "nodeName" in new["spec"]:
            self._cycle.assume(PodInfo.of(new), new["spec"]["nodeName"])
        elif new is not None and not is_finished(new) and _should_schedule(new):
            self._enqueue(key)
            return
        else:
            self._cycle.forget(key)
            for claim in by_claim(old) if old else ():
                self._claim_left(claim)
        self._cycle.static_volumes.waiting.discard(key)
        self._release_devices(key)
        self._binder.withdraw(key)
        self._failures.pop(key, None)
        self._has_work.set()

    def node_changed(self, old: Object | None, new: Object | None) -> None:
        if old is None or new is None or any(dig(old, *path) != dig(new, *path) for path in _NODE_FIELDS):
            self._cycle.cache.set_node(key_of(new or old or EMPTY)[1], new)
            self._cycle.nodes_changed()
            self._has_work.set()

    def namespace_changed(self, old: Object | None, new: Object | None) -> None:
        if old is not None and new is not None and labels_of(old) != labels_of(new):
            self._cycle.cache.invalidate()
            self._cycle.nodes_changed()
            self._has_work.set()

    def claim_changed(self, old: Object | None, new: Object | None) -> None:
        claim = key_of(new or old or EMPTY)
        self._retry_pods_of_claim(claim)
        if _needs_no_volume_set_aside(old, new):
            self._cycle.static_volumes.release(claim)
            self._has_work.set()
        if self._cycle.volume_limits is not None:
            for pod in self._pods.index(by_claim)[claim]:
                self._cycle.cache.touch(pod["spec"].get("nodeName", ""))

    def csi_node_changed(self, old: Object | None, new: Object | None) -> None:
        if self._cycle.volume_limits is None:
            from hushkube.scheduler.volume_limits import VolumeLimits

            informers = self._informers
            self._cycle.volume_limits = VolumeLimits(
                informers.volume_binding, informers.csi_nodes, informers.attachments
            )
        if old is None or new is None or old["spec"] != new["spec"]:
            self._volume_room_changed(key_of(new or old or EMPTY)[1])

    def attachment_changed(self, old: Object | None, new: Object | None) -> None:
        if old is None or new is None:
            self._volume_room_changed((new or old or EMPTY)["spec"]["nodeName"])

    def volume_changed(self, old: Object | None, new: Object | None) -> None:
        name = key_of(new or old or EMPTY)[1]
        self._cycle.static_volumes.review(name)
        self._has_work.set()
        claim_ref = dig(new or EMPTY, "spec", "claimRef")
        if claim_ref:
            self._retry_pods_of_claim((claim_ref.get("namespace", ""), claim_ref.get("name", "")))
        elif new is not None:
            for claim in self._informers.volume_binding.claims.index(by_volume)[name]:
                self._retry_pods_of_claim(key_of(claim))

    def class_changed(self, old: Object | None, new: Object | None) -> None:
        self._cycle.queue.activate(lambda group: group.single_pod)
        self._has_work.set()

    def _claim_left(self, key: Key) -> None:
        """A pod that had this claim is gone, or is no longer to be scheduled."""
        claim = self._informers.volume_binding.claims.get(*key)
        if claim is not None and not is_placed(claim):
            self._cycle.static_volumes.release(key)
        if claim is not None and "ReadWriteOncePod" in claim["spec"].get("accessModes", ()):
            self._retry_pods_of_claim(key)

    def _time_updates(self) -> None:
        """Outdated conditions have one timer. It never moves later, and goes when they do."""
        delay = self._cycle.queue.count_outdated() * SECONDS_PER_OUTDATED_POD
        if delay and self._update_timer and self._update_timer.due <= self._env.clock.monotonic() + delay:
            return
        self._cancel_updates()
        if delay:
            self._update_timer = self._env.clock.call_later(delay, self._update_conditions)

    def _cancel_updates(self) -> None:
        if self._update_timer is not None:
            self._update_timer.cancel()
            self._update_timer = None

    def _update_conditions(self) -> None:
        self._update_timer = None
        self._cycle.queue.activate_outdated()
        self._has_work.set()

    def _retry_pods_of_claim(self, claim: Key) -> None:
        for pod in self._pods.index(by_claim)[claim]:
            self._retry(key_of(pod))

    def _retry(self, key: Key) -> None:
        if key in self._cycle.queue.group_of:
            self._enqueue(key)

    def _volume_room_changed(self, node_name: str) -> None:
        self._cycle.cache.touch(node_name)
        self._cycle.queue.activate(lambda group: group.single_pod, Change.NODES)
        self._has_work.set()

    def _follow(self, informer: Informer[T], handler: Callable[[T | None, T | None], None]) -> None:
        self._cleanup.callback(informer.unsubscribe, handler)
        informer.subscribe(handler)

    def _load_devices(self) -> None:
        from hushkube.scheduler.devices.plugin import DeviceInformers, DynamicResources

        known = self._informers
        informers = DeviceInformers(self._pods, known.resource_claims, known.device_classes, known.resource_slices)
        devices = DynamicResources(informers, self._cycle.cache, self._retry)
        self._cycle.devices = devices
        self._binder.devices = devices
        self._follow(informers.slices, devices.slice_changed)
        self._follow(informers.classes, devices.class_changed)
        self._follow(informers.claims, devices.claim_changed)
        for informer in (informers.slices, informers.claims):
            self._follow(informer, lambda old, new: self._has_work.set())

    def _release_devices(self, key: Key) -> None:
        if self._cycle.devices is not None:
            self._cycle.devices.forget(key)

    def _enqueue(self, key: Key) -> None:
        pod = self._pods.get(*key)
        if pod is None or "nodeName" in pod["spec"] or self._cycle.is_assumed(key):
            return
        if _should_schedule(pod) and not is_finished(pod):
            self._cycle.queue.add(key, pod["spec"].get("priority", 0))
            self._has_work.set()

    def _schedule_batch(self) -> None:
        end = self._env.clock.monotonic() + SECONDS_PER_TURN
        for _ in range(PODS_PER_TURN):
            key = self._cycle.next_pod()
            if key is None:
                self._has_work.clear()
                return
            self._schedule_one(key)
            if self._cycle.interrupted or self._env.clock.monotonic() > end:
                return

    def _schedule_one(self, key: Key) -> None:
        pod = self._pods.get(*key)
        assert pod is not None  # a pod that goes leaves the queue in the same step
        if "resourceClaims" in pod["spec"] and self._cycle.devices is None:
            self._load_devices()
        try:
            decision = self._cycle.decide(pod)
        except Exception as error:
            log.exception("could not schedule %s/%s", *key)
            self._binder.events.record(pod, "Warning", "FailedScheduling", repr(error))
            self._attempts["error",] += 1
            self._back_off(key)
        else:
            if self._cycle.interrupted:
                return
            self._attempts["scheduled" if isinstance(decision, Bind) else "unschedulable",] += 1
            if decision is not None:
                self._binder.submit(key, decision)

    def _back_off(self, key: Key) -> None:
        pod = self._pods.get(*key)
        if pod is not None and "nodeName" not in pod["spec"]:
            self._cycle.forget(key)
            self._release_devices(key)
            self._has_work.set()
            failures = self._failures.get(key, 0) + 1
            self._failures[key] = failures
            self._env.clock.call_later(
                self._env.backoff(failures, INITIAL_BACKOFF, MAX_BACKOFF), lambda: self._enqueue(key)
            )

    def _namespace_labels(self, name: str) -> Mapping[str, str]:
        namespace = self._namespaces.get("", name)
        return labels_of(namespace) if namespace else EMPTY
