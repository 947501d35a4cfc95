import asyncio
from contextlib import asynccontextmanager

import pytest

from hushkube.api import kinds as k
from hushkube.api.cel.admission import stored_condition
from hushkube.api.status import ApiError, InternalError
from hushkube.base.memo import TURNOVER_BYTES, memos
from hushkube.registry.webhook_client import _trusting
from tests.rigs.bodies import named, pod
from tests.rigs.cluster import running_cluster
from tests.rigs.waiting import eventually
from tests.rigs.webhook import allow, patching, serving_webhooks

MUTATING = k.MUTATING_WEBHOOK_CONFIGURATIONS
VALIDATING = k.VALIDATING_WEBHOOK_CONFIGURATIONS


@asynccontextmanager
async def hooked(folder):
    async with serving_webhooks(folder) as hooks, running_cluster("") as cluster:

        async def install(kind, *webhooks):
            await cluster.client.create(kind, {**named("hooks", ""), "webhooks": list(webhooks)})

        yield cluster.client, hooks, install


def deny(_):
    return {"allowed": False, "status": {"code": 409, "message": "not today"}}


async def test_an_injected_container_is_defaulted_and_seen_by_a_hook_that_asks_again(tmp_path):
    async with hooked(tmp_path) as (client, hooks, install):

        def count(request):
            total = str(len(request["object"]["spec"]["containers"]))
            return patching({"op": "add", "path": "/metadata/labels", "value": {"containers": total}})

        def inject(_):
            return patching({"op": "add", "path": "/spec/containers/-", "value": {"name": "side", "image": "side"}})

        await install(
            MUTATING,
            hooks.hook("count", count, ["pods"], reinvocationPolicy="IfNeeded"),
            hooks.hook("inject", inject, ["pods"]),
        )
        made = await client.create(k.PODS, pod("a"))
        side = made["spec"]["containers"][1]
        assert [name for name, _ in hooks.requests] == ["count", "inject", "count"]
        assert (
            made["metadata"]["labels"] == {"containers": "2"}
            and side["imagePullPolicy"] == "Always"
            and side["volumeMounts"]
        )


