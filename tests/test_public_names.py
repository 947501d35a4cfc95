"""Names in the code that are public without looking it. A rename would break users' programs, or their data."""

import re
from contextlib import suppress

from hushkube.client.blocking import BlockingClient
from hushkube.client.kubeconfig import load_kubeconfig
from hushkube.link.messages import Message
from hushkube.node.linux.processes import Process
from hushkube.node.runtimes.process.runs import RunRecord
from hushkube.server.testing.actions import BY_NAME
from hushkube.testing import Cluster
from tests.rigs.waiting import until

LINK_MESSAGES = """
Answer Attach Attached Changed Connect Detach Detached EventItem Exec Logs Malformed Measure NodeStatus Open Ping
PodStatus Pong Removed Report Synced
"""
TESTING_URLS = """
advance compact crash-container drop-watches fail-probe fail-requests follow freeze-node hold-watches inspect kill-node
mark revive-node stale-reads
"""
QUEUES = """
AbandonedJobPods ClaimBinding ClaimProtection CronJobs DaemonSets DefaultServiceAccounts DefaultStorageClass
Deployments DisruptionBudgets EndpointMirroring EndpointSlices Endpoints EphemeralClaims EventExpiry FinishedPods
GarbageCollector GarbageCollectorKinds JobExpiry Jobs NamespaceDeletion NamespaceDeletionKinds NodeApproval
NodeLifecycle PodAutoscalers Quotas QuotasKinds ReplicaSets ReplicationControllers RequestExpiry RoleAggregation
RootCertificates SchedulerWrites Signing StatefulSets StrandedPods TaintEviction TokenExpiry UnboundPods VolumePhases
VolumeProtection certificate-controller-events clusterrole-aggregation-controller-events cronjob-controller-events
daemonset-controller-events default-scheduler-events default-storage-class-controller-events definition-names
definitions deployment-controller-events disruption-controller-events endpoint-controller-events
endpoint-slice-controller-events endpoint-slice-mirroring-controller-events ephemeral-volume-controller-events
event-expiry-controller-events generic-garbage-collector-events job-controller-events liveness
namespace-controller-events node-controller-events node-leases persistentvolume-controller-events
pod-garbage-collector-events pv-protection-controller-events pvc-protection-controller-events
replicaset-controller-events replication-controller-events resourcequota-controller-events
root-ca-cert-publisher-events service-account-controller-events statefulset-controller-events
taint-eviction-controller-events token-cleaner-events token-secrets ttl-after-finished-controller-events
"""
METRICS = """
apiserver_request_duration_seconds apiserver_request_total apiserver_storage_objects hushkube_attached_nodes
hushkube_links hushkube_local_requests_total hushkube_longest_turn_seconds hushkube_noop_writes_total
hushkube_refused_requests_total hushkube_report_items_total hushkube_report_size_items hushkube_reports_total
hushkube_resync_repairs_total hushkube_storage_writes_total kubelet_pod_start_duration_seconds
scheduler_pending_pods scheduler_schedule_attempts_total workqueue_adds_total workqueue_depth
workqueue_retries_total
"""


def missing(names, found):
    return set(names.split()) - set(found)


def test_the_types_of_the_links_messages():
    assert not missing(LINK_MESSAGES, [message.__struct_config__.tag for message in Message.__subclasses__()])


def test_the_urls_of_a_test_cluster():
    assert not missing(TESTING_URLS, BY_NAME)


def test_the_stored_fields_of_a_run():
    assert not missing("shim command confined workingFolder environment networked", RunRecord.__struct_encode_fields__)
    assert not missing("pid birth", Process.__struct_encode_fields__)


def test_the_metrics_and_the_labels_of_the_work_queues():
    def missing_now():
        page = b"".join(client.lines("/metrics")).decode()
        queues = re.findall(r'workqueue_depth\{name="(.*?)"', page)
        return missing(QUEUES, queues) | missing(METRICS, re.findall(r"# TYPE (\S+)", page))

    with Cluster() as cluster:
        client = BlockingClient(load_kubeconfig(cluster.kubeconfig), "test")
        with suppress(AssertionError):
            until(lambda: not missing_now(), 30)  # the controllers start one by one
        assert not missing_now()
