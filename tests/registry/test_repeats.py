"""Writes that are made again, in another version, or in place of a controller."""

import asyncio

import pytest

from hushkube.api import kinds as k
from hushkube.api.objects import with_metadata
from hushkube.api.status import BadRequest, Conflict, Forbidden, Invalid
from hushkube.api.strategy import PatchType
from hushkube.auth.identity import ADMIN
from hushkube.registry.call import Call
from tests.rigs.bodies import named, pod
from tests.rigs.cluster import running_cluster
from tests.rigs.waiting import eventually
from tests.rigs.webhook import allow, patching, renaming, serving_webhooks, versioned_definition
from tests.rigs.workloads import claim, job


async def apply(cluster, kind, body, manager="one", *, force=False):
    typed = {**body, "apiVersion": kind.api_version, "kind": kind.name}
    call = Call(ADMIN, kind, "default", body["metadata"]["name"], manager=manager)
    return (await cluster.registry.writes.apply(call, typed, force=force)).obj


@pytest.mark.virtual_time
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (k.SERVICES, {**named("a"), "spec": {"clusterIP": "", "ports": [{"port": 80}]}}),
        (k.SERVICES, {**named("a"), "spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": None}]}}),
        (k.PODS, pod("a", tolerations=[{"key": "gpu", "operator": "Exists"}])),
        (k.SECRETS, {**named("a"), "stringData": {"a": "b"}}),
    ],
)
async def test_an_apply_that_the_server_fills_in_takes_no_second_revision(kind, body):
    async with running_cluster("") as cluster:
        first = await apply(cluster, kind, body)
        await asyncio.sleep(5)
        assert await apply(cluster, kind, body) == first


async def test_an_apply_that_a_webhook_undoes_takes_no_revision(tmp_path, monkeypatch):
    async with serving_webhooks(tmp_path) as hooks, running_cluster("") as cluster:
        hook = hooks.hook("fix", lambda _: patching({"op": "add", "path": "/data/a", "value": "fixed"}))
        await cluster.client.create(k.MUTATING_WEBHOOK_CONFIGURATIONS, {**named("hooks", ""), "webhooks": [hook]})
        body = {**named("a"), "data": {"a": "mine"}}
        first = await apply(cluster, k.CONFIG_MAPS, body)
        monkeypatch.setattr("hushkube.registry.writes.timestamp", lambda _: "2099-01-01T00:00:00Z")
        assert await apply(cluster, k.CONFIG_MAPS, body) == first


async def test_ownership_follows_a_field_that_a_version_renames(tmp_path):
    async with serving_webhooks(tmp_path) as hooks, running_cluster("") as cluster:
        definition = versioned_definition("shop.test", hooks.config("convert", renaming))
        await cluster.client.create(k.CUSTOM_RESOURCE_DEFINITIONS, definition)
        find = cluster.registry.catalog.find
        v1 = await eventually(lambda: find("shop.test", "v1", "gadgets"))
        v2 = find("shop.test", "v2", "gadgets")

        def gadget(**spec):
            return {**named("a"), "spec": {"kept": 1, **spec}}

        await apply(cluster, v1, gadget(size=1))
        with pytest.raises(Conflict, match=r'conflict with "one": \.spec\.size'):
            await apply(cluster, v2, gadget(width=2), "two")
        await apply(cluster, v2, gadget(width=1), "two")
        assert (await apply(cluster, v2, gadget(), "two"))["spec"] == {"kept": 1, "width": 1}
        assert (await apply(cluster, v2, gadget()))["spec"] == {"kept": 1}


@pytest.mark.parametrize(("policy", "shown"), [("Equivalent", ["autoscaling/v1"]), ("Exact", [])])
async def test_the_match_policy_decides_whether_a_hook_sees_other_versions(tmp_path, policy, shown):
    async with serving_webhooks(tmp_path) as hooks, running_cluster("") as cluster:
        hook = hooks.hook("look", allow, ["horizontalpodautoscalers"], matchPolicy=policy)
        hook["rules"][0]["apiVersions"] = ["v1"]
        await cluster.client.create(k.VALIDATING_WEBHOOK_CONFIGURATIONS, {**named("hooks", ""), "webhooks": [hook]})
        spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}, "maxReplicas": 2}
        await cluster.client.create(k.HORIZONTAL_POD_AUTOSCALERS, {**named("a"), "spec": spec})
        assert [request["object"]["apiVersion"] for _, request in hooks.requests] == shown