@pytest.mark.parametrize(
    "narrowing",
    [
        {"objectSelector": {"matchLabels": {"checked": "yes"}}},
        {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-public"}}},
        {
            "matchConditions": [
                {"name": "named", "expression": "object.metadata.name == 'caught' && request.operation == 'CREATE'"}
            ]
        },
    ],
)
async def test_a_hook_sees_only_what_it_selects(tmp_path, narrowing):
    async with hooked(tmp_path) as (client, hooks, install):
        await install(VALIDATING, hooks.hook("deny", deny, **narrowing))
        await client.create(k.CONFIG_MAPS, named("free"))
        with pytest.raises(ApiError, match=r'"deny\.shop\.test" denied the request: not today') as refusal:
            await client.create(k.CONFIG_MAPS, named("caught", "kube-public", labels={"checked": "yes"}))
        assert refusal.value.code == 409 and len(hooks.requests) == 1


async def test_deletion_and_scaling_are_reviewed_with_their_own_objects(tmp_path):
    async with hooked(tmp_path) as (client, hooks, install):
        template = {"metadata": {"labels": {"a": "b"}}, "spec": pod("")["spec"]}
        await client.create(k.REPLICATION_CONTROLLERS, {**named("a"), "spec": {"template": template}})
        await install(VALIDATING, hooks.hook("look", allow, ["replicationcontrollers/*"], ["*"]))
        await client.patch(k.REPLICATION_CONTROLLERS, "default", "a", {"spec": {"replicas": 3}}, subresource="scale")
        await client.delete(k.REPLICATION_CONTROLLERS, "default", "a")
        scaling, deleting = (request for _, request in hooks.requests)
        assert (scaling["kind"]["kind"], scaling["object"]["spec"], scaling["subResource"]) == (
            "Scale",
            {"replicas": 3},
            "scale",
        )
        assert (deleting["operation"], deleting["object"], deleting["oldObject"]["spec"]["replicas"]) == (
            "DELETE",
            None,
            3,
        )


async def test_a_slow_hook_holds_up_no_other_write_to_the_same_object(tmp_path):
    async with hooked(tmp_path) as (client, hooks, install):
        release = asyncio.Event()

        async def dawdle(request):
            if "slow" in request["object"].get("data", {}):
                await release.wait()
            return allow(request)

        await client.create(k.CONFIG_MAPS, named("a"))
        await install(VALIDATING, hooks.hook("dawdle", dawdle))
        slow = asyncio.create_task(client.patch(k.CONFIG_MAPS, "default", "a", {"data": {"slow": "1"}}))
        await eventually(lambda: hooks.requests)
        assert (await client.patch(k.CONFIG_MAPS, "default", "a", {"data": {"quick": "1"}}))["data"] == {"quick": "1"}
        release.set()
        assert (await slow)["data"] == {"quick": "1", "slow": "1"}


@pytest.mark.parametrize(
    "answer", [lambda _: asyncio.Future(), lambda _: {"allowed": True, "uid": "another"}], ids=["mute", "confused"]
)
async def test_the_failure_policy_decides_what_a_broken_hook_means(tmp_path, answer):
    async with hooked(tmp_path) as (client, hooks, install):
        lenient = hooks.hook("lenient", answer, ["secrets"], timeoutSeconds=1, failurePolicy="Ignore")
        await install(MUTATING, hooks.hook("strict", answer, timeoutSeconds=1), lenient)
        creates = (client.create(kind, named("a")) for kind in (k.CONFIG_MAPS, k.SECRETS))
        refused, made = await asyncio.gather(*creates, return_exceptions=True)
        assert (
            isinstance(refused, InternalError)
            and "failed calling webhook" in refused.message
            and made["kind"] == "Secret"
        )


async def test_a_hook_behind_a_service_is_reached_through_its_ready_endpoints(tmp_path):
    async with hooked(tmp_path) as (client, hooks, install):
        hook = hooks.hook("look", allow)
        hook["clientConfig"] = {
            "caBundle": hooks.bundle,
            "service": {"namespace": "default", "name": "hook", "path": "/look"},
        }
        await install(VALIDATING, hook)
        await client.create(k.SERVICES, {**named("hook"), "spec": {"ports": [{"port": 443}]}})
        with pytest.raises(InternalError, match="no endpoints available"):
            await client.create(k.CONFIG_MAPS, named("a"))
        subset = {"addresses": [{"ip": "127.0.0.1"}], "ports": [{"port": hooks.port}]}
        await client.create(k.ENDPOINTS, {**named("hook"), "subsets": [subset]})
        await client.create(k.CONFIG_MAPS, named("a"))
        assert len(hooks.requests) == 1


async def test_an_eviction_is_reviewed_once_and_not_again_as_a_deletion(tmp_path):
    async with hooked(tmp_path) as (client, hooks, install):
        await client.create(k.PODS, pod("a"))
        await install(VALIDATING, hooks.hook("look", allow, ["pods/*"], ["*"]))
        await client.post(k.PODS, "default", "a", "eviction", named("a"))
        assert [(request["operation"], request["kind"]["kind"]) for _, request in hooks.requests] == [
            ("CREATE", "Eviction")
        ]
        assert await client.list(k.PODS) == []


async def test_a_hook_may_rename_a_new_object(tmp_path):
    async with hooked(tmp_path) as (client, hooks, install):
        await install(
            MUTATING, hooks.hook("name", lambda _: patching({"op": "add", "path": "/metadata/name", "value": "b"}))
        )
        made = await client.create(k.CONFIG_MAPS, named("a"))
        assert await client.get(k.CONFIG_MAPS, "default", "b") == made


async def test_bundles_and_conditions_are_forgotten_once_enough_large_objects_have_passed(tmp_path):
    caches = (_trusting, stored_condition)
    async with hooked(tmp_path) as (client, hooks, install):
        memos.clear()
        await install(VALIDATING, hooks.hook("look", allow, matchConditions=[{"name": "all", "expression": "true"}]))
        await client.create(k.CONFIG_MAPS, named("a"))
        assert all(cache.cache_info().currsize for cache in caches)
        memos.note(TURNOVER_BYTES + 1)
        assert [cache.cache_info().currsize for cache in caches] == [0, 0]
        await client.create(k.CONFIG_MAPS, named("b"))
        assert len(hooks.requests) == 2
