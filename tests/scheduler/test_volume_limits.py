import pytest

from hushkube.api import kinds
from hushkube.api.kinds import CSI_NODES, PERSISTENT_VOLUME_CLAIMS, PODS, VOLUME_ATTACHMENTS
from hushkube.api.objects import find_condition
from tests.rigs.workloads import claim, mounting, node, pod, running_shop

pytestmark = pytest.mark.virtual_time

DRIVER = "disk.shop.test"


def csi_node(name, count):
    driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": count}}
    return {"metadata": {"name": name}, "spec": {"drivers": [driver]}}


async def add_disks(shop, *names):
    for name in names:
        spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": name}
        source = {"driver": DRIVER, "volumeHandle": name}
        await shop.create(kinds.PERSISTENT_VOLUMES, {"metadata": {"name": name}, "spec": {**spec, "csi": source}})
        await shop.create(PERSISTENT_VOLUME_CLAIMS, claim(name, storageClassName=name))


async def test_a_volume_counts_until_its_pods_and_its_attachment_are_gone():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(CSI_NODES, csi_node("a", 1))
        await add_disks(shop, "one", "two", "three")
        for name, volume in (("first", "one"), ("sharing", "one"), ("second", "two")):
            await shop.create(PODS, pod(name, volumes=mounting(volume)))
        assert shop.placement() == {"first": "a", "sharing": "a", "second": None}
        assert (
            "1 node(s) exceed max volume count" in find_condition(shop.get(PODS, "second"), "PodScheduled")["message"]
        )
        attached = {"attacher": DRIVER, "nodeName": "a", "source": {"persistentVolumeName": "one"}}
        await shop.create(VOLUME_ATTACHMENTS, {"metadata": {"name": "one"}, "spec": attached})
        for name in ("first", "sharing"):
            await shop.delete(PODS, name, gracePeriodSeconds=0)
        assert shop.placement() == {"second": None}
        await shop.client.delete(VOLUME_ATTACHMENTS, "", "one")
        await shop.create(PODS, pod("third", volumes=mounting("three")))
        assert shop.placement() == {"second": "a", "third": None}
        await shop.client.delete(CSI_NODES, "", "a")
        await shop.wait()
        assert shop.placement() == {"second": "a", "third": "a"}


async def test_a_volume_that_is_yet_to_be_provisioned_counts_too():
    async with running_shop() as shop:
        await shop.add_nodes(node("a"), node("b"))
        await shop.create(CSI_NODES, csi_node("a", 0))
        late = {"metadata": {"name": "late"}, "provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}
        await shop.create(kinds.STORAGE_CLASSES, late)
        await shop.create(PERSISTENT_VOLUME_CLAIMS, claim("data", storageClassName="late"))
        await shop.create(PODS, pod("web", volumes=mounting("data")))
        annotations = shop.get(PERSISTENT_VOLUME_CLAIMS, "data")["metadata"]["annotations"]
        assert annotations["volume.kubernetes.io/selected-node"] == "b"
