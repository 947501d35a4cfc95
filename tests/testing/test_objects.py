"""Patches, statuses, logs, events, deletions and snapshots in `hushkube.testing`."""

from datetime import timedelta

import pytest

from hushkube.testing import Cluster, ClusterError, ClusterWarning
from tests.testing.test_cluster import deployment, pod


@pytest.fixture
def cluster():
    with Cluster(2) as started:
        yield started


def test_each_type_of_patch(cluster):
    cluster.apply(deployment(0))
    assert cluster.patch("deploy/web", {"spec": {"paused": True}})["spec"]["paused"]
    containers = {"spec": {"template": {"spec": {"containers": [{"name": "more", "image": "a"}]}}}}
    assert len(cluster.patch("deploy/web", containers, type="strategic")["spec"]["template"]["spec"]["containers"]) == 2
    assert "paused" not in cluster.patch("deploy/web", [{"op": "remove", "path": "/spec/paused"}], type="json")["spec"]
    assert cluster.patch("deploy/web", {"spec": {"replicas": 1}}, subresource="scale")["kind"] == "Scale"
    with pytest.raises(ClusterError, match="did you mean web"):
        cluster.patch("deploy/wep", {})
    with pytest.raises(ClusterError, match="no subresource 'scales'"):
        cluster.patch("deploy/web", {}, subresource="scales")


@pytest.mark.filterwarnings("error")
def test_a_status_is_written_when_asked_for_and_never_dropped_in_silence():
    with Cluster(envtest=True) as cluster:
        running = {**pod(), "status": {"phase": "Running"}}
        with pytest.warns(ClusterWarning, match="status of pod/a was not stored") as caught:
            cluster.apply(running)
        assert caught[0].filename == __file__
        with pytest.warns(ClusterWarning, match="use `patch_status`"):
            cluster.patch("pod/a", {"status": {"phase": "Running"}})
        assert cluster.apply(running, status=False)[0]["status"]["phase"] == "Pending"
        assert cluster.apply(running, status=True)[0]["status"]["phase"] == "Running"
        assert cluster.patch_status("pod/a", {"message": "hello"})["status"]["phase"] == "Running"
        cluster.apply({**deployment(1), "status": {"conditions": [], "replicas": 0}})


def test_logs_and_events(cluster):
    cluster.apply(pod("a"), pod("b"))
    cluster.wait_for("pods", "Ready")
    assert "this pod is simulated" in cluster.logs("a")
    cluster.wait_for("events", lambda events: len(events) == 6)
    assert sorted(event["reason"] for event in cluster.events("pod/a")) == ["Created", "Scheduled", "Started"]
    assert (len(cluster.events()), cluster.events("deployments")) == (6, [])
    with pytest.raises(ClusterError, match="no pod 'c'"):
        cluster.logs("c")


def test_the_options_of_a_deletion(cluster):
    cluster.apply(deployment(1), pod("slow"))
    cluster.wait_for("deploy/web", "Available")
    with pytest.raises(ClusterError, match="Precondition failed"):
        cluster.delete("deploy/web", preconditions={"uid": "another"})
    cluster.delete("deploy/web", propagation="Orphan")
    cluster.wait_for("deploy/web", gone=True)
    assert "ownerReferences" not in cluster.list("replicasets")[0]["metadata"]
    cluster.kill_node(cluster.wait_for("pod/slow", "Ready")["spec"]["nodeName"])
    cluster.delete("pod/slow", grace_seconds=7)
    assert cluster.get("pod/slow")["metadata"]["deletionGracePeriodSeconds"] == 7


def test_clusters_from_a_snapshot_have_its_objects_and_time_and_go_their_own_ways():
    with Cluster(2, controllers="*,-job") as first:
        first.apply(deployment(3))
        first.advance(hours=5)
        pods = first.list("pods")
        taken_at = first.now()
        snapshot = first.snapshot()
        first.delete("deploy/web")
    with Cluster(snapshot=snapshot) as one, Cluster(snapshot=snapshot) as other:
        assert taken_at <= one.now() < taken_at + timedelta(hours=1)
        one.patch("deploy/web", {"spec": {"replicas": 5}})
        one.wait_for("deploy/web", lambda web: web["status"]["readyReplicas"] == 5)
        other.advance(minutes=10)
        assert other.list("pods") == pods and len(other.list("nodes")) == 2


def test_a_snapshot_of_real_nodes_is_refused():
    with Cluster(0, runtime="process") as cluster, pytest.raises(ClusterError, match="needs hollow nodes"):
        cluster.snapshot()
