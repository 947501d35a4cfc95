"""What goes down to one node: itself, its pods, and the ConfigMaps and Secrets that they use."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from hushkube.api.kinds import NODES, POD_RULES, PODS, Kind
from hushkube.api.objects import EMPTY, Object, with_metadata
from hushkube.api.semantics.references import sources_of
from hushkube.link.messages import Changed, Down, Ping, Removed, Synced
from hushkube.store.cache import Store
from hushkube.store.collection import Event, Scope

FRAME_MESSAGES = 256


class Outbox:
    """The messages that a link has yet to send. An object has one place in it, so a slow link skips states."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, Down] = {}
        self._numbers = itertools.count()
        self._ping = False
        self._wakeup = asyncio.Event()

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, message: Down, about: Hashable = None) -> None:
        self._waiting[next(self._numbers) if about is None else about] = message
        self._wakeup.set()

    def ping(self) -> None:
        self._ping = True
        self._wakeup.set()

    async def take(self) -> list[Down]:
        while not self._waiting and not self._ping:
            self._wakeup.clear()
            await self._wakeup.wait()
        frame: list[Down] = [Ping()] if self._ping else []
        self._ping = False
        return frame + [self._waiting.pop(key) for key in list(itertools.islice(self._waiting, FRAME_MESSAGES))]


@dataclass(slots=True)
class _UsedSource:
    """A ConfigMap or Secret that is watched for as long as any of the node's pods uses it."""

    stop: Callable[[], None]
    pods: int = 0


class NodeFeed:
    """Sends one node what it lacks, then Synced, and then each change until the feed is closed.

    `have` gives the revision, by UID, of each object that the node says it has.
    """

    __slots__ = ("_have", "_node", "_outbox", "_sources", "_stops", "_store", "epoch")

    def __init__(self, store: Store, node: str, epoch: int, have: Mapping[str, str], outbox: Outbox) -> None:
        self._store = store
        self._node = node
        self.epoch = epoch
        self._outbox = outbox
        self._have = dict(have)  # emptied by the first pass
        self._sources: dict[tuple[Kind[Any], str, str], _UsedSource] = {}
        self._send_change(None, store[NODES].get("", node))
        for pod in store[PODS].within(Scope(node=node)):
            self._on_pod(None, pod)
        for uid in self._have:
            outbox.put(Removed(node, uid))
        self._have = {}
        outbox.put(Synced(node))
        self._stops = (
            store[NODES].listen(self._on_event, Scope(name=node)),
            store[PODS].listen(self._on_pod_event, Scope(node=node)),
        )

    def held(self) -> dict[str, str]:
        """What the agent will have once the outbox is empty, as it would say in an attach."""
        store = self._store
        sources = (store[kind].get(namespace, name) for kind, namespace, name in self._sources)
        objects = filter(
            None, (store[NODES].get("", self._node), *store[PODS].within(Scope(node=self._node)), *sources)
        )
        return {obj["metadata"]["uid"]: obj["metadata"]["resourceVersion"] for obj in objects}

    def close(self) -> None:
        for stop in (*self._stops, *(use.stop for use in self._sources.values())):
            stop()

    def _on_event(self, event: Event) -> None:
        self._send_change(event.old, event.new)

    def _on_pod_event(self, event: Event) -> None:
        self._on_pod(event.old, event.new)

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if old is not None and old["spec"].get("nodeName") != self._node:
            old = None  # it has just been bound
        same_sources = old is not None and new is not None and old["spec"] is new["spec"]
        if new is not None and not same_sources:
            for kind, name in sources_of(new):
                self._count_use(kind, new["metadata"]["namespace"], name, 1)
        self._send_change(old, new)
        if old is not None and not same_sources:
            for kind, name in sources_of(old):
                self._count_use(kind, old["metadata"]["namespace"], name, -1)

    def _count_use(self, kind: Kind[Any], namespace: str, name: str, change: int) -> None:
        collection = self._store[kind]
        key = (kind, namespace, name)
        if key not in self._sources:
            self._sources[key] = _UsedSource(collection.listen(self._on_event, Scope(namespace, name)))
            self._send_change(None, collection.get(namespace, name))
        self._sources[key].pods += change
        if not self._sources[key].pods:
            self._sources.pop(key).stop()
            self._send_change(collection.get(namespace, name), None)

    def _send_change(self, old: Object | None, new: Object | None) -> None:
        if new is not None:
            uid = new["metadata"]["uid"]
            if self._have.pop(uid, None) != new["metadata"]["resourceVersion"]:
                self._outbox.put(Changed(self._node, with_metadata(new, managedFields=None)), (self, uid))
        elif old is not None:
            self._outbox.put(Removed(self._node, old["metadata"]["uid"]), (self, old["metadata"]["uid"]))


def feed_rules(store: Store, outbox: Outbox) -> Callable[[], None]:
    """Send a link every PodRule, and then each change. Returns the function that ends this."""

    def send(old: Object | None, new: Object | None) -> None:
        uid = (new or old or EMPTY)["metadata"]["uid"]
        outbox.put(Removed("", uid) if new is None else Changed("", with_metadata(new, managedFields=None)), uid)

    return store[POD_RULES].mirror(send)
