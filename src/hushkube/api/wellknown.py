"""Names that several parts must agree on."""

# Namespaces
SYSTEM_NAMESPACE = "kube-system"
PUBLIC_NAMESPACE = "kube-public"

# Labels
HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"
SERVICE_NAME_LABEL = "kubernetes.io/service-name"
SKIP_MIRROR_LABEL = "endpointslice.kubernetes.io/skip-mirror"
POD_SUBNET_LABEL = "hushkube.io/pod-subnet"  # its value is the first address of the Node's subnet
REAL_PODS_LABEL = "hollow.hushkube.io/real-pods"  # of a Node that runs the chosen pods, and simulates the others
POD_OUTLINES = "!hushkube.io/whole-pods"  # a label selector, which asks for only what NetworkPolicies need of each pod

# Annotations
LAST_APPLIED_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"
CONFIG_SOURCE_ANNOTATION = "kubernetes.io/config.source"
DEFAULT_CLASS_ANNOTATION = "storageclass.kubernetes.io/is-default-class"
STORAGE_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
DECLARED_NODE_ANNOTATION = "hollow.hushkube.io/node"  # with "true", the server runs the Node as a hollow node
DEVICES_ANNOTATION = "hollow.hushkube.io/devices"  # of a declared Node, with one driver on each line
REAL_POD_ANNOTATION = "hollow.hushkube.io/real"  # with "true", the pod is chosen to run for real
KWOK_NODE_ANNOTATION = "kwok.x-k8s.io/node"

# Taints
NOT_READY_TAINT = "node.kubernetes.io/not-ready"
UNREACHABLE_TAINT = "node.kubernetes.io/unreachable"
UNSCHEDULABLE_TAINT = "node.kubernetes.io/unschedulable"

# Finalizers
FOREGROUND_FINALIZER = "foregroundDeletion"
ORPHAN_FINALIZER = "orphan"

# Objects
ROOT_CA_CONFIG_MAP = "kube-root-ca.crt"

# The URLs that hushkube adds to the Kubernetes API, apart from the link's
REQUESTS_PATH = "/hushkube/v1/requests"
OVERVIEW_PATH = "/hushkube/v1/overview"
BACKUP_PATH = "/hushkube/v1/backup"
IMPORT_PATH = "/hushkube/v1/import"
MAX_IMPORT_BYTES = 2 << 30
TESTING_PATH = "/hushkube/v1/testing/"

OWN_CLIENT = "hushkube-testing"
"""The user agent of a test's own set-up and checks, which are neither counted nor made to fail."""
