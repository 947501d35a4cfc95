"""Marks the nodes that have gone quiet, and keeps taints in step with conditions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hushkube.api.kinds import LEASES, NODES, PODS
from hushkube.api.objects import EMPTY, dig, find_condition, has_condition, key_of, timestamp, with_fields
from hushkube.base.clock import Timer
from hushkube.client.informer import by_node
from hushkube.controllers.framework.actions import Action, RecordEvent, Update, set_pod_condition, set_status
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.nodes.health import Contact, pods_are_unready, readiness_of, taints_for, unknown_conditions
from hushkube.link.lease import NAMESPACE, LinkState, link_state

if TYPE_CHECKING:
    from hushkube.api.generated.types import Lease, Node

STALL_SECONDS = 1.0
"""A timer that fires later than this shows that we were not listening, so the silence proves nothing."""

_BY_LINK = {LinkState.ATTACHED: Contact.LINKED, LinkState.CLOSED: Contact.CLOSED, LinkState.SILENT: Contact.LOST}


def plan(node: Node, contact: Contact, now: float) -> Iterator[Action]:
    """One write at most: it wakes the controller for the next."""
    if contact in (Contact.CLOSED, Contact.LOST):
        status = {**node.get("status", EMPTY), "conditions": unknown_conditions(node, now)}
        changes = set_status(NODES, node, status)
        if changes:
            yield from changes
            if readiness_of(node) == "True":
                yield RecordEvent(node, "Normal", "NodeNotReady", f"Node {key_of(node)[1]} status is now: NodeNotReady")
            return
    spec = node.get("spec", EMPTY)
    taints = taints_for(node, contact, now)
    if taints != spec.get("taints", []):
        yield Update(NODES, with_fields(node, spec=with_fields(spec, taints=taints or None)))


class NodeLifecycle(Controller["Node"]):
    """Sets a silent node's conditions to Unknown and its pods to not ready, and taints nodes by condition."""

    component = "node-controller"
    kind = NODES

    async def start(self) -> None:
        self._deadlines: dict[str, Timer] = {}  # for the nodes that are judged by their heartbeats
        self._overdue: set[str] = set()
        self._leases = await self.informer(LEASES)
        self._pods = await self.informer(PODS)
        await super().start()
        self.subscribe(self._leases, self._lease_changed)

    def concerns(self, old: Node | None, new: Node) -> bool:
        name = new["metadata"]["name"]
        heartbeats = [(find_condition(node or EMPTY, "Ready") or EMPTY).get("lastHeartbeatTime") for node in (old, new)]
        first_sight = old is None and name not in self._deadlines and name not in self._overdue
        if first_sight or (old is not None and heartbeats[0] != heartbeats[1] and readiness_of(new) != "Unknown"):
            self._restart_grace_period(name)
        return True

    def forget(self, obj: Node) -> None:
        self._stop_waiting(obj["metadata"]["name"])

    async def sync(self, obj: Node) -> None:
        name = obj["metadata"]["name"]
        now = self.env.clock.now()
        contact = self._link(name) or (Contact.LOST if name in self._overdue else Contact.RENEWING)
        await self.perform(key_of(obj), plan(obj, contact, now))
        if pods_are_unready(obj, contact):
            unready = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(now)}
            plans: list[list[Action]] = [
                [set_pod_condition(pod, unready), RecordEvent(pod, "Warning", "NodeNotReady", "Node is not ready")]
                for pod in self._pods.index(by_node)[name]
                if has_condition(pod, "Ready")
            ]
            await self.perform_together(key_of(obj), plans)

    def _link(self, name: str) -> Contact | None:
        lease = self._leases.get(NAMESPACE, name)
        state = link_state(lease) if lease else None
        return _BY_LINK[state] if state else None

    def _lease_changed(self, old: Lease | None, new: Lease | None) -> None:
        namespace, name = key_of(new or old or EMPTY)
        if namespace != NAMESPACE or self.objects.get("", name) is None:
            return
        before = link_state(old) if old else None
        after = link_state(new) if new else None
        if before != after or dig(old or EMPTY, "spec", "renewTime") != dig(new or EMPTY, "spec", "renewTime"):
            if before != after or name in self._overdue:
                self.enqueue(("", name))
            self._restart_grace_period(name)

    def _restart_grace_period(self, name: str) -> None:
        self._stop_waiting(name)
        if self._link(name) is None:
            grace = self.settings.node_grace_seconds
            self._deadlines[name] = self.env.clock.real.call_later(grace, lambda: self._deadline_passed(name))

    def _deadline_passed(self, name: str) -> None:
        if self.env.clock.real.monotonic() - self._deadlines.pop(name).due > STALL_SECONDS:
            self._restart_grace_period(name)
        else:
            self._overdue.add(name)
            self.enqueue(("", name))

    def _stop_waiting(self, name: str) -> None:
        self._overdue.discard(name)
        timer = self._deadlines.pop(name, None)
        if timer:
            timer.cancel()
