"""RuntimeClass: a pod gets the overhead, node selector and tolerations of its RuntimeClass."""

from functools import partial

from hushkube.api import kinds as k
from hushkube.api.generated.types import Pod
from hushkube.api.objects import dig, with_spec
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store


def steps(context: PluginContext) -> Steps:
    return [Step(Phase.MUTATE, partial(_add_runtime_class, context.store), [k.PODS])]


def _add_runtime_class(store: Store, attributes: Attributes, pod: Pod) -> Pod:
    spec = pod["spec"]
    name = spec.get("runtimeClassName")
    if not name and "overhead" not in spec:
        return pod
    runtime_class = store[k.RUNTIME_CLASSES].get("", name) if name else {}
    if runtime_class is None:
        raise attributes.forbidden(pod, f'pod rejected: RuntimeClass "{name}" not found')
    overhead = dig(runtime_class, "overhead", "podFixed")
    if spec.get("overhead", overhead) != overhead:
        why = "pod rejected: spec.overhead must be left out, or be that of the pod's RuntimeClass"
        raise attributes.forbidden(pod, why)
    if not name:
        return pod
    selector = dig(runtime_class, "scheduling", "nodeSelector") or {}
    own_selector = spec.get("nodeSelector", {})
    for label, value in selector.items():
        if own_selector.get(label, value) != value:
            why = f"conflict: the pod and its RuntimeClass select different values of {label}"
            raise attributes.forbidden(pod, why)
    tolerations = spec.get("tolerations", [])
    added = [each for each in dig(runtime_class, "scheduling", "tolerations") or () if each not in tolerations]
    return with_spec(
        pod,
        overhead=overhead,
        nodeSelector={**own_selector, **selector} or None,
        tolerations=tolerations + added or None,
    )
