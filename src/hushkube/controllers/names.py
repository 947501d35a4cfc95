"""The controllers by name: choosing them and running them."""

import asyncio
from collections.abc import Callable, Collection
from pkgutil import resolve_name

from hushkube.base.clock import Clock
from hushkube.base.env import Env
from hushkube.base.errors import FatalError, no_such
from hushkube.client.protocol import Client
from hushkube.controllers.framework.settings import ControllerSettings

__all__ = ["NAMES", "ControllerSettings", "run_controllers", "select"]

_CONTROLLERS: dict[str, tuple[str, ...]] = {
    "clusterrole-aggregation": ("clusterroleaggregation:RoleAggregation",),
    "cronjob": ("cronjob:CronJobs",),
    "csrapproving": ("certificates:NodeApproval",),
    "csrcleaner": ("certificates:RequestExpiry",),
    "csrsigning": ("certificates:Signing",),
    "daemonset": ("daemonset.controller:DaemonSets",),
    "default-storage-class": ("storage.folders:DefaultStorageClass",),
    "deployment": ("deployment.controller:Deployments",),
    "disruption": ("disruption:DisruptionBudgets",),
    "endpoint": ("services.endpoints:ServiceEndpoints",),
    "endpointslice": ("services.slices:EndpointSlices",),
    "endpointslicemirroring": ("services.mirroring:EndpointMirroring",),
    "ephemeral-volume": ("storage.ephemeral:EphemeralClaims",),
    "event-expiry": ("housekeeping:EventExpiry",),
    "garbagecollector": ("garbagecollector:GarbageCollector",),
    "horizontalpodautoscaling": ("podautoscaler.controller:PodAutoscalers",),
    "job": ("job.controller:Jobs", "job.controller:AbandonedJobPods"),
    "namespace": ("namespaces:NamespaceDeletion",),
    "nodelifecycle": ("nodes.lifecycle:NodeLifecycle",),
    "persistentvolume-binder": ("storage.claims:ClaimBinding", "storage.volumes:VolumePhases"),
    "persistentvolume-expander": ("storage.expansion:ClaimExpansion",),
    "podgc": ("nodes.podgc:StrandedPods", "nodes.podgc:UnboundPods", "housekeeping:FinishedPods"),
    "pv-protection": ("storage.protection:VolumeProtection",),
    "pvc-protection": ("storage.protection:ClaimProtection",),
    "replicaset": ("replicaset:ReplicaSets",),
    "replicationcontroller": ("replicaset:ReplicationControllers",),
    "resource-claim": ("resourceclaims:PodResourceClaims", "resourceclaims:ResourceClaimRelease"),
    "resourcequota": ("quotas:Quotas",),
    "root-ca-cert-publisher": ("namespace_contents:RootCertificates",),
    "service-cidr": ("servicecidrs:ServiceRanges",),
    "serviceaccount": ("namespace_contents:DefaultServiceAccounts",),
    "statefulset": ("statefulset.controller:StatefulSets",),
    "taint-eviction": ("nodes.eviction:TaintEviction",),
    "tokencleaner": ("certificates:TokenExpiry",),
    "ttl-after-finished": ("job.controller:JobExpiry",),
    "validatingadmissionpolicy-status": ("policy_status:PolicyStatus",),
}
"""The classes of each, by their modules in this package. Only those that run are imported."""

SLOW_START_SECONDS = 0.05
NAMES = frozenset({*_CONTROLLERS, "scheduler"})

# kube-controller-manager's long names, where they are more than the short ones with hyphens and "-controller".
_LONG_NAMES = {
    "certificatesigningrequest-approving-controller": "csrapproving",
    "certificatesigningrequest-cleaner-controller": "csrcleaner",
    "certificatesigningrequest-signing-controller": "csrsigning",
    "endpoints-controller": "endpoint",
    "horizontal-pod-autoscaler-controller": "horizontalpodautoscaling",
    "persistentvolume-protection-controller": "pv-protection",
    "persistentvolumeclaim-protection-controller": "pvc-protection",
    "pod-garbage-collector-controller": "podgc",
    "root-ca-certificate-publisher-controller": "root-ca-cert-publisher",
}


def select(spec: str) -> frozenset[str]:
    """The names that a list such as `*,-job` switches on."""
    words = [word for word in map(str.strip, spec.split(",")) if word]
    on = {_canonical_name(word) for word in words if word != "*" and not word.startswith("-")}
    off = {_canonical_name(word[1:]) for word in words if word.startswith("-")}
    return frozenset(NAMES if "*" in words else on) - off


def _canonical_name(word: str) -> str:
    squeezed = _LONG_NAMES.get(word, word).replace("-", "")
    for name in NAMES:
        if name.replace("-", "") in (squeezed, squeezed.removesuffix("controller")):
            return name
    raise FatalError(no_such("controller", word, NAMES))


async def run_controllers(
    names: Collection[str], new_client: Callable[[str], Client], env: Env, settings: ControllerSettings
) -> None:
    """Run until cancelled. The scheduler is not started here."""
    paths = [path for name in sorted(_CONTROLLERS.keys() & names) for path in _CONTROLLERS[name]]
    loops = [resolve_name(f"hushkube.controllers.{path}") for path in paths]
    async with asyncio.TaskGroup() as tasks:
        with env.clock.hold():  # a test cluster is not at rest before all have started
            for loop in loops:
                tasks.create_task(loop(new_client(loop.component), env, settings).run(), name=loop.__name__)
                await _let_start(env.clock.real)
        await asyncio.Future()


async def _let_start(clock: Clock) -> None:
    """A start goes through all that its controller watches. In a large cluster, requests are served between them."""
    began = clock.monotonic()
    await asyncio.sleep(0)
    if clock.monotonic() - began > SLOW_START_SECONDS:
        await clock.sleep(SLOW_START_SECONDS)
