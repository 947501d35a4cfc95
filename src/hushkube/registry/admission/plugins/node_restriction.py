"""NodeRestriction: the content of what a node writes. `auth.nodes` has already limited which objects it reaches."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hushkube.api import kinds as k
from hushkube.api.generated.types import (
    CertificateSigningRequest,
    Node,
    PersistentVolumeClaim,
    Pod,
    ResourceSlice,
    Service,
    TokenRequest,
)
from hushkube.api.objects import MIRROR, Object, annotations_of, dig, labels_of, with_fields, with_metadata
from hushkube.api.semantics.bootstrap_tokens import NODE_SIGNER, SERVING_SIGNER
from hushkube.api.semantics.references import claims_of, sources_of
from hushkube.auth.nodes import claimed_volumes
from hushkube.registry.admission.plugins.certificates import subject_of
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store

_NOT_THROUGH_STATUS = (("metadata", "labels"), ("metadata", "ownerReferences"), ("status", "resourceClaimStatuses"))
_OWN_LABELS = {
    *(f"kubernetes.io/{name}" for name in ("hostname", "os", "arch")),
    *(f"beta.kubernetes.io/{name}" for name in ("os", "arch", "instance-type")),
    *(
        f"{domain}.kubernetes.io/{name}"
        for domain in ("topology", "failure-domain.beta")
        for name in ("zone", "region")
    ),
}


def steps(context: PluginContext) -> Steps:
    restrict = partial(_restrict, context)
    kinds = _RESTRICTIONS.keys()
    return [
        # What is not stored is checked as the node sent it, before a webhook sees it.
        Step(Phase.MUTATE, restrict, kinds, ["DELETE"]),
        Step(Phase.MUTATE, restrict, kinds, ["CREATE"], ["binding", "eviction", "token"]),
        Step(Phase.VALIDATE, restrict, kinds, ["CREATE", "UPDATE", "CONNECT"], subresources=None),
    ]


def _restrict(context: PluginContext, attributes: Attributes, obj: Object | None) -> None:
    node = attributes.call.user.node
    if node:
        faults_of = _RESTRICTIONS[attributes.call.kind]
        for fault in faults_of(context, node, attributes, obj or attributes.old or {}):
            raise attributes.forbidden(obj, f'node "{node}" {fault}')


def _node_faults(context: PluginContext, node: str, attributes: Attributes, obj: Node) -> Iterator[str]:
    old = attributes.old or {"metadata": {}}
    name = obj["metadata"].get("name")
    if name != node:
        yield f'is not allowed to modify node "{name}"'
    if attributes.old and dig(obj, "spec", "taints") != dig(old, "spec", "taints"):
        yield "is not allowed to modify taints"
    if obj["metadata"].get("ownerReferences") != old["metadata"].get("ownerReferences"):
        yield "is not allowed to modify ownerReferences"
    changed = {label for label, _ in labels_of(obj).items() ^ labels_of(old).items()}
    reserved = sorted(filter(_is_reserved, changed))
    if reserved:
        yield f"is not allowed to set the labels {', '.join(reserved)}"


def _is_reserved(label: str) -> bool:
    domain = "." + label.rpartition("/")[0]
    open_to_nodes = label in _OWN_LABELS or domain.endswith((".kubelet.kubernetes.io", ".node.kubernetes.io"))
    return domain.endswith((".kubernetes.io", ".k8s.io")) and not open_to_nodes


def _pod_faults(context: PluginContext, node: str, attributes: Attributes, obj: Pod) -> Iterator[str]:
    store = context.store
    """For a subresource such as `eviction`, `obj` is its body and not a pod."""
    creating = attributes.operation == "CREATE" and not attributes.call.subresource
    pod = obj if creating else attributes.old or store[k.PODS].get(*attributes.call.key)
    if pod is not None and dig(pod, "spec", "nodeName") != node:
        yield "can only touch pods with spec.nodeName set to itself"
    if attributes.operation == "UPDATE" and pod is not None:
        for path in _NOT_THROUGH_STATUS:
            if dig(obj, *path) != dig(pod, *path):
                yield f"cannot update {path[1]} through pod status"
    if creating:
        yield from _mirror_faults(store, node, obj)


def _mirror_faults(store: Store, node: str, pod: Pod) -> Iterator[str]:
    if MIRROR not in annotations_of(pod):
        yield "can only create mirror pods"
    if sources_of(pod) or claims_of(pod) or pod["spec"].get("serviceAccountName") or pod["spec"].get("resourceClaims"):
        yield "cannot create pods that refer to service accounts, secrets, configmaps or claims"
    uid = dig(store[k.NODES].get("", node) or {}, "metadata", "uid")
    itself = {"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid, "controller": True}
    if pod["metadata"].get("ownerReferences") not in ([itself], [{**itself, "blockOwnerDeletion": False}]):
        yield "can only create pods whose one owner and controller is itself"


def _token_faults(context: PluginContext, node: str, attributes: Attributes, request: TokenRequest) -> Iterator[str]:
    store = context.store
    reference = dig(request, "spec", "boundObjectRef") or {}
    pod = None
    if reference.get("kind") == "Pod":
        pod = store[k.PODS].get(attributes.call.namespace, reference.get("name", ""))
    if pod is None or pod["spec"].get("nodeName") != node or pod["metadata"]["uid"] != reference.get("uid"):
        yield "can only request a token that is bound, by name and uid, to one of its pods"
        return
    foreign = set(request["spec"]["audiences"]) - {*context.settings.audiences, *_audiences(store, pod)}
    if foreign:
        yield f'cannot request a token for the audience "{min(foreign)}", which its pod does not ask for'


def _audiences(store: Store, pod: Pod) -> Iterator[str | None]:
    """Those of the pod's projected tokens, and those that the CSI drivers of its volumes ask for."""
    volumes = pod["spec"].get("volumes", ())
    for volume in volumes:
        yield from (dig(part, "serviceAccountToken", "audience") for part in dig(volume, "projected", "sources") or ())
    for source in (*volumes, *(volume["spec"] for volume in claimed_volumes(store, pod))):
        driver = store[k.CSI_DRIVERS].get("", dig(source, "csi", "driver") or "") or {}
        yield from (token.get("audience") for token in dig(driver, "spec", "tokenRequests") or ())


