"""Upstream's scheduler and controller manager in place of ours: elected, and each controller with its own account."""

import re
from contextlib import ExitStack

import pytest

from tests.rigs import joining as j
from tests.rigs.bodies import named, pod
from tests.rigs.process import HUSHKUBE, Hushkube, Process
from tests.rigs.programs import program
from tests.rigs.waiting import until

OUR_FAULT = (
    r"forbidden|Failed to watch|could not find the req|is invalid|Internal error|Unauthorized|configmaps .* not found"
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream-parts")
    with ExitStack() as stack:
        cluster = stack.enter_context(Hushkube(folder / "data", "--controllers", "", "--hollow-nodes", "2"))
        ca, key = (cluster.folder / "pki" / name for name in ("ca.crt", "ca.key"))
        signing = f"--cluster-signing-cert-file={ca}", f"--cluster-signing-key-file={key}", f"--root-ca-file={ca}"
        flags = {"kube-scheduler": (), "kube-controller-manager": ("--use-service-account-credentials", *signing)}
        cluster.parts = []
        for name, own in flags.items():
            login = j.kubeconfig_for(cluster, folder / name, pem=j.certificate_for(cluster, f"system:{name}"))
            usual = f"--kubeconfig={login}", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000"
            cluster.parts.append(part := Process([program(name), *usual, *own], folder / f"{name}.log"))
            part.start()
            stack.callback(part.kill)
        until(lambda: cluster.api().get("/api/v1/namespaces/default/serviceaccounts/default"), 90)
        yield cluster
        assert [line for part in cluster.parts for line in re.findall(f".*(?:{OUR_FAULT}).*", part.output)] == []


def test_a_deployment_rolls_out_behind_a_service_and_is_collected(cluster):
    api = cluster.api()
    labels = {"labelSelector": "app=web"}
    cluster.kubectl("create", "deployment", "web", "--image=shop:1", "--replicas=3")
    cluster.kubectl("expose", "deployment", "web", "--port=80")
    cluster.kubectl("set", "image", "deployment/web", "*=shop:2")
    cluster.kubectl("rollout", "status", "deployment/web")
    until(lambda: len(api.get("/api/v1/namespaces/default/endpoints/web")["subsets"][0]["addresses"]) == 3)
    cluster.kubectl("delete", "deployment", "web", "--cascade=foreground")
    assert api.items(j.PODS, **labels) == []


def test_a_job_completes_and_a_daemon_set_and_a_stateful_set_come_up(cluster):
    api = cluster.api()
    labels = {"app": "set"}
    template = pod("any", labels=labels, container={"command": ["sh", "-c", "cat <a && cat >b"]})
    spec = {"selector": {"matchLabels": labels}, "template": template}
    for plural, field, count in (("daemonsets", "numberReady", 2), ("statefulsets", "readyReplicas", 1)):
        api.create(path := f"/apis/apps/v1/namespaces/default/{plural}", {**named(plural), "spec": spec})
        until(lambda: api.items(path)[0]["status"][field] == count, 60)  # noqa: B023
    assert len(api.items("/apis/apps/v1/namespaces/default/controllerrevisions")) == 2
    cluster.kubectl("create", "job", "once", "--image=shop:1")
    cluster.kubectl("wait", "job/once", "--for=condition=Complete", "--timeout=60s")


def test_a_node_joins_by_their_approver_and_signer(cluster, tmp_path):
    command = [*HUSHKUBE, *j.join_command(cluster), "--name", "new", "--runtime", "hollow", "--data-dir", tmp_path]
    with Process(command, tmp_path / "log"):
        until(lambda: j.is_ready(cluster.api(), "new"), 60)


def test_both_hold_their_leases(cluster):
    leases = cluster.api().items("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases")
    held = {lease["metadata"]["name"] for lease in leases if lease["spec"].get("holderIdentity")}
    assert held >= {"kube-scheduler", "kube-controller-manager"}
