"""Adding and removing hollow nodes, through the kit and the command line."""

import asyncio
import subprocess
import sys

import pytest

from hushkube.testing import Cluster, ClusterError
from tests.rigs.api import Api
from tests.rigs.process import HUSHKUBE
from tests.rigs.workloads import template, workload

ZONE = "topology.kubernetes.io/zone"
DEPLOYMENT = {"apiVersion": "apps/v1", "kind": "Deployment"}


def names(objects):
    return [each["metadata"]["name"] for each in objects]


def scale(cluster, *arguments, status=0):
    argv = [*HUSHKUBE, "scale", "--kubeconfig", cluster.kubeconfig, *map(str, arguments)]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=100)
    assert done.returncode == status and "Traceback" not in done.stderr, done
    return done.stdout + done.stderr


def test_added_nodes_have_their_shape_and_removed_ones_lose_their_pods():
    with Cluster(nodes=1) as cluster:
        cluster.apply(DEPLOYMENT | workload(2, template(cpu="40")))
        shape = {"capacity": {"cpu": 48}, "labels": {"kubernetes.io/arch": "arm64"}, "taints": ["a=b:PreferNoSchedule"]}
        assert cluster.add_nodes(2, group="big", zones=["x", "y"], **shape) == ["big-0", "big-1"]
        cluster.wait_for("pods", "Ready", timeout=60)
        cluster.remove_nodes("big-1", "node-0")
        assert names(cluster.list("nodes")) == ["big-0"]
        assert sorted(pod["spec"].get("nodeName", "") for pod in cluster.list("pods")) == ["", "big-0"]
        assert cluster.add_nodes(group="big") == ["big-1"]
        node = cluster.get("node/big-1")
        assert node["metadata"]["labels"][ZONE] == "y" and node["status"]["nodeInfo"]["architecture"] == "arm64"
        assert node["spec"]["taints"] == [{"key": "a", "value": "b", "effect": "PreferNoSchedule"}]
        cluster.wait_for("pods", "Ready", timeout=60)
        cluster.advance(hours=1)
        assert names(cluster.list("nodes")) == ["big-0", "big-1"]


def test_faults_and_rules_work_on_an_added_node_that_has_the_name_of_a_removed_one():
    with Cluster(nodes=1) as cluster:
        cluster.remove_nodes("node-0")
        assert cluster.add_nodes(2, capacity={"cpu": "2"}) == ["node-0", "node-1"]
        cluster.apply(DEPLOYMENT | workload(1, template(nodeSelector={"kubernetes.io/hostname": "node-0"})))
        (pod,) = names(cluster.wait_for("pods", "Ready", timeout=60))
        cluster.crash_container(pod)
        cluster.wait_for(
            f"pod/{pod}", lambda found: found["status"]["containerStatuses"][0]["restartCount"], timeout=60
        )
        rule = {"apiVersion": "hollow.hushkube.io/v1", "kind": "PodRule", "metadata": {"name": "r"}}
        cluster.apply(rule | {"spec": {"logs": [{"text": "hourly", "every": "1h"}]}})
        cluster.advance(minutes=90)
        assert cluster.logs(pod) == "hourly\n" * 2
        cluster.kill_node("node-0")
        cluster.wait_for("node/node-0", "Ready=Unknown", timeout=60)
        cluster.revive_node("node-0")
        assert cluster.wait_for("node/node-0", "Ready", timeout=60)["status"]["capacity"]["cpu"] == "2"


def test_a_group_can_have_devices_and_survives_a_snapshot():
    async def main():
        async with Cluster(nodes=0) as cluster:
            await cluster.add_nodes(2, devices=["gpu.example.com=2"])
            await cluster.wait_for("resourceslices", lambda found: len(found) == 2, timeout=60)
            await cluster.remove_nodes("node-1")
            await cluster.wait_for("resourceslices", lambda found: len(found) == 1, timeout=60)
            return await cluster.snapshot()

    with Cluster(snapshot=asyncio.run(main())) as cluster:
        cluster.apply(DEPLOYMENT | workload(1))
        cluster.wait_for("pods", "Ready", timeout=60)
        assert cluster.get("deviceclass/gpu.example.com")


@pytest.mark.parametrize(
    ("annotations", "kwok_nodes", "words"),
    [
        ({"kwok.x-k8s.io/node": "fake"}, False, "--kwok-nodes"),
        ({"kwok.x-k8s.io/node": "fake"}, True, None),
        ({"hollow.hushkube.io/node": "True"}, False, "is not simulated"),
        ({"hollow.hushkube.io/node": "true"}, False, None),
    ],
)
def test_a_node_that_was_meant_to_come_alive_and_will_not_gets_a_warning(annotations, kwok_nodes, words):
    node = {"metadata": {"name": "n", "annotations": annotations}}
    with Cluster(nodes=0, kwok_nodes=kwok_nodes) as cluster:
        warning = Api(cluster.kubeconfig).request("POST", "/api/v1/nodes", node).headers.get("Warning")
    assert words in warning if words else warning is None


def test_kwoks_nodes_come_alive_on_request():
    metadata = {"name": "kwok", "annotations": {"kwok.x-k8s.io/node": "fake"}}
    with Cluster(nodes=0, kwok_nodes=True) as cluster:
        cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata}, DEPLOYMENT | workload(1))
        assert cluster.wait_for("pods", "Ready", timeout=60)[0]["spec"]["nodeName"] == "kwok"


def test_bad_shapes_and_names_are_refused_and_change_nothing():
    with Cluster(nodes=1) as cluster:
        for shape in ({"capacity": {"cpu": "many"}}, {"taints": ["a:Never"]}, {"zones": "ab"}, {"labels": {"a": 1}}):
            with pytest.raises(ValueError, match=next(iter(shape))):
                cluster.add_nodes(**shape)
        with pytest.raises(ClusterError, match="pods"):
            cluster.add_nodes(3, capacity={"pods": "1.5"})
        with pytest.raises(ClusterError, match="node-7"):
            cluster.remove_nodes("node-0", "node-7")
        assert names(cluster.list("nodes")) == ["node-0"]


def test_scale_takes_flags_or_a_config_file(tmp_path):
    config = tmp_path / "cluster.yaml"
    config.write_text("node-groups:\n- {name: a, nodes: 3, zones: [x]}\n- {name: b, nodes: 1, capacity: {cpu: 2}}\n")
    with Cluster(nodes=2) as cluster:
        assert "Group node has 3 nodes: 1 added, 0 removed." in scale(cluster, "node", "--nodes", 3, "--zones", "z")
        assert "Only new nodes get the shape" in scale(cluster, "node", "--nodes", 3, "--zones", "y")
        scale(cluster, "--config", config)
        scale(cluster, "a", "--nodes", 1)
        assert names(cluster.list("nodes")) == ["a-0", "b-0", "node-0", "node-1", "node-2"]
        assert cluster.get("node/b-0")["status"]["allocatable"]["cpu"] == "2"
        config.write_text("nodes: 1\nnode-groups:\n- {name: a, nodes: 0}\n- {name: b, node: 1}\n")
        refusal = scale(cluster, "--config", config, status=1)
        assert "cluster.yaml:2" in refusal and "group 2" in refusal and "`node`" in refusal
        assert cluster.get("node/a-0")


def test_a_server_that_simulates_nothing_loads_none_of_this():
    code = "import sys, hushkube.cli.main, hushkube.cli.serve, hushkube.node.launch; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "hushkube.cluster" in loaded
    assert not [
        part for part in ("api.hollow", "node.declared", "statusrules", "behaviour", ".mixed") if part in loaded
    ]
