"""The strategy of the rules."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec

from hushkube.api.crd.definition import CustomStrategy
from hushkube.api.hollow.definitions import DEFINITIONS
from hushkube.api.hollow.validation import pod_rule_faults, status_rule_faults
from hushkube.api.kinds import POD_RULES, STATUS_RULES, Kind
from hushkube.api.objects import Object
from hushkube.api.schema.checks import under
from hushkube.api.status import BadRequest, FieldError, too_long
from hushkube.api.strategy import Conformed, Strategy

MAX_SPEC_BYTES = 128 << 10

_FAULTS = {POD_RULES: pod_rule_faults, STATUS_RULES: status_rule_faults}


@cache
def rule_strategy(kind: Kind[Any]) -> Strategy:
    return _RuleStrategy(kind, DEFINITIONS[kind]["spec"]["versions"][0])


class _RuleStrategy(CustomStrategy):
    def conform(self, body: object, old: Object | None) -> Conformed:
        """Whatever the client asks for, a misspelt field is refused: without it, a rule might match every pod."""
        conformed = super().conform(body, old)
        unknown = [path for path in conformed.unknown if path.startswith("spec.")]
        if unknown:
            raise BadRequest(f'{self.kind.name} has the unknown field "{unknown[0]}"')
        return conformed

    def validate(self, new: Object, old: Object | None, subresource: str) -> Sequence[FieldError]:
        if len(msgspec.json.encode(new.get("spec"))) > MAX_SPEC_BYTES:
            return [too_long("spec", MAX_SPEC_BYTES)]
        return super().validate(new, old, subresource) or [*under("spec", _FAULTS[self.kind](new["spec"]))]
