import asyncio

import pytest

from hushkube.api.kinds import (
    CLUSTER_ROLES,
    CONFIG_MAPS,
    CUSTOM_RESOURCE_DEFINITIONS,
    DEPLOYMENTS,
    EVENTS,
    NAMESPACES,
    PODS,
    SERVICE_ACCOUNTS,
    Kind,
)
from hushkube.api.objects import find_condition
from hushkube.client import informer
from hushkube.controllers.framework.dynamic_informers import SYNC_TIMEOUT_SECONDS
from tests.rigs.workloads import Shop, names, node, owners, pod, running_shop, said, workload

pytestmark = pytest.mark.virtual_time


WIDGETS = Kind("shop.test", "v1", "widgets", "Widget")
DEFINITION = {
    "metadata": {"name": "widgets.shop.test"},
    "spec": {
        "group": "shop.test",
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
}
WIDGET = {"apiVersion": "shop.test/v1", "kind": "Widget", "metadata": {"name": "widget"}}


def reference(owner):
    identity = {field: owner["metadata"][field] for field in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "blockOwnerDeletion": True, **identity}


async def owned(shop, name, *by, kind=CONFIG_MAPS, **metadata):
    head = {"apiVersion": kind.api_version, "kind": kind.name}
    return await shop.create(
        kind, {**head, "metadata": {"name": name, "ownerReferences": [*map(reference, by)], **metadata}}
    )


def maps(shop):
    return [name for name in names(shop.all(CONFIG_MAPS)) if name != "kube-root-ca.crt"]


async def test_deletion_reaches_grandchildren_also_if_it_happened_while_nothing_ran():
    async with running_shop() as shop:
        await owned(shop, "grandchild", await owned(shop, "child", await owned(shop, "top")))
        await shop.client.delete(CONFIG_MAPS, "shop", "top")
        await shop.cluster.restart()
        await shop.wait()
        assert maps(shop) == []


async def test_an_object_lives_as_long_as_one_of_its_owners():
    async with running_shop() as shop:
        await owned(shop, "child", await owned(shop, "a"), await owned(shop, "b"))
        await shop.delete(CONFIG_MAPS, "a")
        assert owners(shop.get(CONFIG_MAPS, "child")) == [("ConfigMap", "b")]
        await shop.delete(CONFIG_MAPS, "b")
        assert maps(shop) == []


async def test_a_successor_of_the_same_name_is_not_the_owner():
    async with running_shop() as shop:
        first = await owned(shop, "top")
        await shop.delete(CONFIG_MAPS, "top")
        await owned(shop, "top")
        await owned(shop, "child", first)
        assert maps(shop) == ["top"] and not shop.events("OwnerRefInvalidNamespace")


async def test_foreground_deletion_waits_for_the_whole_chain():
    async with running_shop() as shop:
        await owned(
            shop, "grandchild", await owned(shop, "child", await owned(shop, "top")), finalizers=["shop.test/hold"]
        )
        await shop.delete(CONFIG_MAPS, "top", propagationPolicy="Foreground")
        assert maps(shop) == ["child", "grandchild", "top"]
        await shop.patch(CONFIG_MAPS, "grandchild", {"metadata": {"finalizers": None}})
        assert maps(shop) == []


async def test_foreground_deletion_breaks_a_cycle():
    async with running_shop() as shop:
        second = await owned(shop, "b", await owned(shop, "a"))
        await shop.patch(CONFIG_MAPS, "a", {"metadata": {"ownerReferences": [reference(second)]}})
        await shop.delete(CONFIG_MAPS, "a", propagationPolicy="Foreground")
        assert maps(shop) == []


async def test_orphans_stay():
    async with running_shop() as shop:
        await owned(shop, "child", await owned(shop, "top"))
        await shop.delete(CONFIG_MAPS, "top", propagationPolicy="Orphan")
        assert maps(shop) == ["child"] and not owners(shop.get(CONFIG_MAPS, "child"))


async def test_orphans_stay_however_long_it_takes_to_hear_of_very_many_pods(monkeypatch):
    subscribe_in_turns = informer.Informer.subscribe_in_turns

    async def slowly(self, handler):
        await asyncio.sleep(2 * SYNC_TIMEOUT_SECONDS)
        await subscribe_in_turns(self, handler)

    monkeypatch.setattr(informer, "LARGE_FROM", 1)
    monkeypatch.setattr(informer.Informer, "subscribe_in_turns", slowly)
    async with running_shop() as shop:
        metadata = {"name": "child", "ownerReferences": [reference(await owned(shop, "top"))]}
        await shop.create(PODS, {**pod("child"), "metadata": metadata})
        await shop.cluster.restart()
        await shop.delete(CONFIG_MAPS, "top", propagationPolicy="Orphan")
        assert maps(shop) == ["top"]
        await shop.wait(3 * SYNC_TIMEOUT_SECONDS)
        assert maps(shop) == [] and not owners(shop.get(PODS, "child"))


async def test_a_cluster_scoped_object_cannot_have_a_namespaced_owner():
    async with running_shop() as shop:
        await owned(shop, "role", await owned(shop, "top"), kind=CLUSTER_ROLES)
        await shop.delete(CONFIG_MAPS, "top")
        assert shop.get(CLUSTER_ROLES, "role") and shop.events("OwnerRefInvalidNamespace")


async def test_an_owner_in_another_namespace_counts_as_gone_and_an_event_says_so():
    async with running_shop() as shop:
        top = await owned(Shop(shop.cluster, "default"), "top")
        await owned(shop, "child", top)
        [event] = shop.events("OwnerRefInvalidNamespace")
        assert maps(shop) == [] and event["involvedObject"]["name"] == "child"
        assert event["message"] == (
            f"ownerRef [v1/ConfigMap, namespace: shop, name: top, uid: {top['metadata']['uid']}] "
            'does not exist in namespace "shop"'
        )


async def test_an_owner_of_an_unknown_kind_is_judged_once_its_kind_is_served():
    async with running_shop() as shop:
        await owned(shop, "child", {**WIDGET, "metadata": {"name": "widget", "uid": "long-gone"}})
        assert maps(shop) == ["child"]
        await shop.create(CUSTOM_RESOURCE_DEFINITIONS, DEFINITION)
        assert maps(shop) == []


async def test_custom_objects_own_and_are_owned_also_after_their_definition_is_made_again():
    async with running_shop() as shop:
        for doomed in ((CUSTOM_RESOURCE_DEFINITIONS, "widgets.shop.test"), (CONFIG_MAPS, "top")):
            await shop.create(CUSTOM_RESOURCE_DEFINITIONS, DEFINITION)
            top = shop.get(CONFIG_MAPS, "top") or await owned(shop, "top")
            await owned(shop, "child", await owned(shop, "widget", top, kind=WIDGETS))
            assert "child" in maps(shop)
            await shop.delete(*doomed)
            assert "child" not in maps(shop)


async def test_a_namespace_is_emptied_pods_first_and_says_what_remains():
    async with running_shop() as shop:
        await shop.create(CUSTOM_RESOURCE_DEFINITIONS, DEFINITION)
        await owned(shop, "widget", kind=WIDGETS, finalizers=["shop.test/hold"])
        await shop.add_nodes(node("a"))
        await shop.create(DEPLOYMENTS, workload(1))
        await shop.delete(NAMESPACES, "shop")
        assert shop.all(DEPLOYMENTS) and shop.all(CONFIG_MAPS)
        await shop.delete(PODS, names(shop.all(PODS))[0], gracePeriodSeconds=0)
        remaining = find_condition(shop.get(NAMESPACES, "shop"), "NamespaceContentRemaining")["message"]
        assert remaining == "Some resources are remaining: widgets.shop.test has 1 resource instances"
        assert said(shop.get(NAMESPACES, "shop"), "NamespaceFinalizersRemaining") == ("True", "SomeFinalizersRemain")
        assert await shop.is_silent()
        await shop.patch(WIDGETS, "widget", {"metadata": {"finalizers": None}})
        assert shop.get(NAMESPACES, "shop") is None and not shop.all(EVENTS)


async def test_the_default_account_and_the_root_certificate_are_put_back():
    async with running_shop() as shop:
        certificate = shop.get(CONFIG_MAPS, "kube-root-ca.crt")["data"]
        await shop.delete(SERVICE_ACCOUNTS, "default")
        await shop.patch(CONFIG_MAPS, "kube-root-ca.crt", {"data": {"ca.crt": "forged"}})
        assert (
            shop.get(SERVICE_ACCOUNTS, "default") and shop.get(CONFIG_MAPS, "kube-root-ca.crt")["data"] == certificate
        )
