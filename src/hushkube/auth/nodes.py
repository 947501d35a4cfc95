"""What a node may ask for: itself, its pods, and what they use. Admission checks the content of its writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from hushkube.api.kinds import (
    CONFIG_MAPS,
    NODES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    PODS,
    RESOURCE_SLICES,
    SECRETS,
    SERVICES,
    VOLUME_ATTACHMENTS,
)
from hushkube.api.objects import NODE_LEASES, Object, dig
from hushkube.api.semantics.fit import matches_node_selector
from hushkube.api.semantics.references import claims_of, sources_of
from hushkube.api.wellknown import POD_OUTLINES, POD_SUBNET_LABEL
from hushkube.auth.identity import Access
from hushkube.store.cache import Store
from hushkube.store.collection import Scope

_Test = Callable[[Store, str, Access], bool]


def _pods(store: Store, node: str, namespace: str) -> Iterator[Object]:
    return (pod for pod in store[PODS].within(Scope(node=node)) if pod["metadata"]["namespace"] == namespace)


def _any(store: Store, node: str, access: Access) -> bool:
    return True


def _itself(store: Store, node: str, access: Access) -> bool:
    return access.name == node


def _itself_or_routes(store: Store, node: str, access: Access) -> bool:
    """A node that routes pods' traffic must know of the others that do."""
    return access.name == node or access.labels == POD_SUBNET_LABEL


def _itself_or_new(store: Store, node: str, access: Access) -> bool:
    return access.verb == "create" or access.name == node


def _the_api_service(store: Store, node: str, access: Access) -> bool:
    return (access.namespace, access.name) == ("default", "kubernetes")


def _a_node_served_balancer(store: Store, node: str, access: Access) -> bool:
    """One that nodes serve, or one that is gone."""
    service = store[SERVICES].get(access.namespace, access.name)
    return service is None or (service["spec"]["type"] == "LoadBalancer" and "loadBalancerClass" not in service["spec"])


def _its_lease(store: Store, node: str, access: Access) -> bool:
    return access.namespace == NODE_LEASES and _itself_or_new(store, node, access)


def _its_pod(store: Store, node: str, access: Access) -> bool:
    if access.on_node:
        return access.on_node == node
    pod = store[PODS].get(access.namespace, access.name)
    if pod is None:  # a node is told 404 for a pod that is gone, and not 403, so that it stops asking
        return bool(access.name) and access.verb not in ("list", "watch")
    return pod["spec"].get("nodeName") == node


def _its_pods_or_outlines(store: Store, node: str, access: Access) -> bool:
    """To enforce NetworkPolicies it needs the labels, address and ports of all pods. It is sent no more than those."""
    return access.labels == POD_OUTLINES or _its_pod(store, node, access)


def _its_source(store: Store, node: str, access: Access) -> bool:
    wanted = (SECRETS if access.resource == SECRETS.plural else CONFIG_MAPS, access.name)
    return any(wanted in sources_of(pod) for pod in _pods(store, node, access.namespace))


def _its_secret(store: Store, node: str, access: Access) -> bool:
    """Also one that a kubelet hands to the CSI driver of a volume that its pod claims."""
    wanted = {"namespace": access.namespace, "name": access.name}
    return _its_source(store, node, access) or any(
        dig(volume, "spec", "csi", field) == wanted
        for pod in store[PODS].within(Scope(node=node))
        for volume in claimed_volumes(store, pod)
        for field in ("nodeStageSecretRef", "nodePublishSecretRef", "nodeExpandSecretRef")
    )


def claimed_volumes(store: Store, pod: Object) -> Iterator[Object]:
    """Those that are bound to the pod's claims from both sides."""
    for name in claims_of(pod):
        namespace = pod["metadata"]["namespace"]
        claim = store[PERSISTENT_VOLUME_CLAIMS].get(namespace, name) or {}
        volume = store[PERSISTENT_VOLUMES].get("", dig(claim, "spec", "volumeName") or "") or {}
        if {"namespace": namespace, "name": name}.items() <= (dig(volume, "spec", "claimRef") or {}).items():
            yield volume


def _its_attachment(store: Store, node: str, access: Access) -> bool:
    return bool(dig(store[VOLUME_ATTACHMENTS].get("", access.name) or {}, "spec", "nodeName") == node)


