"""Imports of what real clusters have, and ours never do."""

import json

import pytest

from hushkube.api.wellknown import IMPORT_PATH
from hushkube.testing import Cluster
from tests.rigs.api import Api

LONG_AGO = "2020-01-01T00:00:00Z"
LATER = "2021-01-01T00:00:00Z"
RUNNING = {"running": {"startedAt": LONG_AGO}}
CRASHED = {"terminated": {"exitCode": 1, "reason": "Error", "startedAt": LONG_AGO, "finishedAt": LONG_AGO}}


@pytest.fixture
def twin():
    with Cluster(0) as cluster:
        yield cluster


def stored(api_version, kind, name, metadata=(), **fields):
    given = {"name": name, "uid": f"{kind}-{name}", "creationTimestamp": LONG_AGO, **dict(metadata)}
    return {"apiVersion": api_version, "kind": kind, "metadata": given, **fields}


def node(name, ready="True", reason="KubeletReady"):
    status = {
        "capacity": {"cpu": "2", "memory": "8Gi", "pods": "29"},
        "allocatable": {"cpu": "1930m", "memory": "7Gi", "pods": "29"},
        "conditions": [{"type": "Ready", "status": ready, "reason": reason, "lastTransitionTime": LATER}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "nodeInfo": {"containerRuntimeVersion": "containerd://1.7", "kubeletVersion": "v1.31.2", "osImage": "Linux"},
    }
    return stored("v1", "Node", name, status=status)


def pod(name, state, metadata=(), **more):
    is_ready = state is RUNNING
    container = {"name": "main", "image": "i", "imageID": "", "ready": is_ready, "restartCount": 3, "state": state}
    status = {
        "phase": "Running" if is_ready or more else "Pending",
        "startTime": LONG_AGO,
        "conditions": [{"type": kind, "status": str(is_ready)} for kind in ("Ready", "ContainersReady")],
        "containerStatuses": [{**container, **more}],
    }
    volume = {"name": "ca", "configMap": {"name": "kube-root-ca.crt"}}
    main = {"name": "main", "image": "i", "volumeMounts": [{"name": "ca", "mountPath": "/ca"}]}
    spec = {"nodeName": "a", "containers": [main], "volumes": [volume]}
    return stored("v1", "Pod", name, {"namespace": "shop", **dict(metadata)}, spec=spec, status=status)


def service(name, *addresses, node_port):
    spec = {
        "type": "NodePort",
        "ports": [{"port": 80, "nodePort": node_port}],
        "clusterIP": addresses[0],
        "clusterIPs": addresses,
        "ipFamilies": ["IPv6" if ":" in each else "IPv4" for each in addresses],
        "ipFamilyPolicy": "RequireDualStack" if len(addresses) > 1 else "SingleStack",
    }
    return stored("v1", "Service", name, spec=spec)


def send(twin, *objects):
    return Api(twin.kubeconfig).request("POST", IMPORT_PATH, "\n".join(map(json.dumps, objects)).encode())


def notes_of(reply):
    assert reply.code == 200, reply.data
    return {note["text"].split(",")[0]: note["objects"] for note in reply.json["notes"]}


@pytest.mark.parametrize("has_root_ca", [True, False])
def test_real_pods_stay_exactly_as_they_were_and_show_their_usage(twin, has_root_ca):
    usage = {"name": "main", "usage": {"cpu": "250000000n", "memory": "65536Ki"}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "name": "load", "uid": "Job-load", "controller": True}
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "i"}]}}
    job_spec = {"template": template, "managedBy": "example.test/jobs"}
    pods = [
        pod("crashing", {"waiting": {"reason": "CrashLoopBackOff"}}, lastState=CRASHED, containerID="containerd://1"),
        pod("creating", {"waiting": {"reason": "ContainerCreating"}}),
        pod("of-a-job", RUNNING, {"ownerReferences": [job]}, containerID="containerd://2"),
        pod("unpulled", {"waiting": {"reason": "ImagePullBackOff"}}),
    ]
    others = [
        node("a"),
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "load", "namespace": "shop"}, "spec": job_spec},
        stored("metrics.k8s.io/v1beta1", "PodMetrics", "of-a-job", {"namespace": "shop"}, containers=[usage]),
    ]
    if has_root_ca:
        others.append(stored("v1", "ConfigMap", "kube-root-ca.crt", {"namespace": "shop"}, data={"ca.crt": "other"}))
    notes_of(send(twin, *pods, *others))
    twin.advance(hours=2)
    api = Api(twin.kubeconfig)
    (metrics,) = api.items("/apis/metrics.k8s.io/v1beta1/namespaces/shop/pods")
    assert metrics["containers"] == [{"name": "main", "usage": {"cpu": "250m", "memory": "64Mi"}}]
    for name in ("crashing", "of-a-job"):
        assert b"simulated" in api.request("GET", f"/api/v1/namespaces/shop/pods/{name}/log").data
    found = {each["metadata"]["name"]: each["status"] for each in twin.list("pods", namespace="shop")}
    for each in pods:
        (container,) = found[each["metadata"]["name"]]["containerStatuses"]
        assert (container["state"], container["restartCount"]) == (each["status"]["containerStatuses"][0]["state"], 3)
    assert twin.get("node/a")["status"]["allocatable"] == node("a")["status"]["allocatable"]


