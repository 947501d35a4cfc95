import pytest

from hushkube.testing import Cluster, ClusterError


def named(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def pod(name, **spec):
    return named("Pod", name, spec={"containers": [{"name": "app", "image": "app"}], **spec})


def test_a_cluster_like_envtests_has_no_nodes_and_leaves_pods_as_they_are_given():
    with Cluster(envtest=True) as cluster:
        (stored,) = cluster.apply(pod("a", serviceAccountName="absent"))
        assert "volumes" not in stored["spec"]
        assert cluster.list("nodes") == cluster.list("serviceaccounts") == []
        assert cluster.get("service/kubernetes")["spec"]["clusterIP"] == "10.0.0.1"
        assert not cluster.get("clusterrole/view").get("rules")


def test_without_controllers_alone_a_pod_still_needs_its_account():
    with Cluster(0, controllers="") as cluster, pytest.raises(ClusterError, match="absent"):
        cluster.apply(pod("a", serviceAccountName="absent"))


def test_a_cluster_like_envtests_can_have_nodes():
    with Cluster(1, envtest=True) as cluster:
        cluster.apply(pod("a"))
        assert cluster.wait_for("pod/a", "Ready", timeout=60)["spec"]["nodeName"] == "node-0"
