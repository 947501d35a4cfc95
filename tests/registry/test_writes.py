import asyncio

import pytest

from hushkube.api import kinds as k
from hushkube.api.objects import parse_time, with_fields, with_metadata
from hushkube.api.status import AlreadyExists, BadRequest, Conflict, Forbidden, Invalid, NotFound, TooManyRequests
from hushkube.auth.identity import ADMIN
from hushkube.registry.call import Call
from hushkube.registry.deletion import marked_for_deletion
from hushkube.registry.traits import traits_of
from tests.rigs.bodies import define, definition, named, names, pod
from tests.rigs.cluster import running_cluster

pytestmark = pytest.mark.virtual_time


async def test_simultaneous_patches_of_one_object_all_land():
    async with running_cluster("") as cluster:
        await cluster.client.create(k.CONFIG_MAPS, named("a"))
        patches = (cluster.client.patch(k.CONFIG_MAPS, "default", "a", {"data": {f"k{n}": "v"}}) for n in range(100))
        assert [len(obj["data"]) for obj in await asyncio.gather(*patches)] == list(range(1, 101))


async def test_a_write_that_changes_nothing_takes_no_revision():
    async with running_cluster("") as cluster:
        made = await cluster.client.create(k.PODS, pod("a"))
        before = cluster.revision
        await asyncio.sleep(5)
        assert await cluster.client.update(k.PODS, made) == made
        assert (
            await cluster.client.patch(k.PODS, "default", "a", {"status": {"phase": "Pending"}}, subresource="status")
            == made
        )
        assert (cluster.revision, cluster.env.metrics.total("hushkube_noop_writes_total")) == (before, 2)


async def test_a_restart_writes_nothing():
    async with running_cluster() as cluster:
        await asyncio.sleep(5)
        before = cluster.revision
        await cluster.restart()
        await asyncio.sleep(3600)
        assert cluster.revision == before


async def test_a_status_write_shares_the_spec_and_replicas_share_theirs():
    async with running_cluster("") as cluster:
        owner = [{"apiVersion": "v1", "kind": "X", "name": "x", "uid": "0-abcde", "controller": True}]
        one, two = [
            await cluster.client.create(k.PODS, with_metadata(pod(name), ownerReferences=owner)) for name in "ab"
        ]
        changed = await cluster.client.patch(
            k.PODS, "default", "a", {"status": {"phase": "Running"}}, subresource="status"
        )
        assert one["spec"] is two["spec"] is changed["spec"]


async def test_a_write_meant_for_an_earlier_state_or_an_earlier_object_conflicts():
    async with running_cluster("") as cluster:
        client = cluster.client
        first = await client.create(k.CONFIG_MAPS, named("a"))
        with pytest.raises(AlreadyExists):
            await client.create(k.CONFIG_MAPS, named("a"))
        await client.delete(k.CONFIG_MAPS, "default", "a")
        await client.create(k.CONFIG_MAPS, named("a"))
        uid = first["metadata"]["uid"]
        for write in (
            client.update(k.CONFIG_MAPS, with_metadata(first, uid=None)),
            client.update(k.CONFIG_MAPS, with_metadata(first, resourceVersion=None)),
            client.patch(k.CONFIG_MAPS, "default", "a", {"metadata": {"uid": uid}}),
            client.delete(k.CONFIG_MAPS, "default", "a", {"preconditions": {"uid": uid}}),
        ):
            with pytest.raises(Conflict):
                await write


async def test_a_client_cannot_set_what_the_server_owns():
    async with running_cluster("") as cluster:
        past = "2001-01-01T00:00:00Z"
        made = await cluster.client.create(
            k.CONFIG_MAPS, named("a", uid="mine", creationTimestamp=past, deletionTimestamp=past)
        )
        assert not {"mine", past} & {value for value in made["metadata"].values() if isinstance(value, str)}
        assert await cluster.client.update(k.CONFIG_MAPS, with_metadata(made, creationTimestamp=past)) == made
        with pytest.raises(Invalid):
            await cluster.client.update(k.CONFIG_MAPS, with_metadata(made, deletionTimestamp=past))


async def test_a_wrong_type_is_never_stored():
    async with running_cluster("") as cluster:
        await cluster.client.create(k.PODS, pod("a"))
        before = cluster.revision
        with pytest.raises(BadRequest, match=r"spec\.containers"):
            await cluster.client.create(k.PODS, pod("b", containers="app"))
        with pytest.raises(Invalid, match=r"status\.conditions"):
            await cluster.client.patch(k.PODS, "default", "a", {"status": {"conditions": [7]}}, subresource="status")
        assert cluster.revision == before


async def test_a_lease_is_created_by_put_and_then_needs_its_revision():
    async with running_cluster("") as cluster:
        await cluster.client.update(k.LEASES, named("a"))
        with pytest.raises(Invalid, match="must be specified for an update"):
            await cluster.client.update(k.LEASES, named("a"))
        with pytest.raises(NotFound):
            await cluster.client.update(k.SECRETS, named("a"))