async def test_a_resource_version_on_a_create_is_refused_only_on_the_way_to_storage():
    async with running_cluster("") as cluster:
        body = named("a", resourceVersion="5")
        assert await cluster.registry.post(Call(ADMIN, k.CONFIG_MAPS, "default", dry_run=True), body)
        with pytest.raises(Invalid):
            await cluster.client.create(k.CONFIG_MAPS, with_metadata(body, name="not valid"))
        with pytest.raises(BadRequest, match="resourceVersion should not be set"):
            await cluster.client.create(k.CONFIG_MAPS, body)


async def test_a_strategic_patch_of_a_scale_may_name_the_scaled_kind():
    async with running_cluster("") as cluster:
        template = {"metadata": {"labels": {"a": "b"}}, "spec": pod("")["spec"]}
        await cluster.client.create(k.REPLICATION_CONTROLLERS, {**named("a"), "spec": {"template": template}})
        patch = {"apiVersion": "v1", "kind": "ReplicationController", "spec": {"replicas": 3}}
        scale = await cluster.client.patch(
            k.REPLICATION_CONTROLLERS, "default", "a", patch, how=PatchType.STRATEGIC, subresource="scale"
        )
        assert scale["spec"] == {"replicas": 3}


async def test_watchers_learn_that_a_forced_deletion_has_no_grace_period():
    async with running_cluster("") as cluster:
        await cluster.client.create(k.PODS, pod("a", nodeName="n"))
        watch = cluster.registry.watch(k.PODS, cluster.registry.select(k.PODS))
        with watch.following(cluster.revision):
            await cluster.client.delete(k.PODS, "default", "a", {"gracePeriodSeconds": 0})
            seen = await watch.read()
        assert [(each.type, each.obj["metadata"]["deletionGracePeriodSeconds"]) for each in seen] == [
            ("MODIFIED", 0),
            ("DELETED", 0),
        ]


async def test_a_job_cannot_be_called_complete_without_its_times():
    async with running_cluster("") as cluster:
        await cluster.client.create(k.JOBS, job())
        status = {"conditions": [{"type": name, "status": "True"} for name in ("SuccessCriteriaMet", "Complete")]}
        with pytest.raises(Invalid, match=r"completionTime is required.*startTime is required"):
            await cluster.client.patch(k.JOBS, "default", "work", {"status": status}, subresource="status")
        status |= dict.fromkeys(("startTime", "completionTime"), "2025-01-01T00:00:00Z")
        await cluster.client.patch(k.JOBS, "default", "work", {"status": status}, subresource="status")


async def test_a_claim_grows_only_if_its_class_allows_that():
    async with running_cluster("") as cluster:
        client = cluster.client
        await client.create(k.STORAGE_CLASSES, {**named("slow", ""), "provisioner": "shop.test/disk"})
        await client.create(k.PERSISTENT_VOLUME_CLAIMS, claim("data", storageClassName="slow"))
        bound = {"status": {"phase": "Bound"}}
        await client.patch(k.PERSISTENT_VOLUME_CLAIMS, "default", "data", bound, subresource="status")
        grown = {"spec": {"resources": {"requests": {"storage": "1Ti"}}}}
        with pytest.raises(Forbidden, match="must support resize"):
            await client.patch(k.PERSISTENT_VOLUME_CLAIMS, "default", "data", grown)
        await client.patch(k.STORAGE_CLASSES, "", "slow", {"allowVolumeExpansion": True})
        await client.patch(k.PERSISTENT_VOLUME_CLAIMS, "default", "data", grown)


@pytest.mark.virtual_time
@pytest.mark.parametrize("percent", [40, 0])
async def test_an_autoscalers_status_is_the_same_in_both_versions(percent):
    v1 = k.HORIZONTAL_POD_AUTOSCALERS_V1
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}, "maxReplicas": 3}
    status = {"currentReplicas": 1, "desiredReplicas": 2, "currentCPUUtilizationPercentage": percent}
    async with running_cluster("") as cluster:
        await cluster.client.create(v1, {**named("a"), "spec": spec})
        await cluster.client.patch(v1, "default", "a", {"status": status}, subresource="status")
        in_v2 = (await cluster.client.get(k.HORIZONTAL_POD_AUTOSCALERS, "default", "a"))["status"]
        cpu = {"name": "cpu", "current": {"averageUtilization": percent}}
        assert in_v2["currentMetrics"] == [{"type": "Resource", "resource": cpu}]
        assert (await cluster.client.get(v1, "default", "a"))["status"] == status
