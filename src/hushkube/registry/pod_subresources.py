"""What the `binding` and `eviction` subresources share."""

from __future__ import annotations

from hushkube.api.builtin.strategy import conform_body
from hushkube.api.conditions import conditions_of, with_condition
from hushkube.api.generated.types import Pod
from hushkube.api.objects import (
    Object,
    timestamp,
    with_fields,
)
from hushkube.registry.admission.chain import Admission
from hushkube.registry.call import Attributes, Call
from hushkube.registry.metadata import fit_to_url

CREATED: Object = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "code": 201}


async def admitted_body(admission: Admission, call: Call, api_version: str, kind: str, body: object) -> Object:
    """The body of the request, as admission leaves it."""
    obj = fit_to_url(call, conform_body(api_version, kind, body))
    with Attributes(call, "CREATE", None) as attributes:
        return await admission.review(attributes, obj) or obj


def with_true_condition(pod: Pod, fields: Object, now: float) -> Pod:
    new = {**fields, "status": "True", "lastProbeTime": None, "lastTransitionTime": timestamp(now)}
    return with_fields(pod, status=with_fields(pod["status"], conditions=with_condition(conditions_of(pod), new)))
