"""DefaultIngressClass: an Ingress that names no class gets the default one."""

from functools import partial

from hushkube.api import kinds as k
from hushkube.api.generated.types import Ingress
from hushkube.api.objects import annotations_of, with_spec
from hushkube.registry.admission.plugins.default_class import newest_default
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store


def steps(context: PluginContext) -> Steps:
    return [Step(Phase.MUTATE, partial(_add_default_class, context.store), [k.INGRESSES])]


def _add_default_class(store: Store, attributes: Attributes, ingress: Ingress) -> Ingress:
    if "ingressClassName" in ingress.get("spec", {}) or "kubernetes.io/ingress.class" in annotations_of(ingress):
        return ingress
    name = newest_default(store[k.INGRESS_CLASSES].within(), "ingressclass.kubernetes.io/is-default-class")
    return with_spec(ingress, ingressClassName=name)
