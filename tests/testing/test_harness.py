"""Running an operator with `hushkube.testing`: its process, its account and its webhooks."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from hushkube.testing import Cluster, ClusterError, Operator, OperatorExited, WaitTimeout
from tests.rigs.api import Api
from tests.rigs.process import processes
from tests.rigs.waiting import until
from tests.rigs.webhook import versioned_definition

WATCHER = """
import os, signal, sys
from hushkube.client.blocking import BlockingClient
from hushkube.client.kubeconfig import load_kubeconfig
from pathlib import Path

signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("cleaned up")))
client = BlockingClient(load_kubeconfig(Path(os.environ["KUBECONFIG"])), "watcher")
print("starting", client.credentials.namespace, os.environ.get("KUBERNETES_SERVICE_HOST"))
for event in client.watch(f"/api/v1/{sys.argv[1]}", {}, 3600):
    if event["object"]["metadata"]["name"] == "poison":
        sys.exit("I cannot go on")
"""
WEBHOOK_SERVER = """
import json, os, ssl
from http.server import BaseHTTPRequestHandler, HTTPServer

class Hooks(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        response = {"uid": request["uid"], "allowed": False, "status": {"message": "no, says " + self.path}}
        if self.path.startswith("/convert"):
            objects = [{**obj, "apiVersion": request["desiredAPIVersion"]} for obj in request["objects"]]
            response = {"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({**review, "response": response}).encode())

folder = os.environ["TMPDIR"] + "/k8s-webhook-server/serving-certs/"
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(folder + "tls.crt", folder + "tls.key")
server = HTTPServer(("127.0.0.1", int(os.environ["HUSHKUBE_WEBHOOK_PORT"])), Hooks)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""
SERVICE = {"service": {"namespace": "system", "name": "webhook-service", "path": "/validate"}}


def watcher(plural="secrets"):
    return [sys.executable, "-c", WATCHER, plural]


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def webhook_configuration(**fields):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]}
    hook = {"name": "a.shop.test", "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "shop"},
        "webhooks": [{**hook, "clientConfig": SERVICE, **fields}],
    }


def watches(cluster):
    return sum(count.total for count in cluster.requests() if count.verb == "watch")


@pytest.fixture
def cluster():
    with Cluster() as started:
        yield started


