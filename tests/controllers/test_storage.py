import asyncio
from collections import Counter

import pytest

from hushkube.api.kinds import (
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    PODS,
    STATEFUL_SETS,
    STORAGE_CLASSES,
)
from hushkube.api.objects import annotations_of, has_condition
from tests.rigs.workloads import (
    HOSTNAME,
    ZONE,
    claim,
    mounting,
    node,
    pod,
    running_shop,
    workload,
)

pytestmark = pytest.mark.virtual_time


CLAIMS = PERSISTENT_VOLUME_CLAIMS
VOLUMES = PERSISTENT_VOLUMES


def volume(name, size="1Gi", on=None, **spec):
    spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/srv"}, **spec}
    if on:
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [on]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return {"metadata": {"name": name}, "spec": spec}


def bound_to(shop, name):
    found = shop.get(CLAIMS, name)
    return found["status"]["phase"] == "Bound" and found["spec"]["volumeName"]


@pytest.mark.parametrize("choice", [{"nodeSelector": {HOSTNAME: "b"}}, {"nodeName": "b"}])
async def test_a_folder_is_provisioned_on_the_first_consumers_node_and_deleted_with_the_claim(choice):
    async with running_shop() as shop:
        await shop.add_nodes(node("a"), node("b"))
        await shop.create(CLAIMS, claim("data"))
        assert not shop.all(VOLUMES) and shop.events("WaitForFirstConsumer")
        await shop.create(PODS, pod("first", volumes=mounting("data"), **choice))
        await shop.create(PODS, pod("second", volumes=mounting("data")))
        assert shop.placement() == {"first": "b", "second": "b"}
        made = shop.get(VOLUMES, name := bound_to(shop, "data"))
        assert (made["status"]["phase"], made["spec"]["hostPath"]["path"]) == (
            "Bound",
            f"/var/lib/hushkube/volumes/{name}",
        )
        await shop.delete(CLAIMS, "data")
        await shop.delete(PODS, "first", gracePeriodSeconds=0)
        assert shop.all(CLAIMS) and shop.all(VOLUMES)
        await shop.delete(PODS, "second", gracePeriodSeconds=0)
        assert not shop.all(CLAIMS) and not shop.all(VOLUMES)


async def test_a_pod_waits_for_its_claim_to_exist():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(PODS, pod("first", volumes=mounting("data")))
        assert 'persistentvolumeclaim "data" not found' in shop.events("FailedScheduling")[0]["message"]
        await shop.create(CLAIMS, claim("data"))
        assert shop.placement() == {"first": "a"}


async def test_each_claim_gets_the_smallest_volume_that_fits_and_no_volume_serves_two():
    async with running_shop() as shop:
        for name, size in (("small", "1Gi"), ("large", "9Gi"), ("medium", "3Gi")):
            await shop.create(VOLUMES, volume(name, size))
        await shop.create(CLAIMS, claim("first", "2Gi", storageClassName=""))
        await asyncio.gather(*(shop.create(CLAIMS, claim(name, "2Gi", storageClassName="")) for name in "ab"))
        assert (bound_to(shop, "first"), {bound_to(shop, "a"), bound_to(shop, "b")}) == ("medium", {"large", False})
        await shop.create(VOLUMES, volume("late", "2Gi"))
        assert {bound_to(shop, "a"), bound_to(shop, "b")} == {"large", "late"}
        assert shop.status(VOLUMES, "small")["phase"] == "Available"


async def test_a_retained_volume_is_released_and_protected_until_then():
    async with running_shop() as shop:
        await shop.create(VOLUMES, volume("disk"))
        await shop.create(CLAIMS, claim("data", storageClassName="", volumeName="disk"))
        await shop.delete(CLAIMS, "data")
        await shop.create(CLAIMS, claim("data", storageClassName=""))
        assert shop.status(VOLUMES, "disk")["phase"] == "Released" and not bound_to(shop, "data")
        await shop.set(VOLUMES, "disk", claimRef=None)
        await shop.delete(VOLUMES, "disk")
        assert bound_to(shop, "data") == "disk" and shop.all(VOLUMES)
        await shop.patch(VOLUMES, "disk", {"metadata": {"finalizers": None}})
        assert shop.status(CLAIMS, "data")["phase"] == "Lost"


