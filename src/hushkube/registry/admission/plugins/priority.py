"""Priority: a pod gets the priority of its PriorityClass, or of the default one."""

from functools import partial

from hushkube.api import kinds as k
from hushkube.api.generated.types import Pod, PriorityClass
from hushkube.api.objects import Object, dig, with_fields, with_spec
from hushkube.base.memo import by_identity
from hushkube.registry.admission.plugins.default_class import Defaults, follow_defaults
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store

_DERIVED = ("priority", "preemptionPolicy")
_NO_CLASS: PriorityClass = {}


def steps(context: PluginContext) -> Steps:
    defaults = follow_defaults(context.store, k.PRIORITY_CLASSES, lambda each: each.get("globalDefault"))
    return [
        Step(Phase.MUTATE, partial(_add_priority, context.store, defaults), [k.PODS]),
        Step(Phase.MUTATE, _keep_priority, [k.PODS], ["UPDATE"]),
        Step(Phase.VALIDATE, partial(_check_one_default, defaults), [k.PRIORITY_CLASSES], ["CREATE", "UPDATE"]),
    ]


def _default_class(defaults: Defaults) -> PriorityClass:
    """Empty if there is none."""
    return next(iter(defaults()), _NO_CLASS)


def _add_priority(store: Store, defaults: Defaults, attributes: Attributes, pod: Pod) -> Object:
    name = pod["spec"].get("priorityClassName")
    priority_class = store[k.PRIORITY_CLASSES].get("", name) if name else _default_class(defaults)
    if priority_class is None:
        raise attributes.forbidden(pod, f"no PriorityClass with name {name} was found")
    spec = _with_priority(pod["spec"], priority_class)
    for field in _DERIVED:
        value = spec[field]
        given = pod["spec"].get(field, value)
        if given != value:
            why = f"spec.{field} ({given}) must be left out: the PriorityClass decides it, and gives {value}"
            raise attributes.forbidden(pod, why)
    return {**pod, "spec": spec}


@by_identity
def _with_priority(spec: Object, priority_class: PriorityClass) -> Object:
    return with_fields(
        spec,
        priorityClassName=dig(priority_class, "metadata", "name"),
        priority=priority_class.get("value", 0),
        preemptionPolicy=priority_class.get("preemptionPolicy", "PreemptLowerPriority"),
    )


def _keep_priority(attributes: Attributes, pod: Pod) -> Pod:
    old: Object = (attributes.old or pod)["spec"]
    left_out = {field: old[field] for field in _DERIVED if field in old and field not in pod["spec"]}
    return with_spec(pod, **left_out) if left_out else pod


def _check_one_default(defaults: Defaults, attributes: Attributes, new: PriorityClass) -> None:
    other = dig(_default_class(defaults), "metadata", "name")
    if new.get("globalDefault") and other not in (None, attributes.call.name):
        why = f"PriorityClass {other} is already marked as default. Only one default can exist"
        raise attributes.forbidden(new, why)
