"""ServiceCIDRs and IPAddresses."""

import pytest

from hushkube.testing import Cluster, ClusterError


def networking(kind, name, **spec):
    return {"apiVersion": "networking.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def service(name, address=None):
    spec = {"ports": [{"port": 80}], "clusterIP": address}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def holders(cluster):
    return {each["metadata"]["name"]: each["spec"]["parentRef"]["name"] for each in cluster.list("ipaddresses")}


@pytest.fixture
def cluster():
    with Cluster(0) as started:
        yield started


def test_each_cluster_ip_has_an_ip_address_and_a_users_own_is_kept_free(cluster):
    cluster.apply(service("early", "10.96.0.5"), service("headless", "None"))
    cluster.apply(networking("IPAddress", "10.96.0.7", parentRef={"resource": "gateways", "name": "mine"}))
    with pytest.raises(ClusterError, match="already allocated"):
        cluster.apply(service("taker", "10.96.0.7"))
    assert holders(cluster) == {"10.96.0.1": "kubernetes", "10.96.0.5": "early", "10.96.0.7": "mine"}
    cluster.delete("service/early")
    cluster.apply(service("late", "10.96.0.5"), service("more", "10.96.0.6"))
    cluster.delete("ipaddress/10.96.0.1")
    cluster.delete("service/more")
    assert holders(cluster) == {"10.96.0.1": "kubernetes", "10.96.0.5": "late", "10.96.0.7": "mine"}


def test_a_range_gives_addresses_and_is_held_while_they_are_in_use(cluster):
    assert cluster.wait_for("servicecidr/kubernetes", "Ready")["spec"]["cidrs"] == ["10.96.0.0/16"]
    with pytest.raises(ClusterError, match="not in the valid range"):
        cluster.apply(service("web", "10.97.0.7"))
    cluster.apply(networking("ServiceCIDR", "more", cidrs=["10.97.0.0/24"]), service("web", "10.97.0.7"))
    cluster.wait_for("servicecidr/more", "Ready")
    cluster.delete("servicecidr/more")
    cluster.wait_for("servicecidr/more", "Ready=False")
    with pytest.raises(ClusterError, match="not in the valid range"):
        cluster.apply(service("other", "10.97.0.8"))
    cluster.delete("service/web")
    cluster.wait_for("servicecidr/more", gone=True)
