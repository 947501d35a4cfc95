"""The agent of a declared Node."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.conditions import conditions_of
from hushkube.api.objects import EMPTY, Object
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.context import NodeContext
from hushkube.node.declared import status as declared
from hushkube.node.declared.resting import RestingWorker, has_foreign_status
from hushkube.node.pods.worker import PodWorker
from hushkube.node.runtimes.hollow.runtime import HollowRuntime
from hushkube.node.settings import HOLLOW_CAPACITY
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
        self._authored: dict[str, Object] = {}  # the users' conditions, which outlast a time as Unknown
        self._learn(node)

    @property
    def is_ready(self) -> bool:
        return "Ready" not in self._authored or self._authored["Ready"].get("status") == "True"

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
        owned = {
            "capacity": declared.capacity_of(status),
            "allocatable": self._allocatable,
            "addresses": status.get("addresses") or self.machine.status()["addresses"],
            "nodeInfo": self.machine.info,
            "conditions": self._conditions(),
        }
        return LocalStatus(owned)

    def node_for_admission(self) -> Object:
        return {**self._node, "status": {"allocatable": self._allocatable}}

    def _learn(self, node: Object) -> None:
        if node["metadata"]["uid"] != self._node["metadata"]["uid"]:
            self._complete = EMPTY
            self._authored = {}
        self._node = node
        self.machine = _machine_of(node, self.runtime)
        status = node.get("status", EMPTY)
        self._allocatable = declared.allocatable_of(status, self._complete)
        if self._allocatable == status.get("allocatable"):
            self._complete = status
        earlier = self._authored
        self._authored = {}
        for condition in conditions_of(node):
            kind = condition["type"]
            if declared.is_authored(condition, node):
                self._authored[kind] = condition
            elif kind in earlier:
                self._authored[kind] = earlier[kind]

    def _conditions(self) -> list[Object]:
        measured = USUAL_CONDITIONS if self.eviction is None else self.eviction.conditions(USUAL_CONDITIONS)
        conditions: list[Object] = []
        for usual, found in zip(USUAL_CONDITIONS, measured, strict=True):
            wanted = self._authored.get(usual["type"], usual)
            if found != usual and wanted.get("status") != "True":
                wanted = {**found, "message": found["message"] + declared.FROM_USAGE}
            conditions.append({name: value for name, value in wanted.items() if not name.endswith("Time")})
        return conditions


def _machine_of(node: Object, runtime: HollowRuntime) -> Machine:
    status = node.get("status", EMPTY)
    addresses = runtime.addresses
    addresses.host = declared.address_of(status) or addresses.host
    capacity = {**HOLLOW_CAPACITY, **declared.capacity_of(status)}
    return Machine(node["metadata"]["name"], addresses.host, capacity, declared.info_of(status), EMPTY, ())
