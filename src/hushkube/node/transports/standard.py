"""The standard transport: watches, `/status` patches and a renewed Lease, which any API server serves."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import NODES, POD_RULES, PODS, Kind
from hushkube.api.objects import Object, dig, key_of, revision_of
from hushkube.api.status import AlreadyExists, ApiError, Forbidden, NotFound, Timeout
from hushkube.client.events import put_event
from hushkube.client.informer import Informer
from hushkube.client.workqueue import WorkQueue
from hushkube.link.messages import EventItem, Item, NodeStatus, Outcome, PodStatus
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.context import NodeContext
from hushkube.node.status.reporter import Reporter
from hushkube.node.transports.backoff import ReconnectBackoff
from hushkube.node.transports.leases import LeaseRenewer
from hushkube.node.transports.source_watches import SourceWatches, as_delivered

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

REQUESTS_AT_ONCE = 32
REQUEST_SECONDS = 30.0

_DROPPABLE = {"reason": None, "message": None}
"""A merge patch must name a field of a pod's status to remove it."""


class StandardTransport:
    """Carries nodes' changes and reports over the Kubernetes API, for a server that offers no link."""

    def __init__(self, nodes: Sequence[NodeAgent], context: NodeContext, leases: LeaseRenewer) -> None:
        self._nodes = {node.name: node for node in nodes}
        self._context = context
        self._leases = leases
        self._client = context.uplink.client
        self._sources = SourceWatches(self._client)
        self._requests = asyncio.Semaphore(REQUESTS_AT_ONCE)
        self._arrived: WorkQueue[tuple[str, str]] = WorkQueue("node-pods", context.env)

    async def run(self) -> None:
        nodes = await self._watch(NODES, "metadata.name")
        pods = await self._watch(PODS, "spec.nodeName")
        pod_changed = partial(self._pod_changed, pods)
        rules = await ReconnectBackoff(self._context).retry(self._watch_rules)
        try:
            nodes.subscribe(self._node_changed)
            pods.subscribe(pod_changed)
            async with asyncio.TaskGroup() as tasks:
                for reporter in {node.reporter for node in self._nodes.values()}:
                    tasks.create_task(self._report(reporter))
                for key in [key_of(pod) for pod in pods]:
                    await ReconnectBackoff(self._context).retry(partial(self._deliver_pod, pods, key))
                tasks.create_task(self._arrived.run(partial(self._deliver_pod, pods)))
                for node in self._nodes.values():
                    tasks.create_task(self._join(node))
        finally:
            self._sources.close()
            for informer, handler in ((nodes, self._node_changed), (pods, pod_changed)):
                informer.unsubscribe(handler)
                self._client.release(informer)
            if rules is not None:
                rules.unsubscribe(self._rule_changed)
                self._client.release(rules)

    async def _watch_rules(self) -> Informer[Any] | None:
        """None for real nodes, and where the server has no PodRules or does not show them."""
        if self._context.rules is not None:
            with suppress(Forbidden, NotFound):
                rules = await self._client.informer(POD_RULES)
                rules.subscribe(self._rule_changed)
                return rules
        return None

    def _rule_changed(self, old: Object | None, new: Object | None) -> None:
        assert self._context.rules is not None
        if new is not None:
            self._context.rules.changed(new)
        elif old is not None:
            self._context.rules.removed(old["metadata"]["uid"])

    async def _watch(self, kind: Kind[Any], node_field: str) -> Informer[Any]:
        """A fleet has one watch of everything, which costs the server less than one for each node."""
        fields = f"{node_field}={next(iter(self._nodes))}" if len(self._nodes) == 1 else ""
        return await ReconnectBackoff(self._context).retry(lambda: self._client.informer(kind, fields=fields))

    async def _join(self, node: NodeAgent) -> None:
        await ReconnectBackoff(self._context).retry(partial(self._register, node))
        node.mark_synced()
        self._leases.renew(node)

    async def _register(self, node: NodeAgent) -> None:
        if node.tracked_node is None:
            async with self._requests:
                with suppress(AlreadyExists):  # then the watch brings it
                    created = await self._client.create(NODES, node.machine.template(self._context.clock.now()))
                    _deliver(node, NODES, created)

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        obj = new or old or {}
        node = self._nodes.get(obj["metadata"]["name"])
        if node:
            if new is None:
                node.removed(obj["metadata"]["uid"])
            else:
                _deliver(node, NODES, new)

    def _pod_changed(self, pods: Informer[Any], old: Pod | None, new: Pod | None) -> None:
        pod = new or old or {}
        node = self._nodes.get(dig(pod, "spec", "nodeName"))
        if node:
            if new is None:
                node.removed(pod["metadata"]["uid"], seen=not pods.is_relisting)
                self._sources.drop(pod)
            else:
                self._arrived.add(key_of(pod))

    async def _deliver_pod(self, pods: Informer[Any], key: tuple[str, str]) -> None:
        """A pod is handed over once all that it uses is known, so that what has not come does not exist."""
        while pod := pods.get(*key):
            node = self._nodes.get(dig(pod, "spec", "nodeName"))
            if node is None:
                return
            await self._sources.cover(node, pod)
            current = pods.get(*key)
            if current is not None and current is pod:
                _deliver(node, PODS, current)
                return
            if current is None or current["metadata"]["uid"] != pod["metadata"]["uid"]:
                self._sources.drop(pod)

    async def _report(self, reporter: Reporter) -> None:
        wake = asyncio.Event()
        reporter.wake = wake.set
        while True:
            wake.clear()
            items = reporter.take()
            if items:
                reporter.settle(await asyncio.gather(*map(self._send, items)))
            else:
                await wake.wait()

    async def _send(self, item: Item) -> Outcome:
        try:
            async with self._requests, self._context.clock.real.timeout(REQUEST_SECONDS):
                return Outcome(200, revision=await self._request(item))
        except TimeoutError:
            return Outcome(Timeout.code)
        except ApiError as error:
            return Outcome(error.code, error.status())

    async def _request(self, item: Item) -> str:
        """Returns the revision that a status write left."""
        revision = ""
        match item:
            case NodeStatus():
                patch = {"metadata": {"resourceVersion": item.revision}, "status": item.status}
                revision = await self._patch(item.node, NODES, ("", item.node), patch)
            case PodStatus():
                if item.status is not None:
                    guards = {"uid": item.uid, "resourceVersion": item.revision}
                    patch = {"metadata": guards, "status": _DROPPABLE | item.status}
                    revision = await self._patch(item.node, PODS, (item.namespace, item.name), patch)
                if item.delete:
                    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": item.uid}}
                    await self._client.delete(PODS, item.namespace, item.name, options)
            case EventItem():
                await put_event(self._client, item.event)
        return revision

    async def _patch(self, node_name: str, kind: Kind[Any], key: tuple[str, str], patch: Object) -> str:
        written = await self._client.patch(kind, *key, patch, subresource="status")
        node = self._nodes[node_name]
        if written["metadata"]["uid"] in node.tracked:  # else the watch has since said that it is gone
            _deliver(node, kind, written)
        return str(written["metadata"]["resourceVersion"])


def _deliver(node: NodeAgent, kind: Kind[Any], obj: Object) -> None:
    """Answers and watches overtake each other, so only a newer copy counts."""
    held = node.tracked.get(obj["metadata"]["uid"])
    if held is None or revision_of(obj) > revision_of(held.copy):
        node.changed(as_delivered(kind, obj))
