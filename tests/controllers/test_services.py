import pytest

from hushkube.api.kinds import ENDPOINT_SLICES, ENDPOINTS, NODES, PODS, REPLICA_SETS, SERVICES
from tests.rigs.bodies import named
from tests.rigs.workloads import ZONE, names, node, pod, running_shop, workload

pytestmark = pytest.mark.virtual_time


def service(**spec):
    return {"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}], **spec}}


def sliced(shop):
    endpoints = (endpoint for each in shop.all(ENDPOINT_SLICES) for endpoint in each["endpoints"] or ())
    return {each["addresses"][0]: [name for name, value in each["conditions"].items() if value] for each in endpoints}


def listed(shop):
    subsets = shop.get(ENDPOINTS, "web").get("subsets", ())
    return {
        each["ip"]: side
        for subset in subsets
        for side in ("addresses", "notReadyAddresses")
        for each in subset.get(side, ())
    }


async def test_addresses_follow_readiness_termination_and_labels():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(SERVICES, service())
        assert (len(shop.all(ENDPOINT_SLICES)), sliced(shop), listed(shop)) == (1, {}, {})
        await shop.create(PODS, pod("one"))
        await shop.report("one", ready=False, podIP="10.1.0.1")
        assert (sliced(shop), listed(shop)) == ({"10.1.0.1": []}, {"10.1.0.1": "notReadyAddresses"})
        await shop.report("one")
        assert (sliced(shop), listed(shop)) == ({"10.1.0.1": ["ready", "serving"]}, {"10.1.0.1": "addresses"})
        await shop.delete(PODS, "one")
        assert (sliced(shop), listed(shop)) == ({"10.1.0.1": ["serving", "terminating"]}, {})
        await shop.patch(PODS, "one", {"metadata": {"labels": {"app": "debug"}}})
        assert (len(shop.all(ENDPOINT_SLICES)), sliced(shop)) == (1, {})
        await shop.delete(SERVICES, "web")
        assert not shop.all(ENDPOINT_SLICES) and not shop.all(ENDPOINTS)


async def test_named_ports_that_differ_get_slices_of_their_own_with_zones():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        for number in (1, 2):
            await shop.create(
                PODS, pod(f"p{number}", container={"ports": [{"name": "site", "containerPort": 8000 + number}]})
            )
            await shop.report(f"p{number}", podIP=f"10.1.0.{number}")
        await shop.create(SERVICES, service(ports=[{"port": 80, "targetPort": "site"}]))
        await shop.patch(NODES, "a", {"metadata": {"labels": {ZONE: "west"}}})
        found = {each["ports"][0]["port"]: each["endpoints"][0]["zone"] for each in shop.all(ENDPOINT_SLICES)}
        assert found == {8001: "west", 8002: "west"} and len(shop.get(ENDPOINTS, "web")["subsets"]) == 2
        await shop.set(SERVICES, "web", ports=[{"port": 80, "targetPort": 90}])
        assert [len(each["endpoints"]) for each in shop.all(ENDPOINT_SLICES)] == [2]


async def test_one_pods_change_rewrites_one_slice_and_a_restart_none():
    async with running_shop(hollow_nodes=3) as shop:
        await shop.create(SERVICES, service())
        await shop.create(REPLICA_SETS, workload(210))
        await shop.wait(5)
        assert sorted(len(each["endpoints"]) for each in shop.all(ENDPOINT_SLICES)) == [10, 100, 100]
        before = shop.all(ENDPOINT_SLICES)
        await shop.cluster.restart()
        await shop.wait(5)
        await shop.set(REPLICA_SETS, "web", replicas=209)
        await shop.wait(5)
        assert sum(each not in before for each in shop.all(ENDPOINT_SLICES)) == 1 and len(listed(shop)) == 209


async def test_what_others_delete_or_spoil_is_put_right():
    async with running_shop() as shop:
        await shop.create(PODS, pod("one"))
        await shop.report("one", ready=False, podIP="10.1.0.1")
        await shop.create(SERVICES, service(publishNotReadyAddresses=True))
        await shop.delete(ENDPOINT_SLICES, names(shop.all(ENDPOINT_SLICES))[0])
        await shop.patch(ENDPOINTS, "web", {"subsets": None})
        assert (sliced(shop), listed(shop)) == ({"10.1.0.1": ["ready"]}, {"10.1.0.1": "addresses"})


async def test_handwritten_endpoints_are_kept_and_mirrored():
    async with running_shop() as shop:
        await shop.create(SERVICES, service(selector=None))
        subsets = [{"addresses": [{"ip": "10.9.0.1"}], "ports": [{"port": 5432}]}]
        await shop.create(ENDPOINTS, {"metadata": {"name": "web"}, "subsets": subsets})
        assert (sliced(shop), listed(shop)) == ({"10.9.0.1": ["ready"]}, {"10.9.0.1": "addresses"})
        await shop.set(SERVICES, "web", selector={"app": "web"})
        assert (sliced(shop), listed(shop)) == ({}, {})


async def test_changes_to_many_addresses_share_writes_and_none_is_lost():
    async def add(numbers, pause):
        for n in numbers:
            await shop.client.create(PODS, {**pod("any"), **named(f"p{n}", shop.namespace, labels={"app": "web"})})
            await shop.client.patch(
                PODS, shop.namespace, f"p{n}", {"status": {"podIP": f"10.1.0.{n}"}}, subresource="status"
            )
            await shop.wait(pause)
        await shop.wait()

    async with running_shop("endpoint") as shop:
        await add(range(1, 121), 0)
        await shop.create(SERVICES, service())
        writes = shop.watch(ENDPOINTS, len)
        await add(range(121, 181), 0.001)
        assert len(writes) < 10
        assert listed(shop).keys() == {f"10.1.0.{n}" for n in range(1, 181)}
