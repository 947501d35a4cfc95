"""The standing FlowSchemas and priority levels, and each FlowSchema's `Dangling` condition."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from hushkube.api.conditions import condition, conditions_of, with_condition
from hushkube.api.kinds import FLOW_SCHEMAS, PRIORITY_LEVEL_CONFIGURATIONS
from hushkube.api.objects import Object, annotations_of, key_of, with_fields, with_metadata
from hushkube.api.semantics.flow_schemas import AUTOUPDATE, standing
from hushkube.auth.identity import ADMIN
from hushkube.registry.call import Call
from hushkube.registry.upkeep.storing import store_new

if TYPE_CHECKING:
    from hushkube.registry.registry import Registry

_MANAGER = "api-priority-and-fairness-config-consumer-v1"


class FlowControlObjects:
    """Makes a standing object again if it is deleted, and undoes a change of one that still asks for that."""

    def __init__(self, registry: Registry, wake: Callable[[], None]) -> None:
        self._registry = registry
        for kind in (FLOW_SCHEMAS, PRIORITY_LEVEL_CONFIGURATIONS):
            registry.store[kind].mirror(lambda old, new: wake())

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
        for schema in [*store[FLOW_SCHEMAS].within()]:
            await self._set_dangling(schema)

    async def _set_dangling(self, schema: Object) -> None:
        level = schema["spec"]["priorityLevelConfiguration"]["name"]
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
