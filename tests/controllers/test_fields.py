"""Less usual fields that the controllers act on."""

import pytest

from hushkube.api.kinds import (
    CLUSTER_ROLES,
    CRON_JOBS,
    CUSTOM_RESOURCE_DEFINITIONS,
    ENDPOINT_SLICES,
    ENDPOINTS,
    JOBS,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    POD_DISRUPTION_BUDGETS,
    PODS,
    SERVICES,
    STORAGE_CLASSES,
)
from hushkube.api.strategy import PatchType
from tests.controllers.test_cronjob import cron_job
from tests.controllers.test_disruption import budget, figures
from tests.controllers.test_garbagecollector import DEFINITION, WIDGET, WIDGETS, reference
from tests.controllers.test_services import service
from tests.controllers.test_storage import volume
from tests.rigs.workloads import ZONE, claim, job, mounting, names, node, pod, running_shop, said

pytestmark = pytest.mark.virtual_time

CLAIMS = PERSISTENT_VOLUME_CLAIMS


def job_with_rule(**rule):
    return job(backoffLimit=0, podFailurePolicy={"rules": [rule]})


@pytest.mark.parametrize(
    ("action", "status", "ending"),
    [
        ("Ignore", "True", None),
        ("Ignore", "False", ("True", "BackoffLimitExceeded")),
        ("FailJob", "True", ("True", "PodFailurePolicy")),
    ],
)
async def test_a_failure_rule_on_pod_conditions(action, status, ending):
    async with running_shop() as shop:
        await shop.create(JOBS, job_with_rule(action=action, onPodConditions=[{"type": "DisruptionTarget"}]))
        [name] = names(shop.all(PODS))
        disrupted = {"conditions": [{"type": "DisruptionTarget", "status": status}]}
        await shop.patch(PODS, name, {"status": disrupted}, "status", PatchType.STRATEGIC)
        await shop.report(name, "Failed")
        await shop.wait(30)
        assert said(shop.get(JOBS, "work"), "Failed") == ending
        assert len(shop.all(PODS)) == (1 if ending else 2)


@pytest.mark.parametrize(("named", "reason"), [("app", "PodFailurePolicy"), ("helper", "BackoffLimitExceeded")])
async def test_a_failure_rule_on_one_containers_exit_code(named, reason):
    def ended(name, code):
        state = {"terminated": {"exitCode": code}}
        return {"name": name, "state": state, "ready": False, "restartCount": 0, "image": "i", "imageID": ""}

    body = job_with_rule(action="FailJob", onExitCodes={"containerName": named, "operator": "NotIn", "values": [1]})
    body["spec"]["template"]["spec"]["containers"].append({"name": "helper", "image": "shop:1"})
    async with running_shop() as shop:
        await shop.create(JOBS, body)
        await shop.report(names(shop.all(PODS))[0], "Failed", containerStatuses=[ended("app", 3), ended("helper", 0)])
        await shop.wait(5)
        assert said(shop.get(JOBS, "work"), "Failed") == ("True", reason)


async def test_a_job_fails_past_its_max_failed_indexes():
    indexed = {"completionMode": "Indexed", "completions": 5, "backoffLimitPerIndex": 0, "maxFailedIndexes": 1}
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(JOBS, job(hollow={"exit-code": 1}, **indexed))
        await shop.wait(120)
        assert said(shop.get(JOBS, "work"), "Failed") == ("True", "MaxFailedIndexesExceeded")
        assert shop.status(JOBS, "work")["failedIndexes"] == "0,1"


async def test_a_work_queue_starts_no_pod_after_its_first_success():
    async with running_shop() as shop:
        await shop.create(JOBS, job(parallelism=2))
        first, second = names(shop.all(PODS))
        await shop.report(first, "Succeeded")
        await shop.wait(5)
        assert len(shop.all(PODS)) == 2 and "completionTime" not in shop.status(JOBS, "work")
        await shop.report(second, "Succeeded")
        await shop.wait(5)
        status = shop.status(JOBS, "work")
        assert status["succeeded"] == 2 and status["completionTime"] and status["uncountedTerminatedPods"] == {}


async def test_the_history_of_failed_jobs_is_limited():
    body = cron_job(hollow={"exit-code": 1}, failedJobsHistoryLimit=2)
    body["spec"]["jobTemplate"]["spec"]["backoffLimit"] = 0
    async with running_shop(hollow_nodes=1) as shop:
        made = shop.arrivals(JOBS)
        await shop.create(CRON_JOBS, body)
        await shop.wait(4 * 60 + 20)
        assert len(made) == 4 and names(shop.all(JOBS)) == names(made)[-2:]