def test_an_operator_is_ready_once_it_watches_and_can_be_restarted(cluster, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    with cluster.run_operator(watcher(), namespace="kube-public") as operator:
        assert watches(cluster) == 1
        operator.restart()
        assert watches(cluster) == 2 and operator.exit_code is None
        with pytest.raises(ClusterError, match="still running"):
            operator.start()
    started = "starting kube-public None"
    assert operator.output.splitlines() == [started, "--- started again ---", started, "cleaned up"]


def test_its_death_ends_a_wait_at_once_and_shows_its_output(cluster):
    operator = cluster.run_operator(watcher())
    poisoning = threading.Timer(0.1, cluster.apply, [core("Secret", "poison")])
    poisoning.start()
    with pytest.raises(OperatorExited, match=r"(?s)exited with 1.*I cannot go on"):
        cluster.wait_for("pod/never", timeout=float("inf"))
    poisoning.join()
    with pytest.raises(OperatorExited), cluster.expect_quiet(seconds=0):
        pass
    assert "I cannot go on" in cluster.diagnosis()
    cluster.delete("secret/poison")
    operator.restart()
    assert cluster.wait_for("node/node-0")


def test_a_death_that_no_wait_has_seen_fails_the_test_at_its_end():
    with pytest.raises(OperatorExited, match="exited with 3"), Cluster(0) as cluster:  # noqa: PT012
        operator = cluster.run_operator("exit 3", watches=())
        until(lambda: operator.exit_code)
    with Cluster(0) as cluster:
        operator = cluster.run_operator("exit 3", watches=(), may_exit=True)
        assert until(lambda: operator.exit_code) == 3


def test_an_operator_that_does_not_get_ready_says_why(cluster, tmp_path):
    with pytest.raises(OperatorExited, match=r"(?s)exited with 127 before it was ready.*not found"):
        cluster.run_operator(["no-such-operator"])
    with pytest.raises(OperatorExited, match=r"absent` exited with 127"):
        cluster.run_operator(tmp_path / "absent")
    with pytest.raises(OperatorExited, match="exited with 12 before"):
        cluster.run_operator(["sh", "-c", 'exit "$0$DIGIT"', 1], env={"DIGIT": 2})
    with pytest.raises(WaitTimeout, match=r"(?s)watches nothing after 0\.2 s"):
        cluster.run_operator("sleep 1000", timeout=0.2)
    with pytest.raises(WaitTimeout, match="does not watch pods"):
        cluster.run_operator(watcher(), watches=["pods"], timeout=0.5)
    with pytest.raises(ClusterError, match="cannot start the operator"):
        cluster.run_operator("true", cwd=tmp_path / "absent")
    with pytest.raises(ClusterError, match="did you mean default"):
        cluster.run_operator("true", service_account="defualt")


def test_its_own_account_shows_a_missing_right(cluster):
    cluster.apply(core("ServiceAccount", "shop"))
    with pytest.raises(OperatorExited, match=r'"system:serviceaccount:default:shop" cannot watch'):
        cluster.run_operator(watcher(), service_account="shop")
    assert Api(cluster.kubeconfig_for("shop")).request("GET", "/api/v1/pods").code == 403
    assert sorted(map(str, cluster.requests())) == [
        "test: 1 x list pods (1 with no selector, 1 refused)",
        "watcher: 1 x watch secrets (1 refused)",
    ]
    assert "Latest refused requests: 2\n  watcher: watch secrets: 403 secrets is forbidden" in cluster.diagnosis()


def test_shipped_webhooks_lead_to_a_local_port_also_after_a_snapshot(cluster):
    def refuses_and_converts(cluster, hooks):
        cluster.run_operator([sys.executable, "-c", WEBHOOK_SERVER], webhooks=hooks, watches=())
        with pytest.raises(ClusterError, match=r"no, says /validate\?"):
            cluster.apply(core("Secret", "a"))
        (gadget,) = cluster.apply({"apiVersion": "shop.test/v2", "kind": "Gadget", "metadata": {"name": "a"}})
        assert gadget["apiVersion"] == "shop.test/v2"

    cluster.apply(webhook_configuration())
    hooks = cluster.local_webhooks()
    config = {"service": {**SERVICE["service"], "path": "/convert"}, "caBundle": "Cg=="}
    definition = versioned_definition("shop.test", config)
    cluster.apply({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", **definition})
    snapshot = cluster.snapshot()
    refuses_and_converts(cluster, hooks)
    with Cluster(snapshot=snapshot) as other:
        refuses_and_converts(other, other.local_webhooks())


def test_a_diagnosis_shows_custom_objects_finalizers_and_failed_webhooks(cluster):
    metadata = {"name": "blog", "finalizers": ["shop.test/backup"]}
    site = {"apiVersion": "example.test/v1", "kind": "Site", "metadata": metadata, "status": {"serving": 2}}
    cluster.apply(Path(__file__).parents[2] / "examples/operator/crd.yaml", site, status=True)
    cluster.delete("site/blog")
    cluster.apply(webhook_configuration(failurePolicy="Ignore"))
    cluster.apply(core("Secret", "a"))
    lines = cluster.diagnosis().splitlines()
    assert f"  Site default/blog, generation 2, status: {json.dumps(site['status'])}" in lines
    assert "  Site default/blog: shop.test/backup" in lines
    assert lines[lines.index("Latest failed webhook calls: 1") + 1].startswith(
        "  AdmissionReview by https://webhook-service.system.svc:443/validate: "
    )


async def test_an_async_operator_has_the_same_names():
    async with Cluster(0) as cluster, await cluster.run_operator(watcher()) as operator:
        await operator.restart()
        assert {name for name in dir(Operator) if name[0] != "_"} <= set(dir(operator))
    assert operator.output.endswith("cleaned up\n")


def test_no_part_of_an_operator_outlives_a_test_process_that_is_killed(tmp_path):
    def marked():
        return processes(lambda command, environment: str(tmp_path).encode() in environment)

    script = (
        "import time; from hushkube.testing import Cluster\n"
        "with Cluster(0) as c: c.run_operator('sleep 1001 & sleep 1001', watches=()); print(flush=True); time.sleep(60)"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE) as test:
        assert test.stdout.readline() == b"\n"
        until(lambda: len({*marked()} & {*processes(lambda command, _: command.startswith(b"sleep"))}) == 2)
        test.send_signal(signal.SIGKILL)
    until(lambda: not marked())
    assert list(tmp_path.iterdir()) == []
