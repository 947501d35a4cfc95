"""The Python clients against a test cluster. kopf is covered by `examples/operator`."""

import kr8s
import kubernetes
import lightkube
import pytest
from lightkube.resources.core_v1 import Node

from hushkube.testing import Cluster

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def with_official(path):
    with kubernetes.config.new_client_from_config(str(path)) as client:
        return [node.metadata.name for node in kubernetes.client.CoreV1Api(client).list_node().items]


def with_kr8s(path):
    return [node.name for node in kr8s.api(kubeconfig=str(path)).get("nodes")]


def with_lightkube(path):
    return [
        node.metadata.name
        for node in lightkube.Client(lightkube.KubeConfig.from_file(path), trust_env=False).list(Node)
    ]


@pytest.mark.parametrize("list_nodes", [with_official, with_kr8s, with_lightkube])
def test_a_client_loads_the_kubeconfig_and_is_counted(list_nodes):
    with Cluster(2) as cluster:
        assert list_nodes(cluster.kubeconfig) == ["node-0", "node-1"]
        assert [count.total for count in cluster.requests() if (count.verb, count.resource) == ("list", "nodes")] == [1]
