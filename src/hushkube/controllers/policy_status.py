"""The status of each ValidatingAdmissionPolicy: where its expressions do not fit the kinds that it names."""

from __future__ import annotations

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, VALIDATING_ADMISSION_POLICIES
from hushkube.api.objects import EMPTY, Object, dig, key_of
from hushkube.controllers.framework.actions import set_status
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.framework.statuses import omit_empty


class PolicyStatus(Controller[Object]):
    """Checks the types in each generation of a policy once. As on upstream, a CRD that comes later changes nothing."""

    component = "validatingadmissionpolicy-status-controller"
    kind = VALIDATING_ADMISSION_POLICIES

    def concerns(self, old: Object | None, new: Object) -> bool:
        return bool(new["metadata"]["generation"] > (dig(new, "status", "observedGeneration") or 0))

    async def sync(self, obj: Object) -> None:
        from hushkube.api.builtin.policy_types import expression_warnings

        if self.concerns(None, obj):
            warnings = expression_warnings(obj["spec"], await self.client.list(CUSTOM_RESOURCE_DEFINITIONS))
            status = {
                **obj.get("status", EMPTY),
                "observedGeneration": obj["metadata"]["generation"],
                "typeChecking": omit_empty(expressionWarnings=warnings),
            }
            await self.perform(key_of(obj), set_status(self.kind, obj, status))
