"""The scheduler's loop: keep the books from the watches, and decide for each pod in turn."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from hushkube.api import kinds
from hushkube.api.kinds import Kind
from hushkube.api.objects import EMPTY, Key, Object, T, dig, is_deleting, is_finished, key_of, labels_of
from hushkube.api.semantics.resizes import demand_while_pending
from hushkube.api.semantics.volume_matching import by_claim
from hushkube.base.env import Env
from hushkube.client.informer import Informer
from hushkube.client.protocol import Client
from hushkube.scheduler.binder import NAME, Binder
from hushkube.scheduler.cache import Cache, PodInfo
from hushkube.scheduler.decisions import Bind, Placer
from hushkube.scheduler.volumes import Storage

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

PODS_PER_TURN = 32
SECONDS_PER_TURN = 0.005
"""Other work gets the event loop after this many decisions, or this long."""
FIRST_RETRY = 1.0
LAST_RETRY = 300.0

_NODE_FIELDS = (("metadata", "labels"), ("spec", "taints"), ("spec", "unschedulable"), ("status", "allocatable"))

log = logging.getLogger(__name__)


async def run_scheduler(client: Client, env: Env) -> None:
    """Run until cancelled."""
    with ExitStack() as cleanup:

        async def view(kind: Kind[T]) -> Informer[T]:
            informer = await client.informer(kind)
            cleanup.callback(client.release, informer)
            return informer

        storage = Storage(
            await view(kinds.PODS),
            await view(kinds.PERSISTENT_VOLUME_CLAIMS),
            await view(kinds.PERSISTENT_VOLUMES),
            await view(kinds.STORAGE_CLASSES),
        )
        nodes = await view(kinds.NODES)
        namespaces = await view(kinds.NAMESPACES)
        scheduler = Scheduler(client, env, storage, namespaces, await view(kinds.POD_DISRUPTION_BUDGETS))
        handlers: list[tuple[Informer[Any], Any]] = [
            (nodes, scheduler.node_changed),
            (namespaces, scheduler.namespace_changed),
            (storage.classes, scheduler.class_changed),
            (storage.volumes, scheduler.volume_changed),
            (storage.claims, scheduler.claim_changed),
            (storage.pods, scheduler.pod_changed),
        ]
        for informer, handler in handlers:
            cleanup.callback(informer.unsubscribe, handler)
            informer.subscribe(handler)
        await scheduler.run()


def _is_ours_to_place(pod: Pod) -> bool:
    spec = pod["spec"]
    return spec.get("schedulerName", NAME) == NAME and not spec.get("schedulingGates") and not is_deleting(pod)


class Scheduler:
    def __init__(
        self, client: Client, env: Env, storage: Storage, namespaces: Informer[Any], budgets: Informer[Any]
    ) -> None:
        self._env = env
        self._storage = storage
        self._namespaces = namespaces
        self._placer = Placer(Cache(self._namespace_labels), storage, budgets.in_namespace)
        self._writes = Binder(client, storage.pods, env, self._try_later)
        self._failures: dict[Key, int] = {}
        self._stirred = asyncio.Event()
        self._attempts = env.metrics.counter(
            "scheduler_schedule_attempts_total", "Attempts to find a pod a node, by result.", "result"
        )
        pending = env.metrics.gauge("scheduler_pending_pods", "Pods that wait for a node.", "queue")
        pending["active",] = self._placer.backlog.__len__
        pending["unschedulable",] = self._placer.backlog.plight_of.__len__

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._writes.run())
            while True:
                await self._stirred.wait()
                self._take_turn()
                await asyncio.sleep(0)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and old["spec"] == new["spec"] and is_finished(old) == is_finished(new):
            before = old["metadata"]
            after = new["metadata"]
            same = all(
                before.get(name) == after.get(name) for name in ("labels", "deletionTimestamp", "ownerReferences")
            )
            if same and demand_while_pending(old) == demand_while_pending(new):
                return
        key = key_of(new or old or EMPTY)
        if new is not None and not is_finished(new) and "nodeName" in new["spec"]:
            self._placer.settle(PodInfo.of(new), new["spec"]["nodeName"])
        elif new is not None and not is_finished(new) and _is_ours_to_place(new):
            self._enqueue(key)
            return
        else:
            self._placer.forget(key)
            for claim in by_claim(old) if old else ():
                self._retry_users(claim)
        self._writes.withdraw(key)
        self._failures.pop(key, None)
        self._stirred.set()

    def node_changed(self, old: Object | None, new: Object | None) -> None:
        if old is None or new is None or any(dig(old, *path) != dig(new, *path) for path in _NODE_FIELDS):
            self._placer.fleet.set_node(key_of(new or old or EMPTY)[1], new)
            self._placer.nodes_changed()
            self._stirred.set()

    def namespace_changed(self, old: Object | None, new: Object | None) -> None:
        if old is not None and new is not None and labels_of(old) != labels_of(new):
            self._placer.fleet.invalidate()
            self._placer.nodes_changed()
            self._stirred.set()

    def claim_changed(self, old: Object | None, new: Object | None) -> None:
        self._retry_users(key_of(new or old or EMPTY))

    def volume_changed(self, old: Object | None, new: Object | None) -> None:
        holder = dig(new or EMPTY, "spec", "claimRef")
        if holder:
            self._retry_users((holder.get("namespace", ""), holder.get("name", "")))
        elif new is not None:
            self.class_changed(old, new)

    def class_changed(self, old: Object | None, new: Object | None) -> None:
        self._placer.backlog.retry(lambda plight: plight.alone)
        self._stirred.set()

    def _retry_users(self, claim: Key) -> None:
        for pod in self._storage.pods.index(by_claim)[claim]:
            if key_of(pod) in self._placer.backlog.plight_of:
                self._enqueue(key_of(pod))

    def _enqueue(self, key: Key) -> None:
        pod = self._storage.pods.get(*key)
        waiting = pod is not None and "nodeName" not in pod["spec"] and not self._placer.is_settled(key)
        if pod is not None and waiting and _is_ours_to_place(pod) and not is_finished(pod):
            self._placer.backlog.add(key, pod["spec"].get("priority", 0))
            self._stirred.set()

    def _take_turn(self) -> None:
        end = self._env.clock.monotonic() + SECONDS_PER_TURN
        for _ in range(PODS_PER_TURN):
            key = self._placer.next_pod()
            if key is None:
                self._stirred.clear()
                return
            self._try(key)
            if self._env.clock.monotonic() > end:
                return

    def _try(self, key: Key) -> None:
        pod = self._storage.pods.get(*key)
        assert pod is not None  # a pod that goes leaves the backlog in the same step
        try:
            decision = self._placer.decide(pod)
        except Exception as error:
            log.exception("could not schedule %s/%s", *key)
            self._writes.events.record(pod, "Warning", "FailedScheduling", repr(error))
            self._attempts["error",] += 1
            self._try_later(key)
        else:
            self._attempts["scheduled" if isinstance(decision, Bind) else "unschedulable",] += 1
            if decision is not None:
                self._writes.submit(key, decision)

    def _try_later(self, key: Key) -> None:
        pod = self._storage.pods.get(*key)
        if pod is not None and "nodeName" not in pod["spec"]:
            self._placer.forget(key)
            self._stirred.set()
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            self._env.clock.call_later(self._env.backoff(failures, FIRST_RETRY, LAST_RETRY), lambda: self._enqueue(key))

    def _namespace_labels(self, name: str) -> Mapping[str, str]:
        namespace = self._namespaces.get("", name)
        return labels_of(namespace) if namespace else EMPTY
