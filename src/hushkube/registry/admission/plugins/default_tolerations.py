"""DefaultTolerationSeconds: a pod stays for a while on a node that is unreachable or not ready."""

from functools import partial

from hushkube.api import kinds as k
from hushkube.api.generated.types import Pod, PodSpec, Toleration
from hushkube.api.wellknown import NOT_READY_TAINT, UNREACHABLE_TAINT
from hushkube.base.memo import by_identity
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes


def steps(context: PluginContext) -> Steps:
    defaults: list[Toleration] = [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": context.settings.eviction_delay}
        for key in (NOT_READY_TAINT, UNREACHABLE_TAINT)
    ]
    return [Step(Phase.MUTATE, partial(_add_tolerations, defaults), [k.PODS], ["CREATE", "UPDATE"])]


def _add_tolerations(defaults: list[Toleration], attributes: Attributes, pod: Pod) -> Pod:
    spec = _tolerant(pod["spec"], defaults)
    return pod if spec is pod["spec"] else {**pod, "spec": spec}


@by_identity
def _tolerant(spec: PodSpec, defaults: list[Toleration]) -> PodSpec:
    present = spec.get("tolerations")
    if not present:
        return {**spec, "tolerations": defaults}
    tolerated = {other.get("key", "") for other in present if other.get("effect", "NoExecute") == "NoExecute"}
    if "" in tolerated:  # an empty key tolerates every taint
        return spec
    added = [toleration for toleration in defaults if toleration["key"] not in tolerated]
    return {**spec, "tolerations": present + added} if added else spec