def test_nodes_that_were_not_ready_stay_so_and_do_not_count_as_real(twin):
    nodes = node("broken", "False", "KubeletNotReady"), node("lost", "Unknown", "NodeStatusUnknown")
    notes_of(send(twin, *nodes))
    twin.advance(hours=1)
    for given, found in zip(nodes, twin.list("nodes"), strict=True):
        (ready,) = (each for each in found["status"]["conditions"] if each["type"] == "Ready")
        assert ready["status"] == given["status"]["conditions"][0]["status"]
        assert "10250" not in json.dumps(found["status"].get("daemonEndpoints"))
    assert notes_of(send(twin, nodes[0]))["Nodes that this cluster had already"] == ["Node lost"]


def test_a_deletion_that_is_stuck_stays_so_and_one_that_would_end_is_left_out(twin):
    def deleted(*finalizers, **more):
        return {"deletionTimestamp": LATER, "deletionGracePeriodSeconds": 30, "finalizers": finalizers, **more}

    on_live_node = pod("going", RUNNING, deleted())
    on_live_node["spec"]["nodeName"] = "b"
    objects = [
        *(node("a", "Unknown", "NodeStatusUnknown"), node("b"), pod("stuck", RUNNING, deleted()), on_live_node),
        stored("v1", "ConfigMap", "held", deleted("example.test/hold", namespace="shop")),
        stored("v1", "ConfigMap", "owner", deleted("foregroundDeletion", namespace="shop")),
        stored("v1", "Namespace", "old", deleted(), status={"phase": "Terminating"}),
        stored("v1", "Secret", "inside", {"namespace": "old"}),
    ]
    notes = send(twin, *objects).json["notes"]
    assert [note["count"] for note in notes if "being deleted" in note["text"]] == [4]
    twin.advance(hours=1)
    assert [each["metadata"]["name"] for each in twin.list("pods", namespace="shop")] == ["stuck"]
    assert twin.get("configmap/held", namespace="shop")["metadata"]["deletionTimestamp"] == LATER
    assert "old" not in [each["metadata"]["name"] for each in twin.list("namespaces")]


