"""`hushkube node` and `hushkube hollow` as real processes, with real signals."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from hushkube.api.objects import find_condition, is_finished
from tests.rigs.nodes import container, is_ready, main, outcome, processes
from tests.rigs.process import HUSHKUBE, NOBODY, UNPRIVILEGED, Hushkube, Process, agent
from tests.rigs.upstream import running_upstream
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"
QUICK = "--beat", "250ms", "--silence", "2s", "--settle", "2s"


@pytest.fixture
def cluster(tmp_path):
    with Hushkube(tmp_path / "cluster", *QUICK, "--eviction-delay", "1s") as cluster:
        yield cluster


def run_pod(api, name, *containers, **spec):
    until(lambda: api.get("/api/v1/namespaces/default/serviceaccounts/default"))
    api.create(PODS, {"metadata": {"name": name}, "spec": {"containers": list(containers or [container()]), **spec}})


def pod_when(api, name, test=is_ready):
    return until(lambda: test(pod := api.get(f"{PODS}/{name}")) and pod)


def readiness(api):
    return {node["metadata"]["name"]: find_condition(node, "Ready")["status"] for node in api.items(NODES)}


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_the_pods_of_a_lost_node_are_replaced_and_killed_when_it_returns(cluster, tmp_path, fault):
    api = cluster.api()
    marker = f": {tmp_path}"
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container(f"sleep 100; {marker}")]}}
    with agent(cluster, "node", "--name", "real", "--data-dir", tmp_path / "node", log=tmp_path / "node.log") as node:
        owner = {"metadata": {"name": "one"}, "spec": {"replicas": 1, "template": template}}
        api.create("/api/v1/namespaces/default/replicationcontrollers", owner)
        until(lambda: is_ready(api.items(PODS)[0]))
        with agent(cluster, "hollow", "--nodes", 2, log=tmp_path / "hollow.log"):
            until(lambda: len(readiness(api)) == 3)
            node.send(fault)
            until(lambda: readiness(api) == {"real": "Unknown", "hollow-0": "True", "hollow-1": "True"})
            until(lambda: [pod["spec"]["nodeName"][:6] for pod in api.items(PODS) if is_ready(pod)] == ["hollow"], 30)
            assert processes(marker)
            if fault == signal.SIGKILL:
                node.kill()
                node.start()
            node.send(signal.SIGCONT)
            until(lambda: readiness(api)["real"] == "True" and len(api.items(PODS)) == 1 and not processes(marker))


@pytest.mark.parametrize("fault", ["frozen", "killed"])
def test_a_server_that_was_away_marks_no_node_and_no_pod(cluster, tmp_path, fault):
    api = cluster.api()
    with agent(cluster, "hollow", "--nodes", 20, "--link-per-node", log=tmp_path / "hollow.log"):
        until(lambda: len(readiness(api)) == 20)
        run_pod(api, "a")
        before = pod_when(api, "a"), api.items(NODES)
        cluster.send(signal.SIGSTOP)
        time.sleep(3)
        if fault == "killed":
            cluster.kill()
            cluster.start()
        cluster.send(signal.SIGCONT)
        time.sleep(5)
        assert (api.get(f"{PODS}/a"), api.items(NODES)) == before


def test_an_unprivileged_user_runs_sandboxed_pods(cluster, tmp_path):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        kubeconfig = shutil.copy(cluster.kubeconfig, folder)
        if os.geteuid() == 0:
            for path in (folder, kubeconfig):
                os.chown(path, NOBODY, NOBODY)
        argv = [*UNPRIVILEGED, *HUSHKUBE, "node", "--kubeconfig", kubeconfig, "--data-dir", folder / "node"]
        with Process(argv, tmp_path / "node.log"):
            api = cluster.api()
            mounts = [{"name": "v", "mountPath": "/etc/new/v"}]
            script = "mkdir /etc/new/v/d; echo hello >/etc/new/v/d/f; chmod 500 /etc/new/v/d; sleep 100"
            run_pod(api, "a", container(script, volumeMounts=mounts), volumes=[{"name": "v"}])
            pod_when(api, "a")
            assert until(lambda: cluster.kubectl("exec", "a", "--", "cat", "/etc/new/v/d/f").stdout) == "hello\n"
            cluster.kubectl("delete", "pod", "a")
            until(lambda: not any((folder / "node/node/pods").iterdir()))


def test_a_system_that_refuses_namespaces_gets_the_cause_and_then_the_cures(cluster, tmp_path):
    flags = "--kubeconfig", cluster.kubeconfig, "--data-dir", tmp_path / "node"
    # A user with no mapping may not make a further user namespace.
    done = subprocess.run(["unshare", "--user", *HUSHKUBE, "node", *flags], capture_output=True, text=True, timeout=30)
    cause, cures = done.stderr.split("\n", 1)
    assert done.returncode == 1 and "cannot create namespaces" in cause
    assert "--no-sandbox" in cures and "--runtime hollow" in cures and "Traceback" not in cures


@pytest.mark.parametrize(
    ("flag", "value", "why"),
    [
        ("--capacity", "cpu=many", "give an amount"),
        ("--capacity", "pods=1.5", "must be whole"),
        ("--labels", "a b=c", "'a b'"),
        ("--taints", "a=b", "NoSchedule"),
        ("--taints", ",:NoSchedule", "NoSchedule"),
        ("--prefix", "Big", "'Big'"),
    ],
)
def test_a_bad_flag_is_named(flag, value, why):
    done = subprocess.run([*HUSHKUBE, "hollow", flag, value], capture_output=True, text=True, timeout=30)
    assert done.returncode == 2 and flag in done.stderr and why in done.stderr


def test_both_kinds_of_node_join_upstreams_api_server(tmp_path):
    flags = "--name", "real", "--data-dir", tmp_path / "node"
    with (
        running_upstream(tmp_path / "upstream", controllers=False) as upstream,
        agent(upstream, "node", *flags, log=tmp_path / "node.log"),
        agent(upstream, "hollow", "--nodes", 2, "--taints", "a=b:NoSchedule", log=tmp_path / "hollow.log"),
    ):
        api = upstream.api()
        api.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
        until(lambda: list(readiness(api).values()) == ["True"] * 3)
        script = "test -s /var/run/secrets/kubernetes.io/serviceaccount/token && exit 3"
        run_pod(api, "real", container(script), nodeName="real", restartPolicy="Never")
        run_pod(api, "hollow", nodeName="hollow-1")
        static = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "static"},
            "spec": {"containers": [container()]},
        }
        (tmp_path / "node/manifests/static.json").write_text(json.dumps(static))
        assert outcome(pod_when(api, "real", is_finished)) == ("Failed", 3)
        assert main(pod_when(api, "static-real"))["started"] and pod_when(api, "hollow")
        api.call("DELETE", f"{PODS}/hollow")
        until(lambda: api.request("GET", f"{PODS}/hollow").code == 404)
        assert len(api.items("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases")) == 3
    assert "refused" not in (tmp_path / "node.log").read_text() + (tmp_path / "hollow.log").read_text()
