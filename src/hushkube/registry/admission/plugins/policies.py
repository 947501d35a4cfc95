"""ValidatingAdmissionPolicy. Its code, and CEL, are loaded only once a policy has a binding."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from hushkube.api.kinds import VALIDATING_ADMISSION_POLICY_BINDINGS
from hushkube.api.objects import Object
from hushkube.auth.identity import API_SERVER
from hushkube.registry.admission.steps import DynamicStep, Phase, PluginContext, Steps
from hushkube.registry.call import Attributes, Call

if TYPE_CHECKING:
    from hushkube.registry.admission.policies.enforcement import Enforcement


def steps(context: PluginContext) -> Steps:
    policies = _Policies(context)
    return [DynamicStep(Phase.VALIDATE, policies.validate, policies.may_apply, calls_out=False)]


class _Policies:
    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._bindings = context.store[VALIDATING_ADMISSION_POLICY_BINDINGS]

    def may_apply(self, call: Call) -> bool:
        """The server's own upkeep is exempt. Or a policy could keep it from starting, and so could not be removed."""
        if not self._bindings.objects or call.reviewed:
            return False
        return not (call.in_process and call.user.name == API_SERVER)

    async def validate(self, attributes: Attributes, obj: Object | None) -> None:
        await self._enforcement.validate(attributes, obj)

    @cached_property
    def _enforcement(self) -> Enforcement:
        from hushkube.registry.admission.policies.enforcement import Enforcement

        return Enforcement(self._context)
