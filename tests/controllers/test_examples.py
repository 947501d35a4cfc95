"""The examples, on the process runtime and through the real kubectl."""

import json
from pathlib import Path

import pytest

from tests.rigs.process import Hushkube
from tests.rigs.waiting import until
from tests.rigs.workloads import template, workload

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Hushkube(tmp_path_factory.mktemp("examples") / "cluster", runtime="process") as running:
        yield running


def logs(cluster, *what):
    return cluster.kubectl("logs", *what, check=False).stdout.splitlines()


def test_the_deployment_rolls_out_and_back(cluster):
    steps = {
        ("apply", "-f", EXAMPLES / "deployment.yaml"): "hello",
        ("set", "env", "deployment/greeter", "GREETING=bonjour"): "bonjour",
        ("rollout", "undo", "deployment/greeter"): "hello",
    }
    for command, word in steps.items():
        cluster.kubectl(*command)
        cluster.kubectl("rollout", "status", "deployment/greeter", "--timeout=30s")
        until(lambda word=word: [line.split()[0] for line in logs(cluster, "-l", "app=greeter")] == [word] * 3)
    assert cluster.kubectl("rollout", "history", "deployment/greeter").stdout.split()[3::2] == ["2", "3"]


def test_the_job_does_each_piece_once(cluster):
    cluster.kubectl("apply", "-f", EXAMPLES / "job.yaml")
    cluster.kubectl("wait", "--for=condition=Complete", "job/squares", "--timeout=30s")
    assert sorted(logs(cluster, "-l", "job-name=squares")) == [f"{n} squared is {n * n}" for n in range(5)]


def test_the_stateful_sets_volume_outlives_its_pod(cluster):
    cluster.kubectl("apply", "-f", EXAMPLES / "statefulset.yaml")
    cluster.kubectl("rollout", "status", "statefulset/diary", "--timeout=30s")
    until(lambda: logs(cluster, "diary-0") == ["start number 1 of diary-0"])
    cluster.kubectl("delete", "pod", "diary-0")
    until(lambda: logs(cluster, "diary-0") == ["start number 2 of diary-0"])


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_kubectl_can_undo_a_restart_from_the_stored_revisions(cluster, kind):
    name = kind.lower()
    pods = template(kind.lower(), container={"command": ["sleep", "600"]}, terminationGracePeriodSeconds=1)
    body = {"apiVersion": "apps/v1", "kind": kind, **workload(pods=pods, name=name)}
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(body))
    revisions = []
    for step in (None, "restart", "undo"):
        if step:
            cluster.kubectl("rollout", step, f"{name}/{name}")
        cluster.kubectl("rollout", "status", f"{name}/{name}", "--timeout=30s")
        (pod,) = cluster.api().items("/api/v1/pods", labelSelector=f"app={name}")
        revisions.append(pod["metadata"]["labels"]["controller-revision-hash"])
    assert revisions[0] == revisions[2] != revisions[1]
