"""From what the policies say of a request to a refusal, warnings and audit annotations."""

from __future__ import annotations

import json
from collections.abc import Sequence

from hushkube.api.cel.policy import Failure, Outcome
from hushkube.api.objects import Object
from hushkube.api.status import ApiError
from hushkube.registry.admission.policies.evaluation import Evaluation
from hushkube.registry.admission.policies.matching import Binding, Candidate, Candidates
from hushkube.registry.admission.policies.params import Misconfigured, find_params
from hushkube.registry.admission.steps import PluginContext
from hushkube.registry.call import Attributes

FAILURE_ANNOTATION = "validation.policy.admission.k8s.io/validation_failure"

_CODES = {"Unauthorized": 401, "Forbidden": 403, "RequestEntityTooLarge": 413}
_NO_PARAMS = (None,)


class _Verdict:
    """Gathers what follows for one request. Every policy has its say, and the first refusal is the answer."""

    def __init__(self, attributes: Attributes, obj: Object | None) -> None:
        self._attributes = attributes
        self._obj = obj
        self._refusal: ApiError | None = None
        self._annotations: dict[str, dict[str, None]] = {}

    def add(self, policy: str, binding: Binding, outcome: Outcome) -> None:
        call = self._attributes.call
        actions = binding.spec["validationActions"]
        for failure in outcome.failures:
            if "Deny" in actions:
                self._deny(policy, binding, failure.message, failure.reason)
            if "Warn" in actions:
                call.warn(f"Validation failed for {_named(policy, binding)}: {failure.message}")
            if "Audit" in actions:
                call.annotate(FAILURE_ANNOTATION, _audited(policy, binding, failure))
        for error in outcome.annotation_errors:
            self._deny(policy, binding, error)
        for key, value in outcome.annotations:
            self._annotations.setdefault(f"{policy}/{key}", {})[value] = None

    def add_misconfiguration(self, candidate: Candidate, binding: Binding | None, why: str) -> None:
        """It refuses the request whatever the binding's actions are."""
        if candidate.policy.fails_closed:
            self._deny(candidate.name, binding, f"failed to configure {'binding' if binding else 'policy'}: {why}")

    def carry_out(self) -> None:
        for key, values in self._annotations.items():
            self._attributes.call.annotate(key, ", ".join(values))
        if self._refusal is not None:
            raise self._refusal

    def _deny(self, policy: str, binding: Binding | None, why: str, reason: str = "Invalid") -> None:
        if self._refusal is None:
            message = f"{_named(policy, binding)} denied request: {why}"
            status = self._attributes.forbidden(self._obj, message).status()
            details = {**status["details"], "causes": [{"message": message}]}
            changes = {"reason": reason, "code": _CODES.get(reason, 422), "details": details}
            self._refusal = ApiError.from_status({**status, **changes})


class Enforcement:
    """Holds each request to the policies that are bound to it."""

    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._candidates = Candidates(context)

    async def validate(self, attributes: Attributes, obj: Object | None) -> None:
        candidates = self._candidates.of(attributes)
        if not candidates:
            return
        store = self._context.store
        evaluation = Evaluation(self._context, attributes, obj)
        verdict = _Verdict(attributes, obj)
        for candidate in candidates:
            kind = candidate.matcher.match(store, attributes, obj)
            if kind is None:
                continue
            if candidate.policy.param_kind and candidate.param_kind is None:
                why = f"failed to find resource referenced by paramKind: '{candidate.policy.param_kind}'"
                verdict.add_misconfiguration(candidate, None, why)
                continue
            for binding in candidate.bindings:
                if binding.matcher.match(store, attributes, obj):
                    try:
                        for params in await self._params(candidate, binding, attributes):
                            verdict.add(candidate.name, binding, await evaluation.run(candidate.policy, kind, params))
                    except Misconfigured as error:
                        verdict.add_misconfiguration(candidate, binding, str(error))
                    except ApiError as error:
                        why = f"failed to convert object version: {error.message}"
                        verdict.add_misconfiguration(candidate, binding, why)
        verdict.carry_out()

    async def _params(self, candidate: Candidate, binding: Binding, attributes: Attributes) -> Sequence[Object | None]:
        kind = candidate.param_kind
        if kind is None or "paramRef" not in binding.spec:
            return _NO_PARAMS
        stored = find_params(self._context.store, kind, binding.spec["paramRef"], attributes.call.namespace)
        return await self._context.versions.show_all(kind, stored)


def _named(policy: str, binding: Binding | None) -> str:
    return f"ValidatingAdmissionPolicy '{policy}'" + (f" with binding '{binding.name}'" if binding else "")


def _audited(policy: str, binding: Binding, failure: Failure) -> str:
    entry = {
        "message": failure.message,
        "policy": policy,
        "binding": binding.name,
        "expressionIndex": failure.position,
        "validationActions": binding.spec["validationActions"],
    }
    return json.dumps([entry], separators=(",", ":"), ensure_ascii=False)
