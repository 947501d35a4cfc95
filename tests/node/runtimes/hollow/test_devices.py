import asyncio

import pytest

from hushkube.api.kinds import DEVICE_CLASSES, RESOURCE_SLICES
from hushkube.node.launch import hollow_fleet
from hushkube.node.runtimes.hollow.devices import parse_drivers
from hushkube.node.settings import FleetSettings
from hushkube.testing import Cluster
from tests.rigs.cluster import running_cluster
from tests.rigs.devices import claim_template, from_template, request
from tests.rigs.nodes import uplink_of
from tests.rigs.waiting import until
from tests.rigs.workloads import names, pod


def test_each_value_gets_the_type_that_it_looks_like():
    [driver] = parse_drivers(['gpu.shop.test=2, model=a100,cores=108,ecc=true,cuda=12.4.0,memory=80Gi,series="4090"'])
    assert driver.devices[1] == {
        "name": "gpu-1",
        "attributes": {
            "index": {"int": 1},
            "model": {"string": "a100"},
            "cores": {"int": 108},
            "ecc": {"bool": True},
            "cuda": {"version": "12.4.0"},
            "series": {"string": "4090"},
        },
        "capacity": {"memory": {"value": "80Gi"}},
    }


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["a.test"], "a count from 1 to 128"),
        (["a.test=129"], "a count from 1 to 128"),
        (["nvidia.com/gpu=1"], "is a domain"),
        (["a.test=1,model"], "NAME=VALUE"),
        (["a.test=1,no-dash=1"], "NAME=VALUE"),
        (["a.test=1,index=1"], "already have"),
        (["a.test=1,a=" + "a" * 65], "longer than 64"),
        (["a.test=1" + "".join(f",a{number}=1" for number in range(32))], "at most 32"),
        (["a.test=1", "a.test=2"], "given twice"),
    ],
)
def test_a_bad_description_is_refused_with_its_cause(texts, cause):
    with pytest.raises(ValueError, match=cause):
        Cluster(devices=texts)


@pytest.mark.virtual_time
async def test_the_slices_follow_the_fleets_settings():
    async with running_cluster() as cluster:
        client = cluster.client
        async with hollow_fleet(FleetSettings(2, devices=("a.test=1", "b.test=1")), uplink_of(cluster)):
            await asyncio.sleep(5)
            await client.delete(RESOURCE_SLICES, "", "hollow-0-a.test")
            await asyncio.sleep(5)
            assert len(await client.list(RESOURCE_SLICES)) == 4
            assert names(await client.list(DEVICE_CLASSES)) == ["a.test", "b.test"]
        async with hollow_fleet(FleetSettings(2, devices=("a.test=3",)), uplink_of(cluster)):
            await asyncio.sleep(60)
            specs = [each["spec"] for each in await client.list(RESOURCE_SLICES)]
            assert [(spec["pool"]["generation"], len(spec["devices"])) for spec in specs] == [(2, 3)] * 2
            before = cluster.revision
            await asyncio.sleep(600)
            assert cluster.revision == before


def test_a_test_cluster_runs_a_pod_on_its_devices():
    with Cluster(devices=["gpu.shop.test=1"]) as cluster:
        template = claim_template("gpu", request(of="gpu.shop.test"))
        cluster.apply({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", **template})
        cluster.apply({"apiVersion": "v1", "kind": "Pod", **pod("web", resourceClaims=from_template())})
        until(lambda: cluster.get("pod/web")["status"]["phase"] == "Running")
