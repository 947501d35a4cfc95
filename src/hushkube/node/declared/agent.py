"""The agent of a declared Node."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.context import NodeContext
from hushkube.node.declared import status as declared
from hushkube.node.declared.resting import RestingWorker, has_foreign_status
from hushkube.node.pods.worker import PodWorker
from hushkube.node.runtimes.hollow.runtime import HollowRuntime
from hushkube.node.settings import HOLLOW_CAPACITY
from hushkube.node.simulated.conditions import AuthoredConditions
from hushkube.node.status.machine import USUAL_CONDITIONS, Machine
from hushkube.node.status.reporter import LocalStatus, Reporter

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


class DeclaredAgent(NodeAgent):
    """A hollow node that learns what it is from its Node, and reports only what that leaves out."""

    runtime: HollowRuntime

    def __init__(self, node: Object, runtime: HollowRuntime, context: NodeContext, reporter: Reporter) -> None:
        super().__init__(_machine_of(node, runtime), runtime, context, reporter)
        self._node = node
        self._complete: Object = EMPTY  # the latest status whose resources needed no change
        self._allocatable: declared.Amounts = EMPTY
        self._authored = AuthoredConditions()
        self._learn(node)

    @property
    def is_ready(self) -> bool:
        return self._authored.by_type.get("Ready", EMPTY).get("status") in (None, "True")

    def changed(self, obj: Object) -> None:
        super().changed(obj)
        if obj["kind"] == "Node" and self.tracked_node is not None:
            self._learn(self.tracked_node.copy)
            self.reporter.status_changed(self.tracked_node)

    def template(self) -> None:
        return None

    def new_worker(self, pod: Pod) -> PodWorker:
        return RestingWorker(self, pod) if has_foreign_status(pod) else super().new_worker(pod)

    def local_status(self) -> LocalStatus:
        status = self._node.get("status", EMPTY)
        measured = USUAL_CONDITIONS if self.eviction is None else self.eviction.conditions(USUAL_CONDITIONS)
        owned = {
            "capacity": declared.capacity_of(status),
            "allocatable": self._allocatable,
            "addresses": status.get("addresses") or self.machine.status()["addresses"],
            "nodeInfo": self.machine.info,
            "conditions": self._authored.over(measured),
        }
        return LocalStatus(owned)

    def node_for_admission(self) -> Object:
        return {**self._node, "status": {"allocatable": self._allocatable}}

    def _learn(self, node: Object) -> None:
        if node["metadata"]["uid"] != self._node["metadata"]["uid"]:
            self._complete = EMPTY
        self._node = node
        self.machine = _machine_of(node, self.runtime)
        status = node.get("status", EMPTY)
        self._allocatable = declared.allocatable_of(status, self._complete)
        if self._allocatable == status.get("allocatable"):
            self._complete = status
        self._authored.learn(node)


def _machine_of(node: Object, runtime: HollowRuntime) -> Machine:
    status = node.get("status", EMPTY)
    addresses = runtime.addresses
    addresses.host = declared.address_of(status) or addresses.host
    capacity = {**HOLLOW_CAPACITY, **declared.capacity_of(status)}
    return Machine(node["metadata"]["name"], addresses.host, capacity, declared.info_of(status), EMPTY, ())
