"""DefaultIngressClass: an Ingress that names no class gets the default one."""

from functools import partial

from hushkube.api import kinds as k
from hushkube.api.generated.types import Ingress
from hushkube.api.objects import annotations_of, with_spec
from hushkube.registry.admission.plugins.default_class import Defaults, annotated_with, follow_defaults, newest
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes


def steps(context: PluginContext) -> Steps:
    is_marked = annotated_with("ingressclass.kubernetes.io/is-default-class")
    defaults = follow_defaults(context.store, k.INGRESS_CLASSES, is_marked)
    return [Step(Phase.MUTATE, partial(_add_default_class, defaults), [k.INGRESSES])]


def _add_default_class(defaults: Defaults, attributes: Attributes, ingress: Ingress) -> Ingress:
    if "ingressClassName" in ingress.get("spec", {}) or "kubernetes.io/ingress.class" in annotations_of(ingress):
        return ingress
    return with_spec(ingress, ingressClassName=newest(defaults))
