"""Which advice each kind gets."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any

from hushkube.api import kinds as k
from hushkube.api.builtin.advice.pods import on_pod
from hushkube.api.builtin.advice.values import Advice, on_bytes, on_node_label, on_node_term, on_resources
from hushkube.api.objects import Object, annotations_of, dig
from hushkube.api.semantics.pod_templates import TEMPLATE_PATHS, template_of
from hushkube.api.wellknown import STORAGE_CLASS_ANNOTATION

MAX_LABEL = 63
_NAMES_PODS = (k.PODS, k.DEPLOYMENTS, k.REPLICA_SETS, k.REPLICATION_CONTROLLERS, k.JOBS, k.CRON_JOBS)
_OLD_ANNOTATIONS: dict[k.Kind[Any], tuple[str, str]] = {
    k.SERVICES: ("service.kubernetes.io/topology-aware-hints", "use service.kubernetes.io/topology-mode"),
    k.PERSISTENT_VOLUMES: (STORAGE_CLASS_ANNOTATION, "use spec.storageClassName"),
    k.PERSISTENT_VOLUME_CLAIMS: (STORAGE_CLASS_ANNOTATION, "use spec.storageClassName"),
    k.INGRESSES: ("kubernetes.io/ingress.class", "use spec.ingressClassName"),
    k.SERVICE_ACCOUNTS: ("kubernetes.io/enforce-mountable-secrets", "keep Secrets apart by namespaces"),
}


def advice_on(kind: k.Kind[Any], new: Object, old: Object | None) -> Advice:
    """An update is told only about what it has brought."""
    if old is None:
        yield from _advice(kind, new)
        name = new["metadata"].get("name", "")
        if kind in _NAMES_PODS and ("." in name or len(name) > MAX_LABEL):
            yield "metadata.name: it becomes part of a host name, so a DNS label is safer: no dot, at most 63 letters"
    elif kind != k.PODS:
        found = [*_advice(kind, new)]
        known = {*_advice(kind, old)} if found else ()
        yield from (text for text in found if text not in known)


def _advice(kind: k.Kind[Any], obj: Object) -> Advice:
    if kind in TEMPLATE_PATHS:
        yield from on_pod("".join(f"{part}." for part in TEMPLATE_PATHS[kind]), template_of(kind, obj))
    if kind in _OLD_ANNOTATIONS:
        key, cure = _OLD_ANNOTATIONS[kind]
        if key in annotations_of(obj) and not dig(obj, "spec", "ingressClassName"):
            yield f"metadata.annotations[{key}]: this annotation is deprecated; {cure}"
    if kind in _BY_KIND:
        yield from _BY_KIND[kind](obj)


def _on_service(service: Object) -> Advice:
    spec = service["spec"]
    if spec.get("clusterIP") == "None":
        for field in ("loadBalancerIP", "externalIPs", "sessionAffinity"):
            if spec.get(field, "None") != "None":
                yield f"spec.{field}: it is ignored for a headless Service"
    if spec["type"] == "ExternalName" and "externalIPs" in spec:
        yield "spec.externalIPs: it is ignored for the type ExternalName"
    if spec["type"] != "ExternalName" and "externalName" in spec:
        yield "spec.externalName: it is ignored unless the type is ExternalName"


def _on_volume(volume: Object) -> Advice:
    spec = volume["spec"]
    if spec.get("persistentVolumeReclaimPolicy") == "Recycle":
        yield "spec.persistentVolumeReclaimPolicy: Recycle is deprecated; let a StorageClass provision volumes"
    yield from on_bytes("spec.capacity", spec.get("capacity", {}))
    for index, term in enumerate(dig(spec, "nodeAffinity", "required", "nodeSelectorTerms") or ()):
        yield from on_node_term(f"spec.nodeAffinity.required.nodeSelectorTerms[{index}]", term)


def _on_stateful_set(stateful_set: Object) -> Advice:
    for index, claim in enumerate(stateful_set["spec"].get("volumeClaimTemplates", ())):
        yield from on_resources(f"spec.volumeClaimTemplates[{index}].spec", claim.get("spec", {}))


def _on_storage_class(storage_class: Object) -> Advice:
    for index, term in enumerate(storage_class.get("allowedTopologies", ())):
        yield from on_node_term(f"allowedTopologies[{index}]", term, "matchLabelExpressions")


def _on_runtime_class(runtime_class: Object) -> Advice:
    for label in dig(runtime_class, "scheduling", "nodeSelector") or ():
        yield from on_node_label("scheduling.nodeSelector", label)


def _on_node(node: Object) -> Advice:
    for field in ("externalID", "configSource"):
        if field in node.get("spec", ()):
            yield f"spec.{field}: this field is deprecated, and nothing reads it"


def _on_secret(secret: Object) -> Advice:
    if secret.get("type") != "kubernetes.io/tls":
        return
    from hushkube.base.certificates import pair_fault

    fault = pair_fault(*(base64.b64decode(secret["data"][name] or "") for name in ("tls.crt", "tls.key")))
    if fault:
        yield f"tls: {fault}"


_BY_KIND: dict[k.Kind[Any], Callable[[Object], Advice]] = {
    k.SERVICES: _on_service,
    k.PERSISTENT_VOLUMES: _on_volume,
    k.PERSISTENT_VOLUME_CLAIMS: lambda claim: on_resources("spec", claim["spec"]),
    k.STATEFUL_SETS: _on_stateful_set,
    k.STORAGE_CLASSES: _on_storage_class,
    k.RUNTIME_CLASSES: _on_runtime_class,
    k.NODES: _on_node,
    k.SECRETS: _on_secret,
}