async def test_local_volumes_draw_their_pods_and_a_pod_without_one_waits():
    async with running_shop() as shop:
        await shop.add_nodes(*map(node, "abc"))
        await add_local_class(shop)
        await shop.create(VOLUMES, volume("on-c", on="c", storageClassName="local"))
        claims = [claim("data", storageClassName="local")]
        await shop.create(STATEFUL_SETS, workload(2, podManagementPolicy="Parallel", volumeClaimTemplates=claims))
        assert set(shop.placement().values()) == {"c", None}
        await shop.create(VOLUMES, volume("on-b", on="b", storageClassName="local"))
        assert set(shop.placement().values()) == {"b", "c"}


async def test_a_block_device_is_refused_with_a_reason():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(CLAIMS, claim("data", volumeMode="Block"))
        await shop.create(PODS, pod("first", volumes=mounting("data")))
        assert "block devices" in shop.events("ProvisioningFailed")[0]["message"] and shop.placement() == {
            "first": None
        }


async def test_a_read_write_once_pod_claim_serves_one_pod_at_a_time():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(CLAIMS, claim("data", accessModes=["ReadWriteOncePod"]))
        for name in ("first", "second"):
            await shop.create(PODS, pod(name, volumes=mounting("data")))
        assert shop.placement() == {"first": "a", "second": None}
        await shop.delete(PODS, "first", gracePeriodSeconds=0)
        assert shop.placement() == {"second": "a"}


async def test_an_ephemeral_volume_gets_a_claim_of_its_own_that_goes_with_the_pod():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(CLAIMS, claim("first-scratch"))
        scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}
        await shop.create(PODS, pod("first", volumes=[scratch]))
        assert shop.placement() == {"first": None} and shop.events("FailedBinding")
        await shop.delete(CLAIMS, "first-scratch")
        await shop.wait(2)
        assert bound_to(shop, "first-scratch") and shop.placement() == {"first": "hollow-0"}
        await shop.delete(PODS, "first")
        await shop.wait(2)
        assert not shop.all(CLAIMS) and not shop.all(VOLUMES)


async def test_a_claim_of_the_standard_class_grows_with_its_volume():
    def progress(claims):
        status = claims[0]["status"]
        return (
            status["capacity"]["storage"],
            has_condition(claims[0], "Resizing"),
            status.get("allocatedResourceStatuses"),
        )

    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(CLAIMS, claim("data"))
        await shop.create(PODS, pod("web", volumes=mounting("data")))
        seen = shop.watch(CLAIMS, progress)
        await shop.set(CLAIMS, "data", resources={"requests": {"storage": "3Gi"}})
        in_progress = {"storage": "ControllerResizeInProgress"}
        assert seen == [("1Gi", False, None), ("1Gi", True, in_progress), ("3Gi", False, None)]
        assert shop.status(CLAIMS, "data")["allocatedResources"] == {"storage": "3Gi"}
        assert shop.get(VOLUMES, bound_to(shop, "data"))["spec"]["capacity"] == {"storage": "3Gi"}
        assert shop.events("VolumeResizeSuccessful") and await shop.is_silent()


async def add_local_class(shop):
    local = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    await shop.create(STORAGE_CLASSES, {"metadata": {"name": "local"}, **local})


async def test_no_pod_is_sent_to_a_node_for_a_volume_that_another_counts_on():
    async with running_shop() as shop:
        await shop.add_nodes(*map(node, "abc"))
        await add_local_class(shop)
        for number, place in enumerate("a" * 10 + "bb"):
            await shop.create(VOLUMES, volume(f"v{number}", on=place, storageClassName="local"))
        taken = set()
        shop.watch(VOLUMES, lambda volumes: taken.update(claimants(volumes).items()))
        claims = [claim("data", storageClassName="local")]
        await shop.create(STATEFUL_SETS, workload(13, podManagementPolicy="Parallel", volumeClaimTemplates=claims))
        assert Counter(shop.placement().values()) == {"a": 10, "b": 2, None: 1}
        assert len(taken) == 12
        assert not any("unbound immediate" in event["message"] for event in shop.events("FailedScheduling"))


