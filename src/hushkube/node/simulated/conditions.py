"""The conditions that users set on a hollow node, and that its agent leaves as they are."""

from __future__ import annotations

from collections.abc import Sequence

from hushkube.api.conditions import conditions_of
from hushkube.api.objects import Object
from hushkube.node.status.machine import USUAL_CONDITIONS

FROM_USAGE = ", by the usage of its simulated pods"
"""Ends the message of a condition that the agent has raised, and so may lower again."""

_VERDICTS = ("NodeStatusUnknown", "NodeStatusNeverUpdated")


class AuthoredConditions:
    """Remembers them, so that they outlast a time in which the node controller calls them Unknown."""

    __slots__ = ("_uid", "by_type")

    def __init__(self) -> None:
        self.by_type: dict[str, Object] = {}
        self._uid = ""

    def learn(self, node: Object) -> None:
        earlier = self.by_type if node["metadata"]["uid"] == self._uid else {}
        self._uid = node["metadata"]["uid"]
        self.by_type = {}
        for condition in conditions_of(node):
            kind = condition["type"]
            if _is_authored(condition, node):
                self.by_type[kind] = condition
            elif kind in earlier:
                self.by_type[kind] = earlier[kind]

    def over(self, measured: Sequence[Object]) -> list[Object]:
        """The conditions to report. A shortage that the agent has measured shows whatever the users have said."""
        conditions: list[Object] = []
        for usual, found in zip(USUAL_CONDITIONS, measured, strict=True):
            wanted = self.by_type.get(usual["type"], usual)
            if found != usual and wanted.get("status") != "True":
                wanted = {**found, "message": found["message"] + FROM_USAGE}
            conditions.append({name: value for name, value in wanted.items() if not name.endswith("Time")})
        return conditions


def _is_authored(condition: Object, node: Object) -> bool:
    """Whether a user has set a condition, and neither the agent nor the node controller."""
    if condition.get("message", "").endswith(FROM_USAGE):
        return False
    if condition.get("status") == "Unknown" and condition.get("reason") in _VERDICTS:
        # The controller's words count as a user's only if they are older than the Node, and so were copied into it.
        came_with_node: bool = (condition.get("lastTransitionTime") or "") < node["metadata"]["creationTimestamp"]
        return came_with_node
    return True
