import asyncio
from contextlib import asynccontextmanager

import pytest

from hushkube.api import kinds
from hushkube.api.kinds import DEVICE_CLASSES, PODS, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS, RESOURCE_SLICES
from hushkube.api.objects import find_condition
from hushkube.api.status import Forbidden
from hushkube.client.diagnosis import verdict
from tests.rigs.devices import (
    DRIVER,
    claim_template,
    device,
    device_class,
    devices_of,
    from_template,
    gpus,
    pod_with,
    request,
    resource_claim,
    resource_slice,
    selecting,
)
from tests.rigs.workloads import HOSTNAME, is_serving, node, pod, running_shop, template, workload

pytestmark = pytest.mark.virtual_time

OWN = f"device.attributes['{DRIVER}']"


@asynccontextmanager
async def shop_with(*slices, hollow_nodes=0):
    """Without hollow nodes it has the nodes `a` and `b`."""
    async with running_shop(hollow_nodes=hollow_nodes) as shop:
        await shop.add_nodes(*(() if hollow_nodes else (node("a"), node("b"))))
        await shop.create(DEVICE_CLASSES, device_class())
        for each in slices:
            await shop.create(RESOURCE_SLICES, each)
        yield shop


async def place(shop, name, *requests, **devices):
    await shop.create(RESOURCE_CLAIMS, resource_claim(name, *requests, **devices))
    await shop.create(PODS, pod_with(name))
    return held(shop, name)


def held(shop, name):
    return devices_of(shop.get(RESOURCE_CLAIMS, name))


def message(shop, name):
    return find_condition(shop.get(PODS, name), "PodScheduled")["message"]


def why(shop, name):
    events = [each for each in shop.events() if each["involvedObject"]["name"] == name]
    return verdict(shop.get(PODS, name), events, None, 0, lambda _, claim: shop.get(RESOURCE_CLAIMS, claim))


def attempts(shop):
    return shop.cluster.env.metrics.total("scheduler_schedule_attempts_total")


async def test_no_device_is_given_twice_while_pods_come_and_go_and_the_server_restarts():
    slices = [resource_slice(f"hollow-{number}", gpus(4)) for number in range(3)]
    async with shop_with(*slices, resource_slice("net", gpus(3), allNodes=True), hollow_nodes=3) as shop:

        def given(claims):
            return [each for claim in claims for each in devices_of(claim)]

        await shop.create(RESOURCE_CLAIM_TEMPLATES, claim_template("gpu"))
        await shop.create(kinds.REPLICA_SETS, workload(20, template(resourceClaims=from_template())))
        for _ in range(3):
            seen = shop.watch(RESOURCE_CLAIMS, given)
            for _ in range(5):
                doomed = shop.cluster.env.random.sample(sorted(shop.placement()), 6)
                await asyncio.gather(
                    *(shop.client.delete(PODS, "shop", name) for name in doomed), return_exceptions=True
                )
                await shop.wait(2)
            assert seen and all(len(set(each)) == len(each) for each in seen)
            await shop.cluster.restart()
        await shop.wait(60)
        assert len(set(given(shop.all(RESOURCE_CLAIMS)))) == sum(map(is_serving, shop.all(PODS))) == 15
        assert len(shop.all(RESOURCE_CLAIMS)) == 20
        assert await shop.is_silent()


async def test_a_claim_is_shared_and_then_freed_with_its_last_pod():
    async with shop_with(resource_slice("b", gpus(1))) as shop:
        await shop.create(PODS, pod_with("first", "shared"))
        await shop.create(PODS, pod_with("second", "shared"))
        assert why(shop, "first") == 'It is waiting because the ResourceClaim "shared" does not exist.'
        await shop.create(RESOURCE_CLAIMS, resource_claim("shared"))
        assert shop.placement() == {"first": "b", "second": "b"}
        assert await place(shop, "other") == []
        assert "free devices that suit its ResourceClaims (other): 0/2 nodes" in why(shop, "other")
        await shop.delete(RESOURCE_CLAIMS, "shared")
        await shop.report("first", "Succeeded")
        assert [each["name"] for each in shop.status(RESOURCE_CLAIMS, "shared")["reservedFor"]] == ["second"]
        await shop.delete(PODS, "second", gracePeriodSeconds=0)
        assert shop.get(RESOURCE_CLAIMS, "shared") is None
        assert held(shop, "other") == ["b/gpu-0"]


async def test_a_change_wakes_only_the_pods_that_it_concerns():
    async with shop_with(resource_slice("a", [device("old", model="old")])) as shop:
        await place(shop, "choosy", request(f"{OWN}.model == 'new'"))
        await shop.create(PODS, pod("huge", cpu="99"))
        before = attempts(shop)
        await place(shop, "brief")
        await shop.delete(PODS, "brief", gracePeriodSeconds=0)
        await shop.create(RESOURCE_SLICES, resource_slice("nic", gpus(1), "nic.shop.test", allNodes=True))
        await shop.create(DEVICE_CLASSES, device_class("nic", "nic.shop.test"))
        assert attempts(shop) == before + 1
        await shop.create(RESOURCE_SLICES, resource_slice("b", [device("new", model="new")]))
        assert (attempts(shop), held(shop, "choosy")) == (before + 2, ["b/new"])


