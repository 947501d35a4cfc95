"""On the standard transport, one watch for each ConfigMap and Secret that some pod uses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, with_metadata
from hushkube.api.semantics.references import Source, sources_of
from hushkube.client.informer import Informer
from hushkube.client.protocol import Client
from hushkube.node.agent.node_agent import NodeAgent

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


def as_delivered(kind: Kind[Any], obj: Object) -> Object:
    """An object as a link would bring it. The items of a list may lack their kind."""
    return with_metadata({**obj, "apiVersion": kind.api_version, "kind": kind.name}, managedFields=None)


class _Watch:
    def __init__(self, kind: Kind[Any], informer: Informer[Any]) -> None:
        self.kind = kind
        self.informer = informer
        self.users: dict[NodeAgent, set[str]] = {}
        """The UIDs of the pods that use the object."""
        informer.subscribe(self.changed)

    def changed(self, old: Object | None, new: Object | None) -> None:
        for node in self.users:
            if new is not None:
                node.changed(as_delivered(self.kind, new))
            elif old is not None:
                node.removed(old["metadata"]["uid"])

    def add(self, node: NodeAgent, pod_uid: str) -> None:
        if node not in self.users:
            for obj in self.informer:
                node.changed(as_delivered(self.kind, obj))
        self.users.setdefault(node, set()).add(pod_uid)

    def discard(self, node: NodeAgent, pod_uid: str) -> None:
        self.users[node].discard(pod_uid)
        if not self.users[node]:
            del self.users[node]
            for obj in self.informer:
                node.removed(obj["metadata"]["uid"])


class SourceWatches:
    """Watches each ConfigMap and Secret while a pod uses it, and passes its changes to the pod's node."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._watches: dict[tuple[str, Source], _Watch] = {}
        self._used: dict[str, dict[tuple[str, Source], NodeAgent]] = {}  # by pod UID

    async def cover(self, node: NodeAgent, pod: Pod) -> None:
        """Return once the node has every source of the pod that exists."""
        namespace = pod["metadata"]["namespace"]
        uid = pod["metadata"]["uid"]
        for source in sources_of(pod):
            key = (namespace, source)
            kind, name = source
            if key not in self._watches:
                informer = await self._client.informer(kind, namespace, fields=f"metadata.name={name}")
                if key in self._watches:  # another pod was quicker
                    self._client.release(informer)
                else:
                    self._watches[key] = _Watch(kind, informer)
            self._watches[key].add(node, uid)
            self._used.setdefault(uid, {})[key] = node

    def drop(self, pod: Pod) -> None:
        uid = pod["metadata"]["uid"]
        for key, node in self._used.pop(uid, {}).items():
            self._watches[key].discard(node, uid)
            if not self._watches[key].users:
                self._end(self._watches.pop(key))

    def close(self) -> None:
        while self._watches:
            self._end(self._watches.popitem()[1])

    def _end(self, watch: _Watch) -> None:
        watch.informer.unsubscribe(watch.changed)
        self._client.release(watch.informer)
