"""The table of kinds: one row for each kind that Kubernetes 1.34 serves by default."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from hushkube.api.objects import Object

if TYPE_CHECKING:
    from hushkube.api.generated import types as t

T_co = TypeVar("T_co", bound=Object, covariant=True)

ALL_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "update", "watch")


@dataclass(frozen=True)
class Kind(Generic[T_co]):
    """One served version of a resource. Two kinds are equal when they have the same URL."""

    group: str
    version: str
    plural: str
    name: str = field(compare=False)
    namespaced: bool = field(default=True, compare=False)
    singular: str = field(default="", compare=False)
    list_name: str = field(default="", compare=False)
    short_names: tuple[str, ...] = field(default=(), compare=False)
    categories: tuple[str, ...] = field(default=(), compare=False)
    subresources: tuple[str, ...] = field(default=(), compare=False)
    verbs: tuple[str, ...] = field(default=ALL_VERBS, compare=False)
    stored_as: Kind[Any] | None = field(default=None, compare=False)
    """The kind whose objects this one shows in another form."""
    acted_on: bool = field(default=True, compare=False)
    """False when objects are stored and served, but nothing in hushkube does what they ask."""

    @cached_property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @cached_property
    def resource(self) -> str:
        """The name that is the same in every version, such as `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @cached_property
    def stored_resource(self) -> str:
        """The resource under which its objects are stored."""
        return (self.stored_as or self).resource

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        scope = f"namespaces/{namespace}" if namespace and self.namespaced else ""
        return "/".join(part for part in (root, scope, self.plural, name, subresource) if part)


class Subresource(NamedTuple):
    """What a subresource takes as its body, and which verbs it has."""

    verbs: tuple[str, ...] = ("get", "patch", "update")
    kind: str = ""
    """Empty if it is the parent's. `{}` stands for the parent's name."""
    group: str = ""


SUBRESOURCES = {
    **dict.fromkeys(("status", "approval", "ephemeralcontainers", "resize"), Subresource()),
    "finalize": Subresource(("update",)),
    "scale": Subresource(kind="Scale", group="autoscaling"),
    "binding": Subresource(("create",), "Binding"),
    "eviction": Subresource(("create",), "Eviction", "policy"),
    "token": Subresource(("create",), "TokenRequest", "authentication.k8s.io"),
    "log": Subresource(("get",)),
    "attach": Subresource(("create", "get"), "PodAttachOptions"),
    "exec": Subresource(("create", "get"), "PodExecOptions"),
    "portforward": Subresource(("create", "get"), "PodPortForwardOptions"),
    "proxy": Subresource(("create", "delete", "get", "patch", "update"), "{}ProxyOptions"),
}


def precedence(version: str) -> tuple[int, int, int, str]:
    """Stable versions, then betas, then alphas, each newest first; then any others by name."""
    parts = re.fullmatch(r"v(\d+)(?:(beta|alpha)(\d+))?", version)
    if parts is None:
        return 3, 0, 0, version
    return {None: 0, "beta": 1, "alpha": 2}[parts[2]], -int(parts[1]), -int(parts[3] or 0), ""


BUILT_IN: list[Kind[Any]] = []
"""Every row below, in the order of discovery."""


def _row(
    api_version: str,
    name: str,
    plural: str,
    *,
    namespaced: bool = True,
    short: str = "",
    categories: str = "",
    sub: str = "",
    verbs: str = "",
    stored_as: Kind[Any] | None = None,
    acted_on: bool = True,
) -> Kind[Any]:
    group, _, version = api_version.rpartition("/")
    kind: Kind[Any] = Kind(
        group,
        version,
        plural,
        name,
        namespaced=namespaced,
        singular=name.lower(),
        list_name=f"{name}List",
        short_names=tuple(short.split()),
        categories=tuple(categories.split()),
        subresources=tuple(sub.split()),
        verbs=tuple(verbs.split()) or ALL_VERBS,
        stored_as=stored_as,
        acted_on=acted_on,
    )
    BUILT_IN.append(kind)
    return kind


SCALE: Kind[Any] = Kind("autoscaling", "v1", "scale", "Scale")
"""The body of a subresource. It is not a row, since it has no URL of its own."""

NODE_METRICS: Kind[Object] = Kind(
    "metrics.k8s.io", "v1beta1", "nodes", "NodeMetrics", False, list_name="NodeMetricsList", verbs=("get", "list")
)
POD_METRICS: Kind[Object] = Kind(
    "metrics.k8s.io", "v1beta1", "pods", "PodMetrics", list_name="PodMetricsList", verbs=("get", "list")
)
"""These two are not rows either: they are computed, and a server may do without them."""

POD_RULES: Kind[Object] = Kind("hollow.hushkube.io", "v1", "podrules", "PodRule", False, "podrule", "PodRuleList")
STATUS_RULES: Kind[Object] = Kind(
    "hollow.hushkube.io", "v1", "statusrules", "StatusRule", False, "statusrule", "StatusRuleList"
)
OWN = (POD_RULES, STATUS_RULES)
"""The stored kinds that hushkube adds to upstream's. They behave like custom resources, but need no definition."""

BINDINGS: Kind[t.Binding] = _row("v1", "Binding", "bindings", verbs="create")
COMPONENT_STATUSES: Kind[Object] = _row(
    "v1", "ComponentStatus", "componentstatuses", namespaced=False, short="cs", verbs="get list", acted_on=False
)
CONFIG_MAPS: Kind[t.ConfigMap] = _row("v1", "ConfigMap", "configmaps", short="cm")
ENDPOINTS: Kind[t.Endpoints] = _row("v1", "Endpoints", "endpoints", short="ep")
EVENTS: Kind[t.Event] = _row("v1", "Event", "events", short="ev")
LIMIT_RANGES: Kind[t.LimitRange] = _row("v1", "LimitRange", "limitranges", short="limits")
NAMESPACES: Kind[t.Namespace] = _row(
    "v1",
    "Namespace",
    "namespaces",
    namespaced=False,
    short="ns",
    sub="finalize status",
    verbs="create delete get list patch update watch",
)
NODES: Kind[t.Node] = _row("v1", "Node", "nodes", namespaced=False, short="no", sub="proxy status")
PERSISTENT_VOLUME_CLAIMS: Kind[t.PersistentVolumeClaim] = _row(
    "v1", "PersistentVolumeClaim", "persistentvolumeclaims", short="pvc", sub="status"
)
PERSISTENT_VOLUMES: Kind[t.PersistentVolume] = _row(
    "v1", "PersistentVolume", "persistentvolumes", namespaced=False, short="pv", sub="status"
)
PODS: Kind[t.Pod] = _row(
    "v1",
    "Pod",
    "pods",
    short="po",
    categories="all",
    sub="attach binding ephemeralcontainers eviction exec log portforward proxy resize status",
)
POD_TEMPLATES: Kind[Object] = _row("v1", "PodTemplate", "podtemplates", acted_on=False)
REPLICATION_CONTROLLERS: Kind[t.ReplicationController] = _row(
    "v1", "ReplicationController", "replicationcontrollers", short="rc", categories="all", sub="scale status"
)
RESOURCE_QUOTAS: Kind[t.ResourceQuota] = _row("v1", "ResourceQuota", "resourcequotas", short="quota", sub="status")
SECRETS: Kind[t.Secret] = _row("v1", "Secret", "secrets")
SERVICE_ACCOUNTS: Kind[t.ServiceAccount] = _row("v1", "ServiceAccount", "serviceaccounts", short="sa", sub="token")
SERVICES: Kind[t.Service] = _row("v1", "Service", "services", short="svc", categories="all", sub="proxy status")
API_SERVICES: Kind[Object] = _row(
    "apiregistration.k8s.io/v1",
    "APIService",
    "apiservices",
    namespaced=False,
    categories="api-extensions",
    sub="status",
)
CONTROLLER_REVISIONS: Kind[t.ControllerRevision] = _row("apps/v1", "ControllerRevision", "controllerrevisions")
DAEMON_SETS: Kind[t.DaemonSet] = _row("apps/v1", "DaemonSet", "daemonsets", short="ds", categories="all", sub="status")
DEPLOYMENTS: Kind[t.Deployment] = _row(
    "apps/v1", "Deployment", "deployments", short="deploy", categories="all", sub="scale status"
)
REPLICA_SETS: Kind[t.ReplicaSet] = _row(
    "apps/v1", "ReplicaSet", "replicasets", short="rs", categories="all", sub="scale status"
)
STATEFUL_SETS: Kind[t.StatefulSet] = _row(
    "apps/v1", "StatefulSet", "statefulsets", short="sts", categories="all", sub="scale status"
)
EVENTS_V1: Kind[Object] = _row("events.k8s.io/v1", "Event", "events", short="ev", stored_as=EVENTS)
SELF_SUBJECT_REVIEWS: Kind[t.SelfSubjectReview] = _row(
    "authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False, verbs="create"
)
TOKEN_REVIEWS: Kind[t.TokenReview] = _row(
    "authentication.k8s.io/v1", "TokenReview", "tokenreviews", namespaced=False, verbs="create"
)
LOCAL_SUBJECT_ACCESS_REVIEWS: Kind[t.LocalSubjectAccessReview] = _row(
    "authorization.k8s.io/v1", "LocalSubjectAccessReview", "localsubjectaccessreviews", verbs="create"
)
SELF_SUBJECT_ACCESS_REVIEWS: Kind[t.SelfSubjectAccessReview] = _row(
    "authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", namespaced=False, verbs="create"
)
SELF_SUBJECT_RULES_REVIEWS: Kind[t.SelfSubjectRulesReview] = _row(
    "authorization.k8s.io/v1", "SelfSubjectRulesReview", "selfsubjectrulesreviews", namespaced=False, verbs="create"
)
SUBJECT_ACCESS_REVIEWS: Kind[t.SubjectAccessReview] = _row(
    "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False, verbs="create"
)
HORIZONTAL_POD_AUTOSCALERS: Kind[Object] = _row(
    "autoscaling/v2",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
    short="hpa",
    categories="all",
    sub="status",
)
HORIZONTAL_POD_AUTOSCALERS_V1: Kind[Object] = _row(
    "autoscaling/v1",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
    short="hpa",
    categories="all",
    sub="status",
    stored_as=HORIZONTAL_POD_AUTOSCALERS,
)
CRON_JOBS: Kind[t.CronJob] = _row("batch/v1", "CronJob", "cronjobs", short="cj", categories="all", sub="status")
JOBS: Kind[t.Job] = _row("batch/v1", "Job", "jobs", categories="all", sub="status")
CERTIFICATE_SIGNING_REQUESTS: Kind[Object] = _row(
    "certificates.k8s.io/v1",
    "CertificateSigningRequest",
    "certificatesigningrequests",
    namespaced=False,
    short="csr",
    sub="approval status",
)
INGRESS_CLASSES: Kind[Object] = _row("networking.k8s.io/v1", "IngressClass", "ingressclasses", namespaced=False)
INGRESSES: Kind[Object] = _row("networking.k8s.io/v1", "Ingress", "ingresses", short="ing", sub="status")
IP_ADDRESSES: Kind[Object] = _row("networking.k8s.io/v1", "IPAddress", "ipaddresses", namespaced=False, short="ip")
NETWORK_POLICIES: Kind[Object] = _row("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", short="netpol")
SERVICE_CIDRS: Kind[Object] = _row(
    "networking.k8s.io/v1", "ServiceCIDR", "servicecidrs", namespaced=False, sub="status"
)
POD_DISRUPTION_BUDGETS: Kind[t.PodDisruptionBudget] = _row(
    "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", short="pdb", sub="status"
)
CLUSTER_ROLE_BINDINGS: Kind[t.ClusterRoleBinding] = _row(
    "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False
)
CLUSTER_ROLES: Kind[t.ClusterRole] = _row(
    "rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", namespaced=False
)
ROLE_BINDINGS: Kind[t.RoleBinding] = _row("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
ROLES: Kind[t.Role] = _row("rbac.authorization.k8s.io/v1", "Role", "roles")
CSI_DRIVERS: Kind[Object] = _row("storage.k8s.io/v1", "CSIDriver", "csidrivers", namespaced=False, acted_on=False)
CSI_NODES: Kind[Object] = _row("storage.k8s.io/v1", "CSINode", "csinodes", namespaced=False)
CSI_STORAGE_CAPACITIES: Kind[Object] = _row(
    "storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities", acted_on=False
)
STORAGE_CLASSES: Kind[t.StorageClass] = _row(
    "storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False, short="sc"
)
VOLUME_ATTACHMENTS: Kind[Object] = _row(
    "storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", namespaced=False, sub="status", acted_on=False
)
VOLUME_ATTRIBUTES_CLASSES: Kind[Object] = _row(
    "storage.k8s.io/v1",
    "VolumeAttributesClass",
    "volumeattributesclasses",
    namespaced=False,
    short="vac",
    acted_on=False,
)
MUTATING_WEBHOOK_CONFIGURATIONS: Kind[t.MutatingWebhookConfiguration] = _row(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
    namespaced=False,
    categories="api-extensions",
)
VALIDATING_ADMISSION_POLICIES: Kind[Object] = _row(
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
    namespaced=False,
    categories="api-extensions",
    sub="status",
)
VALIDATING_ADMISSION_POLICY_BINDINGS: Kind[Object] = _row(
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
    namespaced=False,
    categories="api-extensions",
)
VALIDATING_WEBHOOK_CONFIGURATIONS: Kind[t.ValidatingWebhookConfiguration] = _row(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    namespaced=False,
    categories="api-extensions",
)
CUSTOM_RESOURCE_DEFINITIONS: Kind[t.CustomResourceDefinition] = _row(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
    short="crd crds",
    categories="api-extensions",
    sub="status",
)
PRIORITY_CLASSES: Kind[t.PriorityClass] = _row(
    "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False, short="pc"
)
LEASES: Kind[t.Lease] = _row("coordination.k8s.io/v1", "Lease", "leases")
RUNTIME_CLASSES: Kind[Object] = _row("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)
ENDPOINT_SLICES: Kind[t.EndpointSlice] = _row("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
DEVICE_CLASSES: Kind[Object] = _row("resource.k8s.io/v1", "DeviceClass", "deviceclasses", namespaced=False)
RESOURCE_CLAIMS: Kind[Object] = _row("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", sub="status")
RESOURCE_CLAIM_TEMPLATES: Kind[Object] = _row("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates")
RESOURCE_SLICES: Kind[Object] = _row("resource.k8s.io/v1", "ResourceSlice", "resourceslices", namespaced=False)
FLOW_SCHEMAS: Kind[Object] = _row(
    "flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "flowschemas", namespaced=False, sub="status"
)
PRIORITY_LEVEL_CONFIGURATIONS: Kind[Object] = _row(
    "flowcontrol.apiserver.k8s.io/v1",
    "PriorityLevelConfiguration",
    "prioritylevelconfigurations",
    namespaced=False,
    sub="status",
)

BUILT_IN_VERSIONS = frozenset((kind.group, kind.version) for kind in BUILT_IN)
