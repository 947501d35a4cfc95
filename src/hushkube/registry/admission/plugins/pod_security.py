"""PodSecurity. The standards are loaded only once a namespace has one of their labels."""

from functools import partial

from hushkube.api.kinds import NAMESPACES, PODS
from hushkube.api.objects import EMPTY, Object, labels_of
from hushkube.api.semantics.pod_templates import TEMPLATE_PATHS
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store
from hushkube.store.collection import Collection

_LABELS = frozenset(
    f"pod-security.kubernetes.io/{mode}{suffix}" for mode in ("enforce", "audit", "warn") for suffix in ("", "-version")
)


def steps(context: PluginContext) -> Steps:
    check_pod = partial(_check_pod, context.store[NAMESPACES])
    return [
        Step(Phase.VALIDATE, partial(_check_namespace, context.store), [NAMESPACES], ["CREATE", "UPDATE"]),
        Step(Phase.VALIDATE, check_pod, TEMPLATE_PATHS.keys(), ["CREATE", "UPDATE"]),
        Step(Phase.VALIDATE, check_pod, [PODS], ["UPDATE"], ["ephemeralcontainers"]),
    ]


def _check_namespace(store: Store, attributes: Attributes, namespace: Object) -> None:
    if not _LABELS.isdisjoint(labels_of(namespace)):
        from hushkube.registry.admission.pod_security.modes import check_namespace

        check_namespace(store, attributes, namespace)


def _check_pod(namespaces: Collection[Object], attributes: Attributes, obj: Object) -> None:
    namespace = namespaces.get("", attributes.call.namespace)
    labels = labels_of(namespace) if namespace else EMPTY
    if not _LABELS.isdisjoint(labels):
        from hushkube.registry.admission.pod_security.modes import check_pod_or_template

        check_pod_or_template(labels, attributes, obj)
