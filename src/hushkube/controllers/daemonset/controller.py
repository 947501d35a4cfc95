"""Carries out a DaemonSet's plan, and tells it which nodes have changed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.kinds import DAEMON_SETS, NODES
from hushkube.api.objects import EMPTY, Key, dig, is_deleting, key_of, labels_of
from hushkube.controllers.daemonset.plan import DaemonPodCounts
from hushkube.controllers.daemonset.pods import node_of, pod_for
from hushkube.controllers.framework.actions import Action, Recheck, RecordEvent
from hushkube.controllers.framework.controller import afterwards
from hushkube.controllers.framework.creation_backoff import CreationBackoff
from hushkube.controllers.framework.history import REVISION_LABEL, RevisionedWorkload, outdated

if TYPE_CHECKING:
    from hushkube.api.generated.types import DaemonSet, Node, Pod


class DaemonSets(RevisionedWorkload["DaemonSet"]):
    """Keeps one pod of each DaemonSet on every node that it selects, and rolls out changes of its template."""

    component = "daemonset-controller"
    kind = DAEMON_SETS
    hash_label = REVISION_LABEL

    async def start(self) -> None:
        # By node, so that a node that rejects the pod holds back no other.
        self._node_backoffs: dict[Key, dict[str, CreationBackoff]] = {}
        self._nodes = await self.informer(NODES)
        await super().start()
        self.subscribe(self._nodes, self._node_changed)

    def forget(self, obj: DaemonSet) -> None:
        super().forget(obj)
        self._node_backoffs.pop(key_of(obj), None)

    def pod_admitted(self, key: Key, pod: Pod, *, admitted: bool) -> None:
        if admitted:
            self._node_backoffs.get(key, {}).pop(node_of(pod), None)
        else:
            self._node_backoffs.setdefault(key, {}).setdefault(node_of(pod), CreationBackoff(self.env)).rejected()

    def deletion(self, owner: DaemonSet, pod: Pod) -> list[Action]:
        actions = super().deletion(owner, pod)
        if dig(pod, "status", "phase") == "Failed":
            message = f"Found failed daemon pod {'/'.join(key_of(pod))} on node {node_of(pod)}, will try to kill it"
            actions.append(RecordEvent(owner, "Warning", "FailedDaemonPod", message))
        return actions

    async def sync(self, obj: DaemonSet) -> None:
        if is_deleting(obj):
            return
        await self.dependents.claim(obj)
        history = await self.history(obj)
        digest = labels_of(history[-1]).get(REVISION_LABEL) or key_of(history[-1])[1].rpartition("-")[2]
        basis = obj["metadata"]["generation"], digest
        counts = self.pod_counts(obj, basis, lambda: self._empty_counts(obj, digest))
        create, delete = counts.plan(self._find_node)
        async with afterwards(lambda: self._write_status(obj, counts)):
            await self.delete_pods(obj, delete)
            nodes = [node for node in create if await self._may_create_on(key_of(obj), node)]
            await self.create_pods(obj, [pod_for(obj, counts.spec, node, digest) for node in nodes])
        digests = {digest, *(state.tag for state, _ in counts.sizes())}
        in_use = [key_of(each)[1] for each in history if labels_of(each).get(REVISION_LABEL, digest) in digests]
        await self.perform(key_of(obj), outdated(obj, history, in_use))

    async def _write_status(self, owner: DaemonSet, counts: DaemonPodCounts) -> None:
        if counts.dirty:
            counts.plan(self._find_node)  # so that the status shows what has just been done
        await self.write_status(owner, counts.status(owner))

    def _empty_counts(self, owner: DaemonSet, digest: str) -> DaemonPodCounts:
        self._node_backoffs.pop(key_of(owner), None)
        counts = DaemonPodCounts(owner, digest)
        counts.dirty.update(node["metadata"]["name"] for node in self._nodes)
        return counts

    async def _may_create_on(self, key: Key, node: str) -> bool:
        backoff = self._node_backoffs.get(key, EMPTY).get(node)
        if backoff is None or backoff.take(1):
            return True
        await self.perform(key, [Recheck(backoff.not_before)])
        return False

    def _find_node(self, name: str) -> Node | None:
        return self._nodes.get("", name)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and labels_of(old) == labels_of(new) and old.get("spec") == new.get("spec"):
            return
        for owner in self.objects:
            self.mark_dirty(key_of(owner), key_of(new or old or EMPTY)[1])