def claimants(volumes):
    """The name of each volume's claim."""
    return {
        each["metadata"]["name"]: each["spec"]["claimRef"]["name"] for each in volumes if "claimRef" in each["spec"]
    }


async def test_each_claim_is_bound_to_the_volume_that_the_scheduler_chose_for_it():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await add_local_class(shop)
        fast = volume("fast", "2Gi", on="a", storageClassName="local")
        await shop.create(VOLUMES, {**fast, "metadata": {"name": "fast", "labels": {"speed": "high"}}})
        await shop.create(VOLUMES, volume("slow", "9Gi", on="a", storageClassName="local"))
        await shop.create(CLAIMS, claim("any", storageClassName="local", resources={"requests": {"storage": "2Gi"}}))
        await shop.create(CLAIMS, claim("picky", storageClassName="local", selector={"matchLabels": {"speed": "high"}}))
        mounts = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in ("any", "picky")]
        await shop.create(PODS, pod("web", volumes=mounts))
        assert (bound_to(shop, "any"), bound_to(shop, "picky")) == ("slow", "fast")
        assert shop.placement() == {"web": "a"} and not shop.events("FailedScheduling")
        assert "volume.kubernetes.io/selected-node" not in annotations_of(shop.get(CLAIMS, "any"))


async def test_a_volume_goes_to_the_next_pod_if_one_cannot_use_it():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"), node("b"))
        await add_local_class(shop)
        for name, place in (("elsewhere", "b"), ("first", "a"), ("second", "a")):
            await shop.create(CLAIMS, claim(name, storageClassName="local"))
            await shop.create(PODS, pod(name, volumes=mounting(name), nodeSelector={HOSTNAME: place}))
        await shop.create(VOLUMES, volume("disk", on="a", storageClassName="local"))
        assert shop.placement() == {"elsewhere": None, "first": "a", "second": None}


async def test_a_pod_keeps_its_volume_and_its_node_while_the_binder_is_away():
    async with running_shop("scheduler,nodelifecycle") as shop:
        await shop.add_nodes(node("a"))
        await add_local_class(shop)
        await shop.create(VOLUMES, volume("disk", on="a", storageClassName="local"))
        await shop.create(CLAIMS, claim("first", storageClassName="local"))
        await shop.create(PODS, pod("first", volumes=mounting("first")))
        await shop.create(VOLUMES, volume("a-second", on="a", storageClassName="local"))
        await shop.patch(CLAIMS, "first", {"metadata": {"labels": {"wakes": "the-pod"}}})
        assert claimants(shop.all(VOLUMES)) == {"disk": "first"}
        assert not shop.events("FailedScheduling") and await shop.is_silent()


@pytest.mark.parametrize("key", [HOSTNAME, ZONE])
async def test_a_pod_with_two_claims_waits_for_a_node_that_has_a_volume_for_each(key):
    async def add_volume(name, place):
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [place]}]}
        affinity = {"required": {"nodeSelectorTerms": [term]}}
        await shop.create(VOLUMES, volume(name, storageClassName="local", nodeAffinity=affinity))

    async with running_shop() as shop:
        await shop.add_nodes(*(node(name, labels={ZONE: name}) for name in "ab"))
        await add_local_class(shop)
        await add_volume("a1", "a")
        await add_volume("b1", "b")
        claims = [claim(name, storageClassName="local") for name in ("data", "logs")]
        await shop.create(STATEFUL_SETS, workload(1, volumeClaimTemplates=claims))
        assert not bound_to(shop, "data-web-0") and not bound_to(shop, "logs-web-0")
        assert "2 node(s) didn't find available persistent volumes" in shop.events("FailedScheduling")[-1]["message"]
        await add_volume("b2", "b")
        assert shop.placement() == {"web-0": "b"}