def _certificate_faults(
    context: PluginContext, node: str, attributes: Attributes, request: CertificateSigningRequest
) -> Iterator[str]:
    is_for_node = attributes.operation == "CREATE" and request["spec"]["signerName"] in (NODE_SIGNER, SERVING_SIGNER)
    if is_for_node and subject_of(request).name != attributes.call.user.name:
        yield "can only ask for a certificate for itself"


def _name_faults(context: PluginContext, node: str, attributes: Attributes, obj: Object) -> Iterator[str]:
    if obj["metadata"].get("name") != node:
        yield f"can only write the {attributes.call.kind.name} with its own name"


def _resource_slice_faults(
    context: PluginContext, node: str, attributes: Attributes, obj: ResourceSlice
) -> Iterator[str]:
    if any(dig(version, "spec", "nodeName") != node for version in (obj, attributes.old or obj)):
        yield "can only write a ResourceSlice with spec.nodeName set to itself"


def _service_faults(context: PluginContext, node: str, attributes: Attributes, service: Service) -> Iterator[str]:
    """With the mode Proxy, no node's network takes over traffic to the address, whatever it is."""
    if attributes.call.subresource != "status":
        return
    if _changes_more(attributes, service, "loadBalancer"):
        yield "can only set status.loadBalancer"
    if not _is_published_by_node(service):
        yield "can only publish one IP address, with the ipMode Proxy"
    if not _is_published_by_node(attributes.old or {}):
        yield "cannot replace the address that a load balancer has published"


def _is_published_by_node(service: Object) -> bool:
    ingress = dig(service, "status", "loadBalancer", "ingress")
    if not ingress:
        return True
    return len(ingress) == 1 and ingress[0].get("ipMode") == "Proxy" and ingress[0].keys() <= {"ip", "ipMode", "ports"}


def _claim_faults(
    context: PluginContext, node: str, attributes: Attributes, claim: PersistentVolumeClaim
) -> Iterator[str]:
    if _changes_more(attributes, claim, "capacity", "conditions", "allocatedResources", "allocatedResourceStatuses"):
        yield "can only update the size and the conditions in a claim's status"


def _changes_more(attributes: Attributes, obj: Object, *status_fields: str) -> bool:
    def rest(version: Object) -> Object:
        status = with_fields(version.get("status", {}), **dict.fromkeys(status_fields))
        return with_metadata(with_fields(version, status=status), managedFields=None, resourceVersion=None)

    return attributes.old is None or rest(obj) != rest(attributes.old)


_RESTRICTIONS: dict[k.Kind[Any], Callable[[PluginContext, str, Attributes, Any], Iterator[str]]] = {
    k.NODES: _node_faults,
    k.PODS: _pod_faults,
    k.SERVICE_ACCOUNTS: _token_faults,
    k.SERVICES: _service_faults,
    k.PERSISTENT_VOLUME_CLAIMS: _claim_faults,
    k.CERTIFICATE_SIGNING_REQUESTS: _certificate_faults,
    k.LEASES: _name_faults,
    k.CSI_NODES: _name_faults,
    k.RESOURCE_SLICES: _resource_slice_faults,
}