async def test_nothing_lands_in_a_namespace_once_its_deletion_is_under_way():
    async with running_cluster("") as cluster:
        await cluster.client.create(k.NAMESPACES, named("doomed", ""))
        deleting = cluster.client.delete(k.NAMESPACES, "", "doomed")
        creating = cluster.client.create(k.SECRETS, named("a", "doomed"))
        _, refusal = await asyncio.gather(deleting, creating, return_exceptions=True)
        assert isinstance(refusal, Forbidden) and refusal.has_cause("NamespaceTerminating")
        with pytest.raises(Forbidden):
            await cluster.client.delete(k.NAMESPACES, "", "kube-system")


def test_a_second_deletion_only_ever_brings_the_deadline_forward():
    bound = {**pod("a", nodeName="n", terminationGracePeriodSeconds=30), "status": {}}

    def deadline(*graces):
        obj = bound
        for step, grace in enumerate(graces):
            obj = marked_for_deletion(obj, {"gracePeriodSeconds": grace}, traits_of(k.PODS), now=1000 + step)
        return parse_time(obj["metadata"]["deletionTimestamp"])

    assert [deadline(None), deadline(None, 60), deadline(None, 5), deadline(None, None), deadline(-1)] == [
        1030,
        1030,
        1005,
        1030,
        1001,
    ]


@pytest.mark.parametrize(
    ("kind", "options", "present", "expected"),
    [
        (k.REPLICA_SETS, {}, [], None),
        (k.REPLICATION_CONTROLLERS, {}, [], ["orphan"]),
        (k.REPLICATION_CONTROLLERS, {"propagationPolicy": "Background"}, [], None),
        (k.REPLICA_SETS, {"orphanDependents": True}, ["a/b"], ["a/b", "orphan"]),
        (k.REPLICA_SETS, {"propagationPolicy": "Foreground"}, ["orphan"], ["foregroundDeletion"]),
        (k.JOBS, {}, ["foregroundDeletion"], ["foregroundDeletion"]),
    ],
)
def test_the_propagation_policy_becomes_a_finalizer(kind, options, present, expected):
    assert (
        marked_for_deletion(named("a", finalizers=present), options, traits_of(kind), 0)["metadata"].get("finalizers")
        == expected
    )


async def test_a_dry_run_reserves_and_stores_nothing():
    async with running_cluster("") as cluster:
        service = {**named("a"), "spec": {"ports": [{"port": 80}], "clusterIP": "10.96.7.7"}}
        before = cluster.revision
        await cluster.registry.post(Call(ADMIN, k.SERVICES, "default", dry_run=True), service)
        assert cluster.revision == before
        assert await cluster.client.create(k.SERVICES, with_metadata(service, name="b"))


async def test_evictions_stop_at_the_budget():
    async with running_cluster("") as cluster:
        client = cluster.client
        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        for name in "abc":
            await client.create(k.PODS, pod(name, labels={"app": "web"}))
            await client.patch(k.PODS, "default", name, {"status": ready}, subresource="status")
        spec = {"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}}
        budget = await client.create(k.POD_DISRUPTION_BUDGETS, {**named("b"), "spec": spec})
        status = {"observedGeneration": 1, "disruptionsAllowed": 1, "currentHealthy": 3, "desiredHealthy": 2}
        await client.update(k.POD_DISRUPTION_BUDGETS, with_fields(budget, status=status), "status")
        evictions = (client.post(k.PODS, "default", name, "eviction", named(name)) for name in "abc")
        outcomes = await asyncio.gather(*evictions, return_exceptions=True)
        assert [isinstance(outcome, TooManyRequests) for outcome in outcomes] == [False, True, True]
        assert names(await client.list(k.PODS)) == ["b", "c"]


async def test_an_eviction_leaves_alone_a_pod_that_has_taken_the_name_meanwhile():
    async with running_cluster("") as cluster:
        client = cluster.client
        await client.create(k.PODS, pod("a"))
        await client.patch(k.PODS, "default", "a", {"status": {"phase": "Running"}}, subresource="status")
        budget = await client.create(k.POD_DISRUPTION_BUDGETS, {**named("b"), "spec": {"selector": {}}})
        status = {"observedGeneration": 1, "disruptionsAllowed": 1}
        await client.update(k.POD_DISRUPTION_BUDGETS, with_fields(budget, status=status), "status")
        async with cluster.registry.store.lock(k.POD_DISRUPTION_BUDGETS, ("default", "b")):
            eviction = asyncio.create_task(client.post(k.PODS, "default", "a", "eviction", named("a")))
            await asyncio.sleep(1)  # virtual time passes only once the eviction waits for the budget
            await client.delete(k.PODS, "default", "a")
            successor = await client.create(k.PODS, pod("a"))
        with pytest.raises(Conflict, match="UID"):
            await eviction
        assert await client.get(k.PODS, "default", "a") == successor


@pytest.mark.virtual_time
async def test_the_local_client_updates_a_scale_as_a_scale():
    async with running_cluster("") as cluster:
        (widgets,) = await define(cluster, definition())
        await cluster.client.create(widgets, {**named("a"), "spec": {"size": 1, "colour": "red"}})
        scale = await cluster.client.update(widgets, {**named("a"), "spec": {"replicas": 3}}, "scale")
        assert (scale["kind"], scale["spec"]) == ("Scale", {"replicas": 3})
        assert (await cluster.client.get(widgets, "default", "a"))["spec"] == {"size": 3, "colour": "red"}
