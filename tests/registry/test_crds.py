import asyncio

import pytest

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS as DEFINITIONS
from hushkube.api.kinds import NAMESPACES, SECRETS
from hushkube.api.objects import find_condition, has_condition
from hushkube.api.status import Forbidden, InternalError
from hushkube.api.strategy import PatchType
from tests.rigs.bodies import define, definition, named, names
from tests.rigs.cluster import running_cluster
from tests.rigs.waiting import eventually
from tests.rigs.webhook import serving_webhooks


@pytest.mark.virtual_time
async def test_deleting_a_definition_deletes_its_objects_and_then_ends_their_watches():
    async with running_cluster("") as cluster:
        client = cluster.client
        registry = cluster.registry
        (widgets,) = await define(cluster, definition())
        await client.create(widgets, named("plain"))
        await client.create(widgets, named("held", finalizers=["shop.test/hold"]))
        watch = registry.watch(widgets, registry.select(widgets))
        with watch.following(cluster.revision):
            await client.delete(DEFINITIONS, "", "widgets.shop.test")
            await asyncio.sleep(1)
            assert names(await client.list(widgets)) == ["held"]
            with pytest.raises(Forbidden, match="definition is terminating"):
                await client.create(widgets, named("late"))
            await client.patch(widgets, "default", "held", {"metadata": {"finalizers": None}})
            await eventually(lambda: not registry.store[DEFINITIONS].objects)
            deleted = [seen.obj for seen in await watch.read() if seen.type == "DELETED"]
            assert names(deleted) == ["plain", "held"] and watch.ended
        assert registry.catalog.find("shop.test", "v1", "widgets") is None


@pytest.mark.virtual_time
async def test_a_name_that_is_taken_is_accepted_once_it_is_free():
    async with running_cluster("") as cluster:
        stored = cluster.registry.store[DEFINITIONS]
        await define(cluster, definition())
        await cluster.client.create(DEFINITIONS, definition("gadgets"))
        verdict = await eventually(lambda: find_condition(stored.get("", "gadgets.shop.test"), "NamesAccepted"))
        assert verdict["status"] == "False" and cluster.registry.catalog.find("shop.test", "v1", "gadgets") is None
        await cluster.client.delete(DEFINITIONS, "", "widgets.shop.test")
        await eventually(lambda: has_condition(stored.get("", "gadgets.shop.test"), "Established"))


@pytest.mark.virtual_time
async def test_custom_objects_survive_a_restart_and_are_scaled_collected_and_swept():
    async with running_cluster() as cluster:
        client = cluster.client
        (widgets,) = await define(cluster, definition())
        await client.create(NAMESPACES, named("doomed", ""))
        await client.create(widgets, named("swept", "doomed"))
        owner = await client.create(widgets, {**named("owner"), "spec": {"size": 1, "flag": 1}})
        reference = {"apiVersion": "shop.test/v1", "kind": "Widget", "name": "owner", "uid": owner["metadata"]["uid"]}
        await client.create(SECRETS, named("owned", ownerReferences=[reference]))
        await cluster.restart()
        await client.patch(widgets, "default", "owner", {"spec": {"replicas": 4}}, subresource="scale")
        await client.patch(widgets, "default", "owner", {"spec": {"flag": True}})
        spec = (await client.get(widgets, "default", "owner"))["spec"]
        assert spec["size"] == 4 and spec["flag"] is True
        await client.delete(widgets, "default", "owner")
        await client.delete(NAMESPACES, "", "doomed")
        await eventually(
            lambda: not cluster.registry.store[widgets].objects and not cluster.registry.store[SECRETS].objects
        )


@pytest.mark.virtual_time
async def test_a_default_added_later_shows_in_old_objects():
    async with running_cluster("") as cluster:
        (widgets,) = await define(cluster, definition())
        await cluster.client.create(widgets, named("a"))
        added = {"colour": {"type": "string", "default": "red"}}
        step = {"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/properties", "value": added}
        await cluster.client.patch(DEFINITIONS, "", "widgets.shop.test", [step], how=PatchType.JSON)
        assert (await cluster.client.get(widgets, "default", "a"))["colour"] == "red"


async def test_a_webhook_converts_between_versions(tmp_path):
    def convert(request):
        factor = 10 if request["desiredAPIVersion"].endswith("v2") else 0.1
        if any(obj["spec"]["size"] == 0 for obj in request["objects"]):
            return {"result": {"status": "Failure", "message": "too small"}}
        sizes = [{**obj, "spec": {"size": round(obj["spec"]["size"] * factor)}} for obj in request["objects"]]
        converted = [obj | {"apiVersion": request["desiredAPIVersion"]} for obj in sizes]
        return {"result": {"status": "Success"}, "convertedObjects": converted}

    async with serving_webhooks(tmp_path) as hooks, running_cluster("") as cluster:
        webhook = {"clientConfig": hooks.config("convert", convert), "conversionReviewVersions": ["v1"]}
        old, new = await define(
            cluster, definition(versions=("v1", "v2"), conversion={"strategy": "Webhook", "webhook": webhook})
        )
        client = cluster.client
        watch = cluster.registry.watch(new, cluster.registry.select(new))
        with watch.following(cluster.revision):
            await client.create(new, {**named("a"), "spec": {"size": 20}})
            await client.patch(old, "default", "a", {"spec": {"size": 3}})
            assert [seen.obj["spec"]["size"] for seen in await watch.read()] == [20, 30]
        assert [(obj["apiVersion"], obj["spec"]) for obj in await client.list(new)] == [("shop.test/v2", {"size": 30})]
        await client.create(old, {**named("b"), "spec": {"size": 0}})
        with pytest.raises(InternalError, match="too small"):
            await client.list(new)


@pytest.mark.virtual_time
async def test_a_deprecated_version_warns_in_its_own_words_or_names_a_better_one():
    body = definition(versions=("v1", "v1beta1", "v1alpha1", "v2"))
    versions = body["spec"]["versions"]
    versions[1] |= {"deprecated": True, "deprecationWarning": "move to v1 by May"}
    versions[2] |= {"deprecated": True}
    versions[3] |= {"deprecated": True}
    async with running_cluster("") as cluster:
        assert [cluster.registry.catalog.deprecation(kind) for kind in await define(cluster, body)] == [
            None,
            "move to v1 by May",
            "shop.test/v1alpha1 Widget is deprecated; use shop.test/v1 Widget",
            "shop.test/v2 Widget is deprecated",
        ]
