"""Running the steps of admission that apply to a request."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from hushkube.api.kinds import SERVICES
from hushkube.api.objects import Object
from hushkube.auth.identity import Access
from hushkube.registry.admission import always_on
from hushkube.registry.admission.plugin_table import enabled_plugins
from hushkube.registry.admission.services import ServiceAllocator
from hushkube.registry.admission.steps import DynamicStep, Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes, Call, Operation


class _Chain(NamedTuple):
    """The steps for one operation on one resource or subresource."""

    mutate: Steps
    validate: Steps
    validate_and_reserve: Steps


class Admission:
    """The enabled plugins, after the rules that are always on."""

    def __init__(self, context: PluginContext) -> None:
        settings = context.settings
        self._authorizer = context.authorizer
        self._steps = [*always_on.steps(context)]
        for steps in enabled_plugins(settings.enable_admission_plugins, settings.disable_admission_plugins).values():
            self._steps += steps(context)
        self._calling_out = [step for step in self._steps if isinstance(step, DynamicStep) and step.calls_out]
        self._chain_for = lru_cache(maxsize=1024)(self._find_chain)
        self._allocators: dict[str, Callable[[Attributes, Any], Object]] = {
            SERVICES.resource: ServiceAllocator(context.store, settings, context.env).allocate
        }

    def may_wait(self, call: Call) -> bool:
        """Whether admitting this call may have to wait for something outside, such as a webhook."""
        for step in self._calling_out:  # noqa: SIM110
            if step.applies(call):
                return True
        return False

    def authorize_creation(self, call: Call) -> None:
        """An update or apply that turns out to create its object needs that right as well."""
        self._authorizer.require(call.user, Access.to("create", call.kind, *call.key))

    async def mutate(self, attributes: Attributes, obj: Object) -> Object:
        """For an object that is to be stored, before its kind's strategy prepares it."""
        steps = self._chain_of_stored(attributes).mutate
        changed = await _run(steps, attributes, obj)
        return (await _reinvoke(steps, attributes, changed) if attributes.reinvocations else changed) or obj

    def allocate(self, attributes: Attributes, obj: Object) -> Object:
        """Give an object its part of a shared range, such as a cluster IP."""
        allocator = self._allocators.get(attributes.call.kind.resource)
        return obj if allocator is None or attributes.call.subresource else allocator(attributes, obj)

    async def validate(self, attributes: Attributes, obj: Object) -> None:
        """For an object that is to be stored, just before the commit."""
        await _run(self._chain_of_stored(attributes).validate_and_reserve, attributes, obj)

    async def review(self, attributes: Attributes, body: Object | None) -> Object | None:
        """Admit a deletion, a connection, or a body that is not the stored object, such as a Scale or a Binding."""
        call = attributes.call
        chain = self._chain_for(call.kind.resource, call.subresource, attributes.operation, True)
        body = await _run(chain.mutate, attributes, body)
        if attributes.reinvocations:
            body = await _reinvoke(chain.mutate, attributes, body)
        await _run(chain.validate, attributes, body)
        return body

    def _chain_of_stored(self, attributes: Attributes) -> _Chain:
        call = attributes.call
        with_dynamic = call.subresource != "scale"  # they have reviewed the Scale
        return self._chain_for(call.kind.resource, call.subresource, attributes.operation, with_dynamic)

    def _find_chain(self, resource: str, subresource: str, operation: Operation, with_dynamic: bool) -> _Chain:
        def matches(step: Step | DynamicStep) -> bool:
            return step.matches(resource, subresource, operation) if isinstance(step, Step) else with_dynamic

        def steps_in(phase: Phase) -> Steps:
            return [step for step in self._steps if step.phase is phase and matches(step)]

        validate = steps_in(Phase.VALIDATE)
        return _Chain(steps_in(Phase.MUTATE), validate, [*validate, *steps_in(Phase.RESERVE)])


async def _reinvoke(steps: Steps, attributes: Attributes, obj: Object | None) -> Object | None:
    obj = await _run([step for step in steps if isinstance(step, Step)], attributes, obj)
    for reinvoke in attributes.reinvocations:
        obj = await reinvoke(obj)
    return obj


async def _run(steps: Steps, attributes: Attributes, obj: Object | None) -> Object | None:
    for step in steps:
        if isinstance(step, Step):
            obj = step.run(attributes, obj) or obj
        elif step.applies(attributes.call):
            obj = await step.run(attributes, obj) or obj
    return obj
