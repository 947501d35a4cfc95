"""The same workloads on upstream's controllers and on ours, both with hollow nodes, must end in the same objects."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from difflib import unified_diff

import pytest

from hushkube.api import kinds
from hushkube.api.kinds import DAEMON_SETS, DEPLOYMENTS, JOBS, PODS, SERVICES, STATEFUL_SETS
from hushkube.api.objects import has_condition
from tests.api.samples import sample
from tests.differential import device_scenarios
from tests.rigs.policies import POLICIES, policy, rule
from tests.rigs.process import Hushkube, agent
from tests.rigs.upstream import running_upstream
from tests.rigs.waiting import until
from tests.rigs.workloads import (
    HOSTNAME,
    claim,
    image_of,
    is_serving,
    job,
    mounting,
    pod,
    pod_rule,
    spread,
    template,
    workload,
)

NODES = 3
COMPARED = (
    DEPLOYMENTS,
    kinds.REPLICA_SETS,
    kinds.REPLICATION_CONTROLLERS,
    STATEFUL_SETS,
    DAEMON_SETS,
    kinds.CONTROLLER_REVISIONS,
    kinds.CRON_JOBS,
    JOBS,
    PODS,
    kinds.ENDPOINTS,
    kinds.ENDPOINT_SLICES,
    kinds.PERSISTENT_VOLUME_CLAIMS,
    kinds.POD_DISRUPTION_BUDGETS,
    kinds.RESOURCE_QUOTAS,
    kinds.RESOURCE_CLAIMS,
)
DROPPED = {
    "managedFields",
    "resourceVersion",
    "endpoints.kubernetes.io/last-change-trigger-time",
}
UNORDERED = {"conditions", "endpoints", "addresses", "notReadyAddresses"}
MASKS = (
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UID"),
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME"),
    (r"\b10(\.\d+){3}\b", "IP"),
    (r"hollow-\d+", "NODE"),
    (r"\btick-\d{8}", "tick-MINUTE"),
    (r"\b[4-9bcdf]{7,10}\b", "HASH"),
    (r"-([2456789bcdfghjklmnpqrstvwxz]{5}|[0-9a-f]{8})\b", "-RANDOM"),
    (r"kube-api-access-\w+", "kube-api-access"),
    (r" no new claims to deallocate,|(?<=\.) not found$", ""),  # upstream's notes on dynamic resource allocation
)
# Events that only tell of a lost race, and so come and go from run to run.
RACES = {"FailedToUpdateEndpoint", "FailedToCreateEndpoint", "FailedToUpdateEndpointSlices", "UnexpectedJob"}
RACES.add(
    "ClusterIPNotAllocated"
)  # kube-apiserver's repair loop has seen a new Service before that Service's IPAddress
RACES.add("FailedPrepareDynamicResources")  # a node has seen its pod before the controller has reserved the claim


def masked(value, field=""):
    if isinstance(value, dict):
        kept = {name: masked(part, name) for name, part in value.items() if name not in DROPPED}
        return {name: part for name, part in kept.items() if part or name != "annotations"}
    if isinstance(value, list):
        parts = [masked(part) for part in value]
        return sorted(parts, key=lambda part: json.dumps(part, sort_keys=True)) if field in UNORDERED else parts
    for pattern, mask in MASKS if isinstance(value, str) else ():
        value = re.sub(pattern, mask, value)
    return value


def essence(kind, obj):
    """Of a pod's status, only what controllers and the scheduler decide. Of a Service's slices, not the generation."""
    if kind == PODS:
        waiting = [each for each in obj["status"].get("conditions", ()) if "nodeName" not in obj["spec"]]
        claims = obj["status"].get("resourceClaimStatuses")
        obj = {**obj, "status": {"phase": obj["status"]["phase"], "conditions": waiting, "claims": claims}}
    if kind in (kinds.REPLICA_SETS, kinds.ENDPOINT_SLICES):  # how many steps it took depends on timing
        obj["metadata"].pop("generation")
        obj.get("status", {}).pop("observedGeneration", None)
    return masked(obj)


class Stage:
    """One namespace of one cluster."""

    def __init__(self, api, namespace):
        self.api = api
        self.namespace = namespace
        api.create(kinds.NAMESPACES.path(), {"metadata": {"name": namespace}})
        until(lambda: self.get(kinds.SERVICE_ACCOUNTS, "default"))

    def create(self, kind, body):
        self.api.create(kind.path(self.namespace), body)

    def get(self, kind, name):
        return self.api.get(kind.path(self.namespace, name))

    def all(self, kind):
        return self.api.items(kind.path(self.namespace))

    def set(self, kind, name, **spec):
        self.api.call("PATCH", kind.path(self.namespace, name), {"spec": spec})

    def delete(self, kind, name):
        self.api.call("DELETE", kind.path(self.namespace, name))

    def serving(self, *images):
        def done():
            pods = self.all(PODS)
            return all(map(is_serving, pods)) and sorted(map(image_of, pods)) == sorted(images)

        until(done, 60, 0.2)
        self.settled()

    def reaches(self, kind, name, condition, status="True"):
        until(lambda: has_condition(self.get(kind, name), condition, status), 90, 0.2)

    def picture(self):
        found = {kind.plural: [essence(kind, obj) for obj in self.all(kind)] for kind in COMPARED}
        told = ((event["involvedObject"]["kind"], event["type"], event["reason"]) for event in self.all(kinds.EVENTS))
        objects = {
            plural: sorted(each, key=lambda obj: json.dumps(obj, sort_keys=True)) for plural, each in found.items()
        }
        return objects | {"events": sorted({each for each in told if each[2] not in RACES})}

    def settled(self):
        last = None
        while (now := self.picture()) != last:
            last = now
            time.sleep(1.5)  # upstream's Job controller waits a second to batch changes
        return now


def rolling_update_and_back(stage):
    stage.create(SERVICES, {"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}})
    stage.create(DEPLOYMENTS, workload(4))
    stage.serving(*["shop:1"] * 4)
    for image in ("shop:2", "shop:1"):
        stage.set(DEPLOYMENTS, "web", template=template(image=image))
        stage.serving(*[image] * 4)


def recreate_then_pause(stage):
    stage.create(DEPLOYMENTS, workload(2, strategy={"type": "Recreate"}, minReadySeconds=1))
    stage.serving("shop:1", "shop:1")
    stage.set(DEPLOYMENTS, "web", template=template(image="shop:2"))
    stage.serving("shop:2", "shop:2")
    stage.reaches(DEPLOYMENTS, "web", "Available")
    stage.set(DEPLOYMENTS, "web", paused=True, replicas=1, template=template(image="shop:3"))
    stage.serving("shop:2")


def stuck_rollout_scaled(stage):
    stage.create(DEPLOYMENTS, workload(4, progressDeadlineSeconds=8))
    stage.serving(*["shop:1"] * 4)
    stage.set(DEPLOYMENTS, "web", template=template(image="shop:2", hollow={"start-delay": 3600}))
    stage.settled()
    stage.set(DEPLOYMENTS, "web", replicas=8)
    scaled = {"updatedReplicas": 4, "availableReplicas": 6}
    until(lambda: scaled.items() <= stage.get(DEPLOYMENTS, "web")["status"].items(), 60, 0.2)
    stage.reaches(DEPLOYMENTS, "web", "Progressing", "False")


def replication_controller_under_quota(stage):
    hard = {"pods": "2", "requests.cpu": "1", "count/replicationcontrollers": "5"}
    stage.create(kinds.RESOURCE_QUOTAS, {"metadata": {"name": "few"}, "spec": {"hard": hard}})
    until(lambda: stage.get(kinds.RESOURCE_QUOTAS, "few")["status"]["used"], 30)
    spec = {"replicas": 3, "template": template(cpu="10m")}
    stage.create(kinds.REPLICATION_CONTROLLERS, {"metadata": {"name": "web"}, "spec": spec})
    stage.reaches(kinds.REPLICATION_CONTROLLERS, "web", "ReplicaFailure")
    stage.serving("shop:1", "shop:1")


def stateful_set_with_partition(stage):
    headless = {"clusterIP": "None", "selector": {"app": "web"}}
    stage.create(SERVICES, {"metadata": {"name": "db"}, "spec": headless})
    stage.create(STATEFUL_SETS, workload(3, serviceName="db", updateStrategy={"rollingUpdate": {"partition": 1}}))
    stage.serving(*["shop:1"] * 3)
    stage.set(STATEFUL_SETS, "web", template=template(image="shop:2"))
    stage.serving("shop:1", "shop:2", "shop:2")


def stateful_set_with_claims(stage):
    spec = {"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "kept"}
    stage.create(
        kinds.PERSISTENT_VOLUMES, {"metadata": {"name": "disk"}, "spec": {**spec, "hostPath": {"path": "/srv"}}}
    )
    until(lambda: stage.get(kinds.PERSISTENT_VOLUMES, "disk")["status"]["phase"] == "Available")
    claims = [claim("data", storageClassName="kept")]
    policy = {"whenDeleted": "Delete"}
    stage.create(kinds.PERSISTENT_VOLUME_CLAIMS, claim("data-web-0", storageClassName="kept"))
    until(lambda: stage.get(kinds.PERSISTENT_VOLUME_CLAIMS, "data-web-0")["status"]["phase"] == "Bound")
    stage.create(STATEFUL_SETS, workload(2, volumeClaimTemplates=claims, persistentVolumeClaimRetentionPolicy=policy))
    stage.reaches(PODS, "web-1", "PodScheduled", "False")


def daemon_set_update(stage):
    stage.create(DAEMON_SETS, workload())
    stage.serving(*["shop:1"] * NODES)
    stage.set(DAEMON_SETS, "web", template=template(image="shop:2"))
    stage.serving(*["shop:2"] * NODES)


def jobs_that_succeed(stage):
    stage.create(JOBS, job(completions=3, parallelism=2))
    stage.create(JOBS, job("parts", completions=3, parallelism=3, completionMode="Indexed", suspend=True))
    stage.create(JOBS, job("idle", suspend=True))
    stage.reaches(JOBS, "parts", "Suspended")
    stage.set(JOBS, "parts", suspend=False)
    for name in ("work", "parts"):
        stage.reaches(JOBS, name, "Complete")


def jobs_that_fail(stage):
    fatal = {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}}]}
    stage.create(JOBS, job(hollow={"exit-code": 1}, backoffLimit=1))
    stage.create(JOBS, job("fatal", hollow={"exit-code": 3}, podFailurePolicy=fatal))
    stage.create(JOBS, job("late", hollow={"run-time": "forever"}, activeDeadlineSeconds=3))
    indexed = {"completions": 2, "parallelism": 2, "completionMode": "Indexed", "backoffLimitPerIndex": 1}
    stage.create(JOBS, job("parts", hollow={"exit-code": 1}, **indexed))
    for name in ("work", "fatal", "late", "parts"):
        stage.reaches(JOBS, name, "Failed")


def cron_job(stage):
    stage.create(
        kinds.CRON_JOBS,
        {"metadata": {"name": "tick"}, "spec": {"schedule": "@every 5s", "jobTemplate": {"spec": job()["spec"]}}},
    )
    until(lambda: stage.all(JOBS), 30)
    stage.set(kinds.CRON_JOBS, "tick", suspend=True)
    until(lambda: stage.get(kinds.CRON_JOBS, "tick")["status"]["lastSuccessfulTime"], 30)


def disruption_budgets(stage):
    stage.create(DEPLOYMENTS, workload(3))
    stage.serving(*["shop:1"] * 3)
    for name, spec in (("least", {"minAvailable": 3}), ("most", {"maxUnavailable": "50%"})):
        selector = {"matchLabels": {"app": "web"}}
        stage.create(kinds.POD_DISRUPTION_BUDGETS, {"metadata": {"name": name}, "spec": {**spec, "selector": selector}})


def handwritten_endpoints(stage):
    stage.create(SERVICES, {"metadata": {"name": "db"}, "spec": {"ports": [{"port": 5432}]}})
    subsets = [{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 5432}]}]
    stage.create(kinds.ENDPOINTS, {"metadata": {"name": "db"}, "subsets": subsets})
    stage.create(SERVICES, {"metadata": {"name": "none"}, "spec": {"selector": {"a": "b"}, "ports": [{"port": 80}]}})


def pods_that_do_not_fit(stage):
    stage.create(DAEMON_SETS, workload(pods=template("hermit", affinity=pod_rule("podAntiAffinity")), name="hermit"))
    stage.serving(*["shop:1"] * NODES)
    unfit = {
        "unwelcome": pod("unwelcome"),
        "huge": pod("huge", "other", cpu="9999"),
        "choosy": pod("choosy", "other", nodeSelector={HOSTNAME: "nowhere"}),
        "lonely": pod("lonely", "other", affinity=pod_rule("podAffinity", "nobody")),
        "hermit": pod("hermit", "other", affinity=pod_rule("podAntiAffinity", "hermit")),
        "zoned": pod("zoned", "other", topologySpreadConstraints=spread("rack")),
        "claimless": pod("claimless", "other", volumes=mounting("absent")),
    }
    for name, body in unfit.items():
        stage.create(PODS, body)
        stage.reaches(PODS, name, "PodScheduled", "False")


def preemption(stage):
    stage.create(kinds.PRIORITY_CLASSES, {"metadata": {"name": "high"}, "value": 1000})
    wants = {"container": {"ports": [{"containerPort": 80, "hostPort": 8080}]}, "nodeSelector": {HOSTNAME: "hollow-0"}}
    stage.create(PODS, pod("low", **wants))
    stage.serving("shop:1")
    stage.create(PODS, pod("high", image="shop:2", priorityClassName="high", **wants))
    stage.serving("shop:2")


SCENARIOS = [
    rolling_update_and_back,
    recreate_then_pause,
    stuck_rollout_scaled,
    replication_controller_under_quota,
    stateful_set_with_partition,
    stateful_set_with_claims,
    daemon_set_update,
    jobs_that_succeed,
    jobs_that_fail,
    cron_job,
    disruption_budgets,
    handwritten_endpoints,
    pods_that_do_not_fit,
    preemption,
    *device_scenarios.SCENARIOS,
]


def play(api, scenario):
    stage = Stage(api, scenario.__name__.replace("_", "-"))
    scenario(stage)
    return stage.settled()


@pytest.fixture(scope="module")
def apis(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workloads")
    with ExitStack() as stack:
        clusters = (
            stack.enter_context(running_upstream(folder / "upstream")),
            stack.enter_context(Hushkube(folder / "ours")),
        )
        apis = [cluster.api() for cluster in clusters]
        for number, (cluster, api) in enumerate(zip(clusters, apis, strict=True)):
            stack.enter_context(agent(cluster, "hollow", "--nodes", NODES, log=folder / f"hollow-{number}.log"))
            until(
                lambda api=api: (
                    [each["spec"].get("taints") for each in api.items(kinds.NODES.path())] == [None] * NODES
                ),
                60,
            )
        yield apis


@pytest.fixture(scope="module")
def outcomes(apis):
    """All scenarios run side by side, as they mostly wait."""
    with ThreadPoolExecutor(8) as pool:
        yield {scenario: [pool.submit(play, api, scenario) for api in apis] for scenario in SCENARIOS}


@pytest.mark.timeout(400)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_outcome_is_upstreams(outcomes, scenario):
    theirs, ours = (json.dumps(run.result(), indent=1, sort_keys=True).splitlines() for run in outcomes[scenario])
    differences = "\n".join(unified_diff(theirs, ours, "upstream", "hushkube", lineterm=""))
    assert not differences, differences


TYPED_EXPRESSIONS = [
    "object.spec.replicas > '1'",
    "object.spec.absent == 1 || oldObject.metadata.labels.a == 1",
    "object.metadata.creationTimestamp < timestamp('2025-01-01T00:00:00Z') && object.metadata.namespace != ''",
    "object.spec.strategy.rollingUpdate.maxSurge == 1",
    "object.spec.template.spec.containers.all(each, each.resources.limits.cpu == '1')",
    "object.spec.template.spec.volumes.all(each, has(each.emptyDir.sizeLimit))",
    "object.spec.colour == 'red' && object.kind == 'Widget'",
    "params.data.a == 1 && params.binaryData.a == b''",
    "variables.name == 1",
]


@pytest.mark.parametrize(
    "on",
    [
        rule(group="apps", resources=["statefulsets", "deployments", "deployments/scale"]),
        rule("pods"),
        rule("widgets", group="samples.test"),
        rule("deployments", group="apps", version="*"),
    ],
    ids=["workloads", "pods", "custom", "wildcard"],
)
def test_a_policy_gets_upstreams_type_warnings(apis, on):
    validations = [*TYPED_EXPRESSIONS, {"expression": "true", "messageExpression": "'a' + object.metadata.generation"}]
    variables = [{"name": "name", "expression": "object.metadata.name"}]
    body = policy("", *validations, on=on, variables=variables, paramKind={"apiVersion": "v1", "kind": "ConfigMap"})

    def status(api):
        api.request("POST", kinds.CUSTOM_RESOURCE_DEFINITIONS.path(), sample("CustomResourceDefinition"))
        name = api.create(POLICIES.path(), {**body, "metadata": {"generateName": "typed-"}})["metadata"]["name"]
        return until(lambda: api.get(POLICIES.path("", name))["status"])

    def agree():
        """Upstream checks a policy once, and may not know a new CRD by then."""
        theirs, ours = map(status, apis)
        assert ours == theirs, json.dumps([theirs, ours], indent=1)
        return ours

    assert bool(until(agree, 60, 1)["typeChecking"]) == (on["apiVersions"] != ["*"])