def test_a_slice_that_upstream_has_mirrored_stays(twin):
    labels = {
        "kubernetes.io/service-name": "db",
        "endpointslice.kubernetes.io/managed-by": "endpointslicemirroring-controller.k8s.io",
    }
    owner = {"apiVersion": "v1", "kind": "Endpoints", "name": "db", "uid": "Endpoints-db", "controller": True}
    ports = [{"port": 80}]
    mirror = {"addressType": "IPv4", "ports": ports, "endpoints": [{"addresses": ["10.9.9.9"]}]}
    objects = [
        stored("v1", "Service", "db", spec={"ports": ports}),
        stored("v1", "Endpoints", "db", subsets=[{"addresses": [{"ip": "10.9.9.9"}], "ports": ports}]),
        stored(
            "discovery.k8s.io/v1", "EndpointSlice", "db-pmj87", {"labels": labels, "ownerReferences": [owner]}, **mirror
        ),
    ]
    notes_of(send(twin, *objects))
    twin.advance(minutes=1)
    slices = twin.list("endpointslices", labels="kubernetes.io/service-name=db")
    assert [each["metadata"]["name"] for each in slices] == ["db-pmj87"]


def test_services_keep_what_is_free_and_can_be_updated(twin):
    twin.apply({**service("own", "10.96.0.10", node_port=30000), "metadata": {"name": "own"}})
    services = (
        service("clashing", "10.96.0.10", node_port=30000),
        service("dual", "172.20.0.5", "fd00::5", node_port=8080),
        service("next", "10.96.0.2", node_port=30001),
        service("six", "fd00::6", node_port=30003),
    )
    assert notes_of(send(twin, *services))["Given a cluster IP or node ports"] == ["Service default/clashing"]
    found = {}
    for name in ("clashing", "dual", "next", "six"):
        twin.patch(f"service/{name}", {"spec": {"sessionAffinity": "ClientIP", "selector": {"app": name}}})
        spec = twin.get(f"service/{name}")["spec"]
        found[name] = (*spec["clusterIPs"], spec["ports"][0]["nodePort"])
    assert found == {
        "clashing": ("10.96.0.3", 30002),
        "dual": ("172.20.0.5", "fd00::5", 8080),
        "next": ("10.96.0.2", 30001),
        "six": ("fd00::6", 30003),
    }


def test_a_job_of_an_old_release_is_taken_as_it_is(twin):
    labels = {"controller-uid": "Job-old", "job-name": "old"}
    pod_spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "i"}]}
    selector = {"matchLabels": {"controller-uid": "Job-old"}}
    spec = {"selector": selector, "template": {"metadata": {"labels": labels}, "spec": pod_spec}, "suspend": True}
    notes_of(send(twin, stored("batch/v1", "Job", "old", spec=spec, status={})))
    job = twin.wait_for("job/old", "Suspended")
    assert (job["spec"]["selector"], job["metadata"]["generation"]) == (selector, 1)


def test_objects_that_would_break_a_reader_are_refused(twin):
    names = {"plural": "things", "kind": "Thing"}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": "example.test", "scope": "Cluster", "names": names, "versions": [version]}
    definition = stored("apiextensions.k8s.io/v1", "CustomResourceDefinition", "things.example.test", spec=spec)
    bad = {
        "spec.runTime": stored("hollow.hushkube.io/v1", "PodRule", "a", spec={"runTime": "soon"}),
        "metadata.ownerReferences": stored("example.test/v1", "Thing", "a", {"ownerReferences": [{"name": "b"}]}),
        "metadata.name": stored("example.test/v1", "Thing", "a/b"),
        "metadata.namespace": stored("other.test/v1", "Thing", "a", {"namespace": 1}),
    }
    for field, obj in bad.items():
        reply = send(twin, definition, obj)
        assert (reply.code, reply.json["details"]["causes"][0]["field"]) == (400, "2")
        assert field in reply.json["message"]
    assert twin.list("customresourcedefinitions") == []


def test_an_object_does_not_take_the_uid_of_one_that_the_twin_has(twin):
    notes_of(send(twin, node("a"), pod("first", RUNNING, {"uid": "same"})))
    notes_of(send(twin, pod("copy", RUNNING, {"uid": "same"})))
    on_node = Api(twin.kubeconfig).request("GET", "/api/v1/pods?fieldSelector=spec.nodeName%3Da").json["items"]
    assert {each["metadata"]["name"]: each["metadata"]["uid"] == "same" for each in on_node} == {
        "first": True,
        "copy": False,
    }
