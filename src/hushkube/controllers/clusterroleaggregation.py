"""ClusterRoles whose rules are gathered from the roles that they select."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from hushkube.api.kinds import CLUSTER_ROLES
from hushkube.api.objects import Object, dig, key_of, labels_of
from hushkube.api.values.selectors import from_label_selector
from hushkube.controllers.framework.actions import Action, Update
from hushkube.controllers.framework.controller import Controller

if TYPE_CHECKING:
    from hushkube.api.generated.types import ClusterRole


def plan(role: ClusterRole, roles: Iterable[ClusterRole]) -> Iterator[Action]:
    others = sorted((each for each in roles if key_of(each) != key_of(role)), key=key_of)
    rules: list[Object] = []
    for selector in map(from_label_selector, dig(role, "aggregationRule", "clusterRoleSelectors") or ()):
        for other in others:
            if selector.matches(labels_of(other)):
                rules += [rule for rule in other.get("rules") or () if rule not in rules]
    if "aggregationRule" in role and rules != (role.get("rules") or []):
        yield Update(CLUSTER_ROLES, {**role, "rules": rules or None})


def _aggregating(role: Object) -> tuple[bool, ...]:
    return (True,) if "aggregationRule" in role else ()


class RoleAggregation(Controller["ClusterRole"]):
    """Keeps the rules of each ClusterRole with an `aggregationRule` equal to those of the roles it selects."""

    component = "clusterrole-aggregation-controller"
    kind = CLUSTER_ROLES

    async def start(self) -> None:
        await super().start()
        self.subscribe(self.objects, self._any_changed)

    def concerns(self, old: ClusterRole | None, new: ClusterRole) -> bool:
        return "aggregationRule" in new

    def plan(self, obj: ClusterRole) -> Iterator[Action]:
        return plan(obj, self.objects)

    def _any_changed(self, old: ClusterRole | None, new: ClusterRole | None) -> None:
        for role in self.objects.index(_aggregating)[True]:
            self.enqueue(key_of(role))
