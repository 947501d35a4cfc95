"""New Nodes, and the content of what a node writes. `auth.nodes` has already limited which objects it reaches."""

from collections.abc import Callable, Iterator

from hushkube.api.kinds import PODS
from hushkube.api.objects import Object, annotations_of, dig, labels_of, with_fields
from hushkube.api.references import claims_of, sources_of
from hushkube.registry.admission.pods import MIRROR
from hushkube.registry.call import Attempt
from hushkube.store.cache import Store

_NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
_OWN_LABELS = {
    *(f"kubernetes.io/{name}" for name in ("hostname", "os", "arch")),
    *(f"beta.kubernetes.io/{name}" for name in ("os", "arch", "instance-type")),
    *(
        f"{domain}.kubernetes.io/{name}"
        for domain in ("topology", "failure-domain.beta")
        for name in ("zone", "region")
    ),
}


def taint_until_ready(attempt: Attempt, node: Object) -> Object:
    taints = dig(node, "spec", "taints") or []
    if any(_NOT_READY.items() <= taint.items() for taint in taints):
        return node
    return with_fields(node, spec=with_fields(node.get("spec", {}), taints=[*taints, _NOT_READY]))


def restrict(store: Store, attempt: Attempt, obj: Object | None) -> None:
    if (node := attempt.call.user.node) and (faults_of := _RESTRICTIONS.get(attempt.call.kind.resource)):
        for fault in faults_of(store, node, attempt, obj or attempt.old or {}):
            raise attempt.forbidden(obj, f'node "{node}" {fault}')


def _node_faults(store: Store, node: str, attempt: Attempt, obj: Object) -> Iterator[str]:
    old = attempt.old or {"metadata": {}}
    if attempt.call.name != node:
        yield f'is not allowed to modify node "{attempt.call.name}"'
    if attempt.old and dig(obj, "spec", "taints") != dig(old, "spec", "taints"):
        yield "is not allowed to modify taints"
    if obj["metadata"].get("ownerReferences") != old["metadata"].get("ownerReferences"):
        yield "is not allowed to modify ownerReferences"
    changed = {label for label, _ in labels_of(obj).items() ^ labels_of(old).items()}
    if reserved := sorted(filter(_is_reserved, changed)):
        yield f"is not allowed to set the labels {', '.join(reserved)}"


def _is_reserved(label: str) -> bool:
    domain = "." + label.rpartition("/")[0]
    open_to_nodes = label in _OWN_LABELS or domain.endswith((".kubelet.kubernetes.io", ".node.kubernetes.io"))
    return domain.endswith((".kubernetes.io", ".k8s.io")) and not open_to_nodes


def _pod_faults(store: Store, node: str, attempt: Attempt, obj: Object) -> Iterator[str]:
    creating = attempt.operation == "CREATE" and not attempt.call.subresource
    pod = obj if creating else attempt.old or store[PODS].get(*attempt.call.key)
    if pod is not None and pod["spec"].get("nodeName") != node:
        yield "can only touch pods with spec.nodeName set to itself"
    if attempt.operation == "UPDATE" and pod is not None and labels_of(obj) != labels_of(pod):
        yield "cannot update labels through pod status"
    if creating:
        if MIRROR not in annotations_of(obj):
            yield "can only create mirror pods"
        if sources_of(obj) or claims_of(obj) or obj["spec"].get("serviceAccountName"):
            yield "cannot create pods that refer to service accounts, secrets, configmaps or claims"
        if any(
            (owner["kind"], owner["name"]) != ("Node", node) for owner in obj["metadata"].get("ownerReferences", ())
        ):
            yield "can only create pods that it owns itself"


def _token_faults(store: Store, node: str, attempt: Attempt, request: Object) -> Iterator[str]:
    reference = dig(request, "spec", "boundObjectRef") or {}
    pod = store[PODS].get(attempt.call.namespace, reference.get("name", "")) if reference.get("kind") == "Pod" else None
    if pod is None or pod["spec"].get("nodeName") != node or pod["metadata"]["uid"] != reference.get("uid"):
        yield "can only request a token that is bound, by name and uid, to one of its pods"


def _lease_faults(store: Store, node: str, attempt: Attempt, lease: Object) -> Iterator[str]:
    if attempt.call.name != node:
        yield "can only write the Lease with its own name"


_RESTRICTIONS: dict[str, Callable[[Store, str, Attempt, Object], Iterator[str]]] = {
    "nodes": _node_faults,
    "pods": _pod_faults,
    "serviceaccounts": _token_faults,
    "leases.coordination.k8s.io": _lease_faults,
}
