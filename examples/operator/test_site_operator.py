"""The operator, tested against a real cluster. Run with `pip install -r requirements.txt && pytest`."""

import sys
from pathlib import Path

import pytest

from hushkube.testing import ClusterError

HERE = Path(__file__).parent

pytestmark = pytest.mark.hushkube(nodes=3)


@pytest.fixture
def cluster(hushkube_fresh_cluster):
    """A new cluster with the operator running against it, with no more rights than it ships with."""
    hushkube_fresh_cluster.apply(HERE / "crd.yaml", HERE / "rbac.yaml")
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "--all-namespaces", HERE / "site_operator.py"]
    hushkube_fresh_cluster.run_operator(command, service_account="site-operator", timeout=120)
    return hushkube_fresh_cluster


def site(**spec):
    return {
        "apiVersion": "example.test/v1",
        "kind": "Site",
        "metadata": {"name": "blog"},
        "spec": {"image": "blog:1", **spec},
    }


def serving(cluster, count, namespace="default"):
    cluster.wait_for("site/blog", lambda site: site["status"]["serving"] == count, namespace=namespace, timeout=60)


def test_a_site_is_served_and_its_pods_go_with_it(cluster, hushkube_namespace):
    cluster.apply(site(replicas=2), namespace=hushkube_namespace)
    serving(cluster, 2, hushkube_namespace)
    cluster.delete("site/blog", namespace=hushkube_namespace)
    cluster.wait_for("pods", gone=True, namespace=hushkube_namespace)


def test_the_schema_refuses_a_negative_count(hushkube_cluster):
    hushkube_cluster.apply(HERE / "crd.yaml")
    with pytest.raises(ClusterError, match=r"spec\.replicas"):
        hushkube_cluster.apply(site(replicas=-1))


def test_it_recovers_from_a_lost_node(cluster):
    cluster.apply(site(replicas=3))
    serving(cluster, 3)
    cluster.kill_node("node-0")
    cluster.advance(seconds=10)
    serving(cluster, 2)
    cluster.advance(minutes=6)
    serving(cluster, 3)


def test_it_does_not_count_a_pod_that_crashes_or_is_unready(cluster):
    cluster.apply(site(replicas=2))
    serving(cluster, 2)
    first, second = (pod["metadata"]["name"] for pod in cluster.list("pods"))
    cluster.fail_probe(first, "readiness")
    cluster.advance(minutes=1)
    serving(cluster, 1)
    cluster.crash_container(second, exit_code=3)  # the first restart is immediate,
    cluster.crash_container(second, exit_code=3)  # and the second waits
    serving(cluster, 0)


def test_it_survives_errors_and_lost_watches(cluster):
    with cluster.fail_requests(500, verb="create", resource="deployments", count=2):
        cluster.apply(site())
        serving(cluster, 1)
    cluster.compact()
    cluster.drop_watches()
    cluster.apply(site(replicas=4))
    serving(cluster, 4)


def test_it_is_quiet_once_its_work_is_done(cluster):
    cluster.apply(site())
    serving(cluster, 1)
    cluster.wait_for(
        "site/blog", lambda site: site["metadata"]["annotations"]["kopf.zalando.org/last-handled-configuration"]
    )
    assert not [count for count in cluster.requests() if count.client == "site-operator" and count.full_lists]
    assert not [count for count in cluster.requests() if count.refused]
    with cluster.expect_quiet(client="site-operator"):
        cluster.advance(hours=1)
