"""The controllers by name: choosing them and running them."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any

from hushkube.base.clock import Clock
from hushkube.base.env import Env
from hushkube.base.errors import FatalError, no_such
from hushkube.client.protocol import Client
from hushkube.controllers.certificates import NodeApproval, RequestExpiry, Signing, TokenExpiry
from hushkube.controllers.clusterroleaggregation import RoleAggregation
from hushkube.controllers.cronjob import CronJobs
from hushkube.controllers.daemonset.controller import DaemonSets
from hushkube.controllers.deployment.controller import Deployments
from hushkube.controllers.disruption import DisruptionBudgets
from hushkube.controllers.framework.controller import Loop
from hushkube.controllers.framework.settings import ControllerSettings
from hushkube.controllers.garbagecollector import GarbageCollector
from hushkube.controllers.housekeeping import EventExpiry, FinishedPods
from hushkube.controllers.job.controller import AbandonedJobPods, JobExpiry, Jobs
from hushkube.controllers.namespace_contents import DefaultServiceAccounts, RootCertificates
from hushkube.controllers.namespaces import NamespaceDeletion
from hushkube.controllers.nodes.eviction import TaintEviction
from hushkube.controllers.nodes.lifecycle import NodeLifecycle
from hushkube.controllers.nodes.podgc import StrandedPods, UnboundPods
from hushkube.controllers.podautoscaler.controller import PodAutoscalers
from hushkube.controllers.policy_status import PolicyStatus
from hushkube.controllers.quotas import Quotas
from hushkube.controllers.replicaset import ReplicaSets, ReplicationControllers
from hushkube.controllers.services.endpoints import ServiceEndpoints
from hushkube.controllers.services.mirroring import EndpointMirroring
from hushkube.controllers.services.slices import EndpointSlices
from hushkube.controllers.statefulset.controller import StatefulSets
from hushkube.controllers.storage.claims import ClaimBinding
from hushkube.controllers.storage.ephemeral import EphemeralClaims
from hushkube.controllers.storage.folders import DefaultStorageClass
from hushkube.controllers.storage.protection import ClaimProtection, VolumeProtection
from hushkube.controllers.storage.volumes import VolumePhases

__all__ = ["NAMES", "ControllerSettings", "run_controllers", "select"]

_CONTROLLERS: dict[str, tuple[type[Loop[Any]], ...]] = {
    "clusterrole-aggregation": (RoleAggregation,),
    "cronjob": (CronJobs,),
    "csrapproving": (NodeApproval,),
    "csrcleaner": (RequestExpiry,),
    "csrsigning": (Signing,),
    "daemonset": (DaemonSets,),
    "default-storage-class": (DefaultStorageClass,),
    "deployment": (Deployments,),
    "disruption": (DisruptionBudgets,),
    "endpoint": (ServiceEndpoints,),
    "endpointslice": (EndpointSlices,),
    "endpointslicemirroring": (EndpointMirroring,),
    "ephemeral-volume": (EphemeralClaims,),
    "event-expiry": (EventExpiry,),
    "garbagecollector": (GarbageCollector,),
    "horizontalpodautoscaling": (PodAutoscalers,),
    "job": (Jobs, AbandonedJobPods),
    "namespace": (NamespaceDeletion,),
    "nodelifecycle": (NodeLifecycle,),
    "persistentvolume-binder": (ClaimBinding, VolumePhases),
    "podgc": (StrandedPods, UnboundPods, FinishedPods),
    "pv-protection": (VolumeProtection,),
    "pvc-protection": (ClaimProtection,),
    "replicaset": (ReplicaSets,),
    "replicationcontroller": (ReplicationControllers,),
    "resourcequota": (Quotas,),
    "root-ca-cert-publisher": (RootCertificates,),
    "serviceaccount": (DefaultServiceAccounts,),
    "statefulset": (StatefulSets,),
    "taint-eviction": (TaintEviction,),
    "tokencleaner": (TokenExpiry,),
    "ttl-after-finished": (JobExpiry,),
    "validatingadmissionpolicy-status": (PolicyStatus,),
}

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
    async with asyncio.TaskGroup() as tasks:
        for name in sorted(_CONTROLLERS.keys() & names):
            for loop in _CONTROLLERS[name]:
                tasks.create_task(loop(new_client(loop.component), env, settings).run(), name=loop.__name__)
                await _let_start(env.clock.real)
        await asyncio.Future()


async def _let_start(clock: Clock) -> None:
    """A start goes through all that its controller watches. In a large cluster, requests are served between them."""
    began = clock.monotonic()
    await asyncio.sleep(0)
    if clock.monotonic() - began > SLOW_START_SECONDS:
        await clock.sleep(SLOW_START_SECONDS)