async def test_only_the_newest_generation_of_a_pool_counts_and_all_waits_for_the_whole_of_it():
    def part(name, generation, slices):
        return resource_slice(name, [device(name)], pool="a", generation=generation, slices=slices, nodeName="a")

    async with shop_with(part("old", 1, 1), part("new-1", 2, 2)) as shop:
        assert await place(shop, "every", request(allocationMode="All")) == []
        assert f"resource pool {DRIVER}/a is currently being updated" in why(shop, "every")
        await shop.create(RESOURCE_SLICES, part("new-2", 2, 2))
        assert held(shop, "every") == ["a/new-1", "a/new-2"]
        assert await place(shop, "late") == []


async def test_a_pod_follows_its_class_from_absent_and_faulty_to_sound():
    async with shop_with(resource_slice("a", gpus(1))) as shop:
        await place(shop, "web", request(of="late"))
        assert "device class late does not exist" in message(shop, "web")
        await shop.create(DEVICE_CLASSES, device_class("late", selectors=selecting(f"{OWN}.absent")))
        assert "class late: selector #0: CEL runtime error: no such key: absent" in message(shop, "web")
        assert await shop.is_silent()
        await shop.client.patch(DEVICE_CLASSES, "", "late", {"spec": {"selectors": None}})
        await shop.wait()
        assert shop.placement() == {"web": "a"}


async def test_a_claim_for_nothing_and_a_slice_of_nothing_are_no_obstacle():
    async with shop_with(resource_slice("a", [])) as shop:
        await shop.create(RESOURCE_CLAIMS, {"metadata": {"name": "empty"}, "spec": {}})
        for name in ("first", "second"):
            await shop.create(PODS, pod_with(name, "empty"))
        assert await place(shop, "wanting") == []
        assert shop.placement() == {"first": "a", "second": "b", "wanting": None}
        assert "2 cannot allocate all claims" in message(shop, "wanting")


async def test_an_unused_allocation_moves_to_where_the_pod_fits():
    async with shop_with(resource_slice("a", gpus(1)), resource_slice("b", gpus(1))) as shop:
        await shop.create(RESOURCE_CLAIMS, resource_claim("web"))
        result = {"request": "gpu", "driver": DRIVER, "pool": "a", "device": "gpu-0"}
        on_a = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]}
        status = {"allocation": {"devices": {"results": [result]}, "nodeSelector": on_a}}
        await shop.patch(RESOURCE_CLAIMS, "web", {"status": status}, "status")
        await shop.create(PODS, pod_with("web", nodeSelector={HOSTNAME: "b"}))
        assert (shop.placement(), held(shop, "web")) == ({"web": "b"}, ["b/gpu-0"])


async def test_a_hopeless_search_is_given_up_and_others_go_on():
    async with shop_with(resource_slice("a", gpus(64))) as shop:
        same = [{"matchAttribute": f"{DRIVER}/index", "requests": ["pair"]}]
        await place(shop, "hopeless", request(count=20), request(name="pair", count=2), constraints=same)
        assert "1 timed out trying to allocate devices" in message(shop, "hopeless")
        assert await place(shop, "plain") == ["a/gpu-0"]


async def test_a_pod_preempts_for_cpu_but_not_for_devices():
    async with shop_with(resource_slice("b", gpus(1))) as shop:
        await shop.create(kinds.PRIORITY_CLASSES, {"metadata": {"name": "high"}, "value": 10})
        for name in "ab":
            await shop.create(PODS, pod(f"on-{name}", cpu="4", nodeName=name, terminationGracePeriodSeconds=0))
        await place(shop, "low")
        await shop.create(RESOURCE_CLAIMS, resource_claim("high"))
        await shop.create(PODS, pod_with("high", cpu="1", priorityClassName="high"))
        assert shop.placement() == {"on-a": "a", "on-b": "b", "low": "b", "high": None}
        await shop.delete(PODS, "low", gracePeriodSeconds=0)
        assert shop.placement() == {"on-a": "a", "high": "b"}


async def test_a_claim_over_the_quota_is_made_once_there_is_room():
    async with shop_with(resource_slice("a", gpus(4))) as shop:
        hard = {"gpu.deviceclass.resource.k8s.io/devices": "3"}
        await shop.create(kinds.RESOURCE_QUOTAS, {"metadata": {"name": "few"}, "spec": {"hard": hard}})
        with pytest.raises(Forbidden, match="devices=32"):
            await shop.create(RESOURCE_CLAIMS, resource_claim("every", request(allocationMode="All")))
        for name in ("first", "second"):
            await shop.create(PODS, pod(name, resourceClaims=from_template()))
        assert 'template "gpu" not found' in why(shop, "first")
        await shop.create(RESOURCE_CLAIM_TEMPLATES, claim_template("gpu", request(count=2)))
        assert shop.placement() == {"first": "a", "second": None}
        assert any("exceeded quota" in each["message"] for each in shop.events("FailedResourceClaimCreation"))
        await shop.wait(3600)
        await shop.report("first", "Succeeded")
        assert shop.placement() == {"first": "a", "second": "a"}


async def test_a_hollow_node_starts_a_pod_only_when_its_claim_is_reserved_for_it():
    async with shop_with(resource_slice("hollow-0", gpus(1)), hollow_nodes=1) as shop:
        await shop.create(RESOURCE_CLAIMS, resource_claim("gpu"))
        await shop.create(PODS, pod_with("pinned", "gpu", nodeName="hollow-0"))
        await shop.wait(5)
        assert shop.events("FailedPrepareDynamicResources") and not is_serving(shop.get(PODS, "pinned"))
        await shop.create(PODS, pod_with("scheduled", "gpu"))
        await shop.wait(90)
        assert all(map(is_serving, shop.all(PODS)))
