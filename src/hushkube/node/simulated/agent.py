"""The agent of a fleet's node, and how rules reach the pods of any hollow node."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

from hushkube.api.objects import Object
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.context import NodeContext
from hushkube.node.runtimes.hollow.rulebook import RuleBook
from hushkube.node.simulated.conditions import AuthoredConditions
from hushkube.node.status.reporter import LocalStatus


class FleetAgent(NodeAgent):
    """A hollow node that is as its fleet's settings say, but keeps a pressure that a user has set."""

    @cached_property
    def _authored(self) -> AuthoredConditions:
        return AuthoredConditions()

    def changed(self, obj: Object) -> None:
        super().changed(obj)
        if obj["kind"] == "Node":
            self._authored.learn(obj)
            raised = {kind: each for kind, each in self._authored.by_type.items() if each.get("status") == "True"}
            self._authored.by_type = {kind: each for kind, each in raised.items() if kind != "Ready"}

    def local_status(self) -> LocalStatus | None:
        local = super().local_status()
        return local and LocalStatus({**local.status, "conditions": self._authored.over(local.status["conditions"])})


def follow_rules(rules: RuleBook, context: NodeContext, agents: Iterable[NodeAgent]) -> None:
    """Have the transport fill the book, and running pods obey it. `agents` is a live view."""

    def review(is_affected: Callable[[Object], bool]) -> None:
        for agent in agents:
            for worker in agent.pod_workers.workers.values():
                if is_affected(worker.pod):
                    worker.refresh()
                    worker.usage_changed()

    rules.on_change = review
    context.rules = rules
