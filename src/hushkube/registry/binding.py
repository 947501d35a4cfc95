"""The `binding` subresource: putting a pod on a node."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from hushkube.api.generated.types import Binding, Pod
from hushkube.api.kinds import BINDINGS, PODS
from hushkube.api.objects import (
    Object,
    annotations_of,
    is_deleting,
    share,
    with_fields,
    with_metadata,
)
from hushkube.api.status import (
    Conflict,
    Invalid,
    NotFound,
    required,
    unsupported,
)
from hushkube.base.env import Env
from hushkube.registry.admission.chain import Admission
from hushkube.registry.call import Call
from hushkube.registry.metadata import check_uid
from hushkube.registry.pod_subresources import CREATED, admitted_body, with_true_condition
from hushkube.registry.writes import Writes


class Bindings:
    """Sets a pod's node and its PodScheduled condition in one write, which gives no field manager any field."""

    def __init__(self, admission: Admission, writes: Writes, env: Env) -> None:
        self._admission = admission
        self._writes = writes
        self._env = env
        self._last_status: Object = {}  # pods that are bound in the same second mostly have equal ones

    async def bind(self, call: Call, body: object) -> Object:
        binding = cast(Binding, await admitted_body(self._admission, call, "v1", "Binding", body))
        name = binding["metadata"].get("name", "")
        target = binding.get("target", {})
        if target.get("kind", "Node") != "Node":
            raise Invalid.of(BINDINGS, name, [unsupported("target.kind", target["kind"], ["Node", "<empty>"])])
        if not target.get("name"):
            raise Invalid.of(BINDINGS, name, [required("target.name")])
        call = call.on(PODS, name, "binding")

        async def step(pod: Pod | None) -> None:
            if pod is None:
                raise NotFound.of(PODS, name)
            _check_bindable(call, pod, binding)
            bound = with_fields(pod, spec=with_fields(pod["spec"], nodeName=target["name"]))
            if annotations_of(binding):
                bound = with_metadata(bound, annotations={**annotations_of(pod), **annotations_of(binding)})
            bound = with_true_condition(bound, {"type": "PodScheduled"}, self._env.clock.now())
            self._last_status = share(bound["status"], self._last_status)
            await self._writes.commit(call, pod, with_fields(bound, status=self._last_status))

        await self._writes.guaranteed_update(call, step)
        return CREATED


def _check_bindable(call: Call, pod: Pod, binding: Binding) -> None:
    check_uid(call, binding["metadata"].get("uid"), pod)
    if binding["metadata"].get("resourceVersion") not in (None, pod["metadata"]["resourceVersion"]):
        raise Conflict.stale(PODS, call.name)
    node = pod["spec"].get("nodeName")
    if is_deleting(pod):
        why = "is being deleted, cannot be assigned to a host"
    elif node:
        why = f'is already assigned to node "{node}"'
    elif pod["spec"].get("schedulingGates"):
        why = "has non-empty .spec.schedulingGates"
    else:
        return
    raise Conflict.of(replace(PODS, plural="pods/binding"), call.name, f"pod {call.name} {why}")
