"""Upstream's kubelet joins with a token, as a node and no more, and lets in only callers that the cluster allows."""

import re

import pytest

from tests.rigs import joining as j
from tests.rigs.bodies import named
from tests.rigs.kubelet import IMAGE, running_kubelet
from tests.rigs.lan import own_lan
from tests.rigs.process import Hushkube
from tests.rigs.waiting import until


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubelet")
    with own_lan(), Hushkube(folder / "data", "--store", "memory") as cluster:
        token = j.flag_of(j.join_command(cluster), "--token")
        flags = (
            "--bootstrap-kubeconfig",
            j.kubeconfig_for(cluster, folder / "first", token),
            "--kubeconfig",
            folder / "own",
        )
        with running_kubelet(folder / "node", "real", cluster.folder / "pki/ca.crt", *flags) as cluster.kubelet:
            until(lambda: j.is_ready(cluster.api(), "real"), 60)
            j.run_talker(cluster.api(), "real", IMAGE)
            yield cluster


@pytest.mark.parametrize("check", j.STREAM_CHECKS)
def test_the_server_dials_it_for_streams(cluster, check):
    check(cluster)


def test_the_proxy_reaches_it_and_its_pods(cluster):
    api = cluster.api()
    assert [pod["metadata"]["name"] for pod in api.items("/api/v1/nodes/real/proxy/pods")] == ["talker"]
    assert api.request("GET", f"{j.PODS}/talker:8080/proxy/").data == b"page\n"
    assert api.request("GET", f"{j.PODS}/talker:8081/proxy/").code == 503


def test_it_runs_a_scheduled_pod_with_a_secret_and_a_token_and_is_refused_nothing(cluster):
    api = cluster.api()
    api.create("/api/v1/namespaces/default/secrets", {**named("key"), "stringData": {"WORD": "sesame"}})
    script = "test -s /var/run/secrets/kubernetes.io/serviceaccount/token && echo $WORD && exec sleep 999"
    j.run_pod(api, "reader", script, {"image": IMAGE, "envFrom": [{"secretRef": {"name": "key"}}]})
    until(lambda: api.request("GET", f"{j.PODS}/reader/log").data == b"sesame\n")
    before_its_certificate = "system:anonymous"
    refusals = re.findall(r'.*(?:is forbidden|could not find the requested|" is invalid).*', cluster.kubelet.output)
    assert [line for line in refusals if before_its_certificate not in line] == []


def test_kubectl_top_asks_it_at_its_port(cluster):
    until(lambda: "talker" in cluster.kubectl("top", "pods", check=False).stdout, 90, 1)
    until(lambda: "real" in cluster.kubectl("top", "nodes", check=False).stdout, 90, 1)
    assert cluster.api().get("/api/v1/nodes/real/proxy/stats/summary")["node"]["nodeName"] == "real"
