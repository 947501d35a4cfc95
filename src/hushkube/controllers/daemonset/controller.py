"""Carries out a DaemonSet's plan, and tells it which nodes have changed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.kinds import DAEMON_SETS, NODES
from hushkube.api.objects import EMPTY, Key, dig, is_deleting, key_of, labels_of
from hushkube.controllers.daemonset.plan import Coverage
from hushkube.controllers.daemonset.pods import node_of, pod_for
from hushkube.controllers.framework.actions import Action, Recheck, RecordEvent
from hushkube.controllers.framework.controller import afterwards
from hushkube.controllers.framework.creation_backoff import CreationBackoff
from hushkube.controllers.framework.history import REVISION_LABEL, Versioned, outdated

if TYPE_CHECKING:
    from hushkube.api.generated.types import DaemonSet, Node, Pod


class DaemonSets(Versioned["DaemonSet"]):
    component = "daemonset-controller"
    kind = DAEMON_SETS
    hash_label = REVISION_LABEL

    async def start(self) -> None:
        self._node_paces: dict[Key, dict[str, CreationBackoff]] = {}  # a node that rejects the pod holds back no other
        self._nodes = await self.view(NODES)
        await super().start()
        self.follow(self._nodes, self._node_changed)

    def forget(self, obj: DaemonSet) -> None:
        super().forget(obj)
        self._node_paces.pop(key_of(obj), None)

    def arrived(self, key: Key, pod: Pod, *, welcome: bool) -> None:
        if welcome:
            self._node_paces.get(key, {}).pop(node_of(pod), None)
        else:
            self._node_paces.setdefault(key, {}).setdefault(node_of(pod), CreationBackoff(self.env)).rejected()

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
        coverage = self.census(obj, basis, lambda: self._blank(obj, digest))
        create, delete = coverage.plan(self._find_node)
        async with afterwards(lambda: self._write_status(obj, coverage)):
            await self.delete_pods(obj, delete)
            nodes = [node for node in create if await self._may_try(key_of(obj), node)]
            await self.create_pods(obj, [pod_for(obj, coverage.spec, node, digest) for node in nodes])
        digests = {digest, *(state.mark for state, _ in coverage.sizes())}
        in_use = [key_of(each)[1] for each in history if labels_of(each).get(REVISION_LABEL, digest) in digests]
        await self.perform(key_of(obj), outdated(obj, history, in_use))

    async def _write_status(self, owner: DaemonSet, coverage: Coverage) -> None:
        if coverage.unsettled:
            coverage.plan(self._find_node)  # so that the status shows what has just been done
        await self.write_status(owner, coverage.status(owner))

    def _blank(self, owner: DaemonSet, digest: str) -> Coverage:
        self._node_paces.pop(key_of(owner), None)
        coverage = Coverage(owner, digest)
        coverage.unsettled.update(node["metadata"]["name"] for node in self._nodes)
        return coverage

    async def _may_try(self, key: Key, node: str) -> bool:
        pace = self._node_paces.get(key, EMPTY).get(node)
        if pace is None or pace.take(1):
            return True
        await self.perform(key, [Recheck(pace.not_before)])
        return False

    def _find_node(self, name: str) -> Node | None:
        return self._nodes.get("", name)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and labels_of(old) == labels_of(new) and old.get("spec") == new.get("spec"):
            return
        for owner in self.objects:
            self.unsettle(key_of(owner), key_of(new or old or EMPTY)[1])