def _its_resource_slice(store: Store, node: str, access: Access) -> bool:
    if access.verb in ("create", "list", "watch", "deletecollection"):
        return access.on_node == node or access.verb == "create"
    return bool(dig(store[RESOURCE_SLICES].get("", access.name) or {}, "spec", "nodeName") == node)


def _its_resource_claim(store: Store, node: str, access: Access) -> bool:
    return any(
        claim.get("resourceClaimName") == access.name
        for pod in _pods(store, node, access.namespace)
        for claim in (*pod["spec"].get("resourceClaims", ()), *pod["status"].get("resourceClaimStatuses", ()))
    )


def _its_claim(store: Store, node: str, access: Access) -> bool:
    return any(access.name in claims_of(pod) for pod in _pods(store, node, access.namespace))


def _its_volume(store: Store, node: str, access: Access) -> bool:
    volume = store[PERSISTENT_VOLUMES].get("", access.name)
    if volume is None:
        return bool(access.name) and access.verb == "get"
    pinned = dig(volume, "spec", "nodeAffinity", "required")
    itself = store[NODES].get("", node)
    if pinned and itself and matches_node_selector(pinned, itself):
        return True  # it keeps the volume's folder, also while no pod uses it
    claim = dig(volume, "spec", "claimRef") or {}
    held = Access.to("get", PERSISTENT_VOLUME_CLAIMS, claim.get("namespace", ""), claim.get("name", ""))
    return _its_claim(store, node, held)


def _its_account(store: Store, node: str, access: Access) -> bool:
    return any(pod["spec"].get("serviceAccountName") == access.name for pod in _pods(store, node, access.namespace))


_READ = "get list watch"
_RULES: tuple[tuple[str, str, str, _Test], ...] = (
    ("", "nodes", "create", _any),
    ("", "nodes", "get update patch", _itself),
    ("", "nodes", "list watch", _itself_or_routes),
    ("", "nodes/status", "update patch", _itself),
    ("", "pods", "create", _any),
    ("", "pods", "get delete", _its_pod),
    ("", "pods", "list watch", _its_pods_or_outlines),
    ("", "pods/status", "update patch", _its_pod),
    ("", "pods/eviction", "create", _its_pod),
    ("", "events", "create update patch", _any),
    ("", "namespaces", "list watch", _any),
    ("", "services", _READ, _any),
    ("", "services/status", "patch", _a_node_served_balancer),
    ("", "endpoints", "get", _any),
    ("", "endpoints", "list watch", _the_api_service),
    ("", "configmaps", _READ, _its_source),
    ("", "secrets", _READ, _its_secret),
    ("", "persistentvolumeclaims", _READ, _its_claim),
    ("", "persistentvolumeclaims/status", "get update patch", _its_claim),
    ("", "serviceaccounts", "get", _its_account),
    ("", "persistentvolumes", _READ, _its_volume),
    ("", "serviceaccounts/token", "create", _its_account),
    ("discovery.k8s.io", "endpointslices", _READ, _any),
    ("networking.k8s.io", "networkpolicies", "list watch", _any),
    ("events.k8s.io", "events", "create update patch", _any),
    ("coordination.k8s.io", "leases", "get create update patch delete", _its_lease),
    ("authentication.k8s.io", "tokenreviews", "create", _any),
    ("authorization.k8s.io", "subjectaccessreviews", "create", _any),
    ("node.k8s.io", "runtimeclasses", _READ, _any),
    ("storage.k8s.io", "csidrivers", _READ, _any),
    ("storage.k8s.io", "csinodes", "get create update patch delete", _itself_or_new),
    ("storage.k8s.io", "volumeattachments", "get", _its_attachment),
    ("resource.k8s.io", "resourceclaims", "get", _its_resource_claim),
    ("resource.k8s.io", "resourceslices", f"{_READ} create update patch delete deletecollection", _its_resource_slice),
    ("authorization.k8s.io", "localsubjectaccessreviews", "create", _any),
    ("certificates.k8s.io", "certificatesigningrequests", f"{_READ} create", _any),
)
_TESTS = {(group, resource, verb): test for group, resource, verbs, test in _RULES for verb in verbs.split()}


def node_allows(store: Store, node: str, access: Access) -> bool:
    test = _TESTS.get((access.group, access.full_resource, access.verb))
    return test is not None and test(store, node, access)