@pytest.mark.parametrize(
    ("distribution", "hints"),
    [
        (None, None),
        ("PreferClose", {"forZones": [{"name": "east"}]}),
        ("PreferSameZone", {"forZones": [{"name": "east"}]}),
        ("PreferSameNode", {"forZones": [{"name": "east"}], "forNodes": [{"name": "a"}]}),
    ],
)
async def test_traffic_distribution_becomes_hints(distribution, hints):
    async with running_shop() as shop:
        await shop.add_nodes(node("a", labels={ZONE: "east"}))
        await shop.create(SERVICES, service(trafficDistribution=distribution))
        await shop.create(PODS, pod("one"))
        await shop.report("one", podIP="10.1.0.1")
        [endpoint] = shop.all(ENDPOINT_SLICES)[0]["endpoints"]
        assert endpoint.get("hints") == hints


async def test_endpoints_carry_the_app_protocol_and_name_their_pod():
    async with running_shop() as shop:
        await shop.create(SERVICES, service(ports=[{"port": 80, "appProtocol": "kubernetes.io/h2c"}]))
        made = await shop.create(PODS, pod("one"))
        await shop.report("one", podIP="10.1.0.1")
        [page] = shop.all(ENDPOINT_SLICES)
        [subset] = shop.get(ENDPOINTS, "web")["subsets"]
        target = {"kind": "Pod", "namespace": "shop", "name": "one", "uid": made["metadata"]["uid"]}
        assert page["ports"][0]["appProtocol"] == subset["ports"][0]["appProtocol"] == "kubernetes.io/h2c"
        assert page["endpoints"][0]["targetRef"] == subset["addresses"][0]["targetRef"] == target


async def test_an_aggregation_rule_gathers_from_each_of_its_selectors():
    def rule(resource):
        return {"apiGroups": ["shop.test"], "resources": [resource], "verbs": ["get"]}

    async with running_shop() as shop:
        for name in "abc":
            await shop.create(CLUSTER_ROLES, {"metadata": {"name": name, "labels": {name: ""}}, "rules": [rule(name)]})
        gathering = {"clusterRoleSelectors": [{"matchLabels": {"c": ""}}, {"matchLabels": {"a": ""}}]}
        await shop.create(CLUSTER_ROLES, {"metadata": {"name": "all"}, "aggregationRule": gathering})
        assert shop.get(CLUSTER_ROLES, "all")["rules"] == [rule("c"), rule("a")]


async def test_a_budget_reads_a_custom_owners_scale_and_follows_it():
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"scale": scale}}
    async with running_shop() as shop:
        await shop.create(
            CUSTOM_RESOURCE_DEFINITIONS, {**DEFINITION, "spec": {**DEFINITION["spec"], "versions": [version]}}
        )
        widget = await shop.create(WIDGETS, {**WIDGET, "spec": {"size": 3}})
        member = pod("one")
        member["metadata"]["ownerReferences"] = [{**reference(widget), "controller": True}]
        await shop.create(PODS, member)
        await shop.start_pods()
        await shop.create(POD_DISRUPTION_BUDGETS, budget(maxUnavailable=1))
        assert figures(shop) == (3, 2, 1, 0)
        await shop.set(WIDGETS, "widget", size=1)
        assert figures(shop) == (1, 0, 1, 1)


@pytest.mark.parametrize("policy", ["Recycle", "Delete"])
async def test_a_volume_that_nothing_can_reclaim_fails_and_stays(policy):
    async with running_shop() as shop:
        scratch = volume("disk", persistentVolumeReclaimPolicy=policy, hostPath={"path": "/tmp/disk"})
        await shop.create(PERSISTENT_VOLUMES, scratch)
        await shop.create(CLAIMS, claim("data", storageClassName=""))
        await shop.delete(CLAIMS, "data")
        assert shop.status(PERSISTENT_VOLUMES, "disk")["phase"] == "Failed" and shop.events(f"VolumeFailed{policy}")


async def test_a_claim_that_names_too_small_a_volume_waits():
    async with running_shop() as shop:
        await shop.create(PERSISTENT_VOLUMES, volume("disk"))
        await shop.create(CLAIMS, claim("data", "2Gi", storageClassName="", volumeName="disk"))
        assert shop.status(CLAIMS, "data")["phase"] == "Pending" and shop.events("VolumeMismatch")


async def test_a_claim_with_no_class_gets_a_default_that_comes_later():
    async with running_shop() as shop:
        await shop.delete(STORAGE_CLASSES, "standard")
        await shop.create(CLAIMS, claim("data"))
        marks = {"storageclass.kubernetes.io/is-default-class": "true"}
        await shop.create(STORAGE_CLASSES, {"metadata": {"name": "late", "annotations": marks}, "provisioner": "a.b/c"})
        assert shop.get(CLAIMS, "data")["spec"]["storageClassName"] == "late"


async def test_a_claim_with_a_data_source_gets_no_empty_folder():
    source = {"apiGroup": "shop.test", "kind": "Widget", "name": "seed"}
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(CLAIMS, claim("data", dataSourceRef=source))
        await shop.create(PODS, pod("db", volumes=mounting("data")))
        assert "dataSource" in shop.events("ProvisioningFailed")[0]["message"] and not shop.all(PERSISTENT_VOLUMES)
