"""The standing FlowSchemas and priority levels, and each FlowSchema's `Dangling` condition."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from hushkube.api.conditions import condition, conditions_of, with_condition
from hushkube.api.kinds import FLOW_SCHEMAS, PRIORITY_LEVEL_CONFIGURATIONS
from hushkube.api.objects import EMPTY, Object, annotations_of, key_of, with_fields, with_metadata
from hushkube.api.semantics.flow_schemas import AUTOUPDATE, standing
from hushkube.auth.identity import ADMIN
from hushkube.client.informer import Index
from hushkube.registry.call import Call
from hushkube.registry.upkeep.storing import store_new

if TYPE_CHECKING:
    from hushkube.registry.registry import Registry

_MANAGER = "api-priority-and-fairness-config-consumer-v1"


def _level_of(schema: Object) -> tuple[str]:
    return (schema["spec"]["priorityLevelConfiguration"]["name"],)


class FlowControlObjects:
    """Makes a standing object again if it is deleted, and undoes a change of one that still asks for that."""

    def __init__(self, registry: Registry, wake: Callable[[], None]) -> None:
        self._registry = registry
        self._wake = wake
        self._by_level: Index[str, Object] = Index(_level_of, {})
        self._unchecked: dict[str, None] = {}  # the FlowSchemas whose condition may be wrong
        registry.store[FLOW_SCHEMAS].mirror(self._schema_changed)
        registry.store[PRIORITY_LEVEL_CONFIGURATIONS].mirror(self._level_changed)

    def _schema_changed(self, old: Object | None, new: Object | None) -> None:
        self._by_level.update(old, new)
        if new is not None:
            self._unchecked[key_of(new)[1]] = None
        self._wake()

    def _level_changed(self, old: Object | None, new: Object | None) -> None:
        for schema in self._by_level[key_of(new or old or EMPTY)[1]]:
            self._unchecked[key_of(schema)[1]] = None
        self._wake()

    async def sync(self) -> None:
        store = self._registry.store
        for kind in (PRIORITY_LEVEL_CONFIGURATIONS, FLOW_SCHEMAS):
            for name, wanted in standing(kind).items():
                stored = store[kind].get("", name)
                if stored is None:
                    await store_new(self._registry, kind, wanted)
                elif stored["spec"] != wanted["spec"] and annotations_of(stored).get(AUTOUPDATE) == "true":
                    restored = with_metadata(stored, generation=stored["metadata"]["generation"] + 1)
                    await store.commit(kind, ("", name), stored, with_fields(restored, spec=wanted["spec"]))
        for name in [*self._unchecked]:
            del self._unchecked[name]
            schema = store[FLOW_SCHEMAS].get("", name)
            try:
                if schema is not None:
                    await self._set_dangling(schema)
            except BaseException:
                self._unchecked[name] = None
                raise

    async def _set_dangling(self, schema: Object) -> None:
        (level,) = _level_of(schema)
        is_dangling = self._registry.store[PRIORITY_LEVEL_CONFIGURATIONS].get("", level) is None
        message = f'This FlowSchema references the PriorityLevelConfiguration object named "{level}" '
        message += "but there is no such object" if is_dangling else "and it exists"
        reason = "NotFound" if is_dangling else "Found"
        wanted = condition("Dangling", is_dangling, reason, message, self._registry.env.clock.now())
        if with_condition(conditions_of(schema), wanted) == conditions_of(schema):
            return
        name = key_of(schema)[1]
        call = Call(ADMIN, FLOW_SCHEMAS, "", name, "status", _MANAGER, in_process=True, reviewed=True)
        config = {"apiVersion": FLOW_SCHEMAS.api_version, "kind": FLOW_SCHEMAS.name, "metadata": {"name": name}}
        await self._registry.writes.apply(call, {**config, "status": {"conditions": [wanted]}}, force=True)
