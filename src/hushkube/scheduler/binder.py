"""Carrying out the scheduler's decisions, many at a time, while it goes on deciding."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from hushkube.api.conditions import replacing
from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS
from hushkube.api.objects import (
    EMPTY,
    Key,
    Object,
    annotations_of,
    dig,
    find_condition,
    is_deleting,
    key_of,
    timestamp,
    with_metadata,
)
from hushkube.api.semantics.volume_matching import SELECTED_NODE
from hushkube.api.status import ApiError, Conflict, NotFound
from hushkube.api.strategy import PatchType
from hushkube.base.env import Env
from hushkube.base.tasks import background
from hushkube.client.events import Recorder
from hushkube.client.informer import Informer
from hushkube.client.protocol import Client
from hushkube.client.workqueue import WorkQueue
from hushkube.scheduler.decisions import Bind, Decision, SelectNode, Unschedulable

if TYPE_CHECKING:
    from hushkube.api.generated.types import PersistentVolumeClaim, Pod
    from hushkube.scheduler.devices.plugin import DynamicResources
    from hushkube.scheduler.devices.writer import Reservation

NAME = "default-scheduler"
MAX_WRITES = 256
"""How many pods' decisions are written at the same time."""


class Binder:
    """Writes decisions to the API server. Only a pod's latest decision is kept, and a failed write is retried."""

    def __init__(
        self,
        client: Client,
        pods: Informer[Pod],
        env: Env,
        on_rejected: Callable[[Key], None],
        on_outdated: Callable[[Key], None],
    ) -> None:
        """A pod whose decision is rejected gets another later, and one whose decision is outdated at once."""
        self._client = client
        self._pods = pods
        self._env = env
        self._on_rejected = on_rejected
        self._on_outdated = on_outdated
        self._decisions: dict[Key, Decision] = {}
        self._queue: WorkQueue[Key] = WorkQueue("SchedulerWrites", env)
        self.events = Recorder(NAME, client, env)
        self.devices: DynamicResources | None = None

    def submit(self, key: Key, decision: Decision) -> None:
        self._decisions[key] = decision
        self._queue.add(key)

    def withdraw(self, key: Key) -> None:
        self._decisions.pop(key, None)

    async def run(self) -> None:
        async with background(self.events.run()):
            await self._queue.run(self._write, workers=MAX_WRITES)

    async def _write(self, key: Key) -> None:
        pod = self._pods.get(*key)
        if pod is None:
            return
        decision = self._decisions.get(key)
        match decision:
            case Bind(node, reservations):
                if not reservations or await self._reserve(pod, reservations):
                    await self._bind(pod, node)
            case SelectNode(node, claims, volumes):
                if await self._reserve_volumes(pod, volumes):
                    await self._select_node(claims, node)
            case Unschedulable():
                await self._mark_unschedulable(pod, decision)
                if decision.claim_to_free is not None and self.devices is not None:
                    await self.devices.deallocate(self._client, decision.claim_to_free)
                await asyncio.gather(*(self._preempt(victim, pod, decision.nominated) for victim in decision.victims))
        if self._decisions.get(key) is decision:
            self.withdraw(key)

    async def _reserve(self, pod: Pod, reservations: Sequence[Reservation]) -> bool:
        """Whether the pod's ResourceClaims are now its own. If not, it gets a new decision."""
        assert self.devices is not None
        try:
            if await self.devices.reserve(self._client, pod, reservations):
                return True
        except ApiError as error:
            if error.code >= 500 or error.code in (409, 429):
                raise
            self.events.record(pod, "Warning", "FailedScheduling", f"Reserving a claim failed: {error.message}")
        self._reject(pod)
        return False

    async def _reserve_volumes(self, pod: Pod, volumes: Sequence[Object]) -> bool:
        """Whether each volume now has its claimRef. If not, the pod gets a new decision."""
        for volume in volumes:
            try:
                await self._client.update(PERSISTENT_VOLUMES, volume)
            except (Conflict, NotFound):
                self._on_outdated(key_of(pod))
                return False
            except ApiError as error:
                if error.code >= 500 or error.code == 429:
                    raise
                self.events.record(pod, "Warning", "FailedScheduling", f"Binding a volume failed: {error.message}")
                self._reject(pod)
                return False
        return True

    def _reject(self, pod: Pod) -> None:
        if dig(self._pods.get(*key_of(pod)) or EMPTY, "metadata", "uid") == pod["metadata"]["uid"]:
            self._on_rejected(key_of(pod))

    async def _bind(self, pod: Pod, node: str) -> None:
        namespace, name = key_of(pod)
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"namespace": namespace, "name": name, "uid": pod["metadata"]["uid"]},
            "target": {"kind": "Node", "name": node},
        }
        try:
            await self._client.post(PODS, namespace, name, "binding", binding)
        except (Conflict, NotFound):
            return  # it is bound already or on its way out, and the watch will say which
        except ApiError as error:
            if error.code >= 500 or error.code == 429:
                raise  # it may have happened, so the pod stays assumed
            self.events.record(pod, "Warning", "FailedScheduling", f"Binding rejected: {error.message}")
            self._on_rejected((namespace, name))
        else:
            self.events.record(pod, "Normal", "Scheduled", f"Successfully assigned {namespace}/{name} to {node}")

    async def _select_node(self, claims: list[PersistentVolumeClaim], node: str) -> None:
        for claim in claims:
            if SELECTED_NODE not in annotations_of(claim):
                marked = with_metadata(claim, annotations={**annotations_of(claim), SELECTED_NODE: node})
                with suppress(Conflict, NotFound):  # the change that came between leads to a new decision
                    await self._client.update(PERSISTENT_VOLUME_CLAIMS, marked)

    async def _mark_unschedulable(self, pod: Pod, decision: Unschedulable) -> None:
        current = find_condition(pod, "PodScheduled") or EMPTY
        nominated = dig(pod, "status", "nominatedNodeName") or ""
        if current.get("message") == decision.message and nominated == decision.nominated:
            return
        condition = self._condition(pod, "PodScheduled", "False", decision.reason, decision.message)
        status = {"conditions": [condition], "nominatedNodeName": decision.nominated or None}
        patch = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}
        await self._client.patch(PODS, *key_of(pod), patch, how=PatchType.STRATEGIC, subresource="status")
        self.events.record(pod, "Warning", "FailedScheduling", decision.message)

    async def _preempt(self, key: Key, preemptor: Pod, node: str) -> None:
        victim = self._pods.get(*key)
        if victim is None or is_deleting(victim) or victim["spec"].get("nodeName", node) != node:
            return
        identity = {"uid": victim["metadata"]["uid"]}
        message = f"{NAME}: preempting to accommodate a higher priority pod"
        condition = self._condition(victim, "DisruptionTarget", "True", "PreemptionByScheduler", message)
        with suppress(NotFound):
            patch = {"metadata": identity, "status": {"conditions": [condition]}}
            await self._client.patch(PODS, *key, patch, how=PatchType.STRATEGIC, subresource="status")
            await self._client.delete(PODS, *key, {"preconditions": identity})
            self.events.record(
                victim, "Normal", "Preempted", f"Preempted by pod {preemptor['metadata']['uid']} on node {node}"
            )

    def _condition(self, pod: Pod, kind: str, status: str, reason: str, message: str) -> Object:
        new = {"type": kind, "status": status, "reason": reason, "message": message}
        new["lastTransitionTime"] = timestamp(self._env.clock.now())
        return {**replacing(find_condition(pod, kind), new), "observedGeneration": pod["metadata"].get("generation")}
