"""ClusterRoles whose rules are gathered from the roles that they select."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec

from hushkube.api.kinds import CLUSTER_ROLES
from hushkube.api.objects import EMPTY, Key, Object, dig, key_of, labels_of
from hushkube.api.values.selector_index import SelectorIndex
from hushkube.api.values.selectors import Selector, from_label_selector
from hushkube.controllers.framework.actions import Action, Update
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.framework.indexes import by_label, select

if TYPE_CHECKING:
    from hushkube.api.generated.types import ClusterRole


def selectors_of(role: Object) -> list[Selector]:
    return [*map(from_label_selector, dig(role, "aggregationRule", "clusterRoleSelectors") or ())]


def plan(role: ClusterRole, sources: Iterable[ClusterRole]) -> Iterator[Action]:
    """`sources` are the roles that it selects, selector by selector and then by name."""
    distinct: dict[bytes, Object] = {}
    for source in sources:
        if key_of(source) != key_of(role):
            for rule in source.get("rules") or ():
                distinct.setdefault(msgspec.json.encode(rule, order="sorted"), rule)
    rules = [*distinct.values()]
    if "aggregationRule" in role and rules != (role.get("rules") or []):
        yield Update(CLUSTER_ROLES, {**role, "rules": rules or None})


class RoleAggregation(Controller["ClusterRole"]):
    """Keeps the rules of each ClusterRole with an `aggregationRule` equal to those of the roles it selects."""

    component = "clusterrole-aggregation-controller"
    kind = CLUSTER_ROLES

    async def start(self) -> None:
        self._selectors: SelectorIndex[tuple[Key, int]] = SelectorIndex()  # by role and place in its list
        await super().start()
        self.subscribe(self.objects, self._any_changed)

    def concerns(self, old: ClusterRole | None, new: ClusterRole) -> bool:
        return "aggregationRule" in new

    async def sync(self, obj: ClusterRole) -> None:
        selected = (select(self.objects, self.objects.index(by_label), "", each) for each in selectors_of(obj))
        sources = [role for roles in selected for role in sorted(roles, key=key_of)]
        await self.perform(key_of(obj), plan(obj, sources))
        await self.pace(max(len(sources), len(obj.get("rules") or ())))

    def _any_changed(self, old: ClusterRole | None, new: ClusterRole | None) -> None:
        key = key_of(new or old or EMPTY)
        for place in range(len(selectors_of(old or EMPTY))):
            self._selectors.discard((key, place))
        for place, selector in enumerate(selectors_of(new or EMPTY)):
            self._selectors.add((key, place), "", selector)
        for role in filter(None, (old, new)):
            for aggregate, _ in self._selectors.matching("", labels_of(role)):
                self.enqueue(aggregate)
