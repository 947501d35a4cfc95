"""A chart with a Job that makes a Secret and a webhook behind a Service, where other pods are simulated."""

import base64
import subprocess
import time

import pytest

from hushkube.auth.pki import Pki
from hushkube.testing import Cluster, ClusterError
from tests.node.network.test_pods import WEBHOOK
from tests.rigs.images import image_file
from tests.rigs.network import PYTHON
from tests.rigs.process import HUSHKUBE
from tests.rigs.workloads import job, pod

MAKE_SECRET = """
import http.client, json, os, ssl
account = "/var/run/secrets/kubernetes.io/serviceaccount"
tls = ssl.create_default_context(cafile=f"{account}/ca.crt")
address = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
server = http.client.HTTPSConnection(*address, context=tls)
secret = {"metadata": {"name": "keys"}, "stringData": {"server.pem": os.environ["PEM"]}}
headers = {"Authorization": "Bearer " + open(f"{account}/token").read(), "Content-Type": "application/json"}
server.request("POST", "/api/v1/namespaces/default/secrets", json.dumps(secret), headers)
assert server.getresponse().status == 201
"""
RBAC = "rbac.authorization.k8s.io"
CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
RULE = {
    "apiVersion": "hollow.hushkube.io/v1",
    "kind": "PodRule",
    "metadata": {"name": "real"},
    "spec": {"match": {"images": ["certgen", "hook", "busybox"]}, "real": True},
}


def a_pod(name, **fields):
    return {"apiVersion": "v1", "kind": "Pod", **pod(name, name, **fields)}


def install_chart(cluster, folder, **spec):
    pki = Pki(folder / "keys", time.time())
    pki.server_context(["hook.default.svc"])
    pem = {"name": "PEM", "value": (folder / "keys/server.pem").read_text()}
    certgen = job("certgen")
    certgen["spec"]["template"]["spec"] |= spec
    certgen["spec"]["template"]["spec"]["containers"][0] |= {
        "image": "certgen",
        "command": [*PYTHON, MAKE_SECRET],
        "env": [pem],
    }
    server = {
        "command": [*PYTHON, WEBHOOK],
        "volumeMounts": [{"name": "keys", "mountPath": "/keys"}],
        "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1},
    }
    volumes = [{"name": "keys", "secret": {"secretName": "keys"}}]
    binding = {"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "edit"}}
    binding["subjects"] = [{"kind": "ServiceAccount", "name": "default"}]
    service = {"selector": {"app": "hook"}, "ports": [{"port": 443, "targetPort": 80}]}
    config = {"service": {"namespace": "default", "name": "hook"}}
    config["caBundle"] = base64.b64encode(pki.ca_pem.encode()).decode()
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]
    hook = {"name": "a.b.test", "clientConfig": config, "rules": rules, "sideEffects": "None"}
    hooks = {"metadata": {"name": "a"}, "webhooks": [{**hook, "admissionReviewVersions": ["v1"]}]}
    cluster.apply(
        {"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding", "metadata": {"name": "a"}, **binding},
        {"apiVersion": "batch/v1", "kind": "Job", **certgen},
        a_pod("hook", image="hook", container=server, volumes=volumes, **spec),
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "hook"}, "spec": service},
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", **hooks},
    )
    cluster.wait_for("job/certgen", "Complete", timeout=90)


def wait_for_the_hook(cluster):
    cluster.wait_for("pod/hook", "Ready", timeout=90)
    cluster.wait_for("endpoints/hook", lambda found: found["subsets"][0]["addresses"], timeout=60)


def why(cluster, name):
    argv = [*HUSHKUBE, "why", name, "--kubeconfig", cluster.kubeconfig]
    return subprocess.run(argv, capture_output=True, text=True, check=True, timeout=100).stdout


def test_why_names_what_simulation_leaves_undone(tmp_path):
    with Cluster() as cluster:
        install_chart(cluster, tmp_path)
        (finished,) = cluster.list("pods", labels="job-name=certgen")
        assert "its command never ran" in why(cluster, finished["metadata"]["name"])
        cluster.delete("job/certgen")
        cluster.wait_for("pods", gone=True, labels="job-name=certgen", timeout=60)
        assert "Secret keys may be for a Job to make, and Job certgen only seemed" in why(cluster, "hook")
        cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}})
        wait_for_the_hook(cluster)
        with pytest.raises(ClusterError, match="hushkube why hook"):
            cluster.apply(CONFIG_MAP)
        assert "when the webhook a.b.test calls it through Service hook" in why(cluster, "hook")
        cluster.apply(RULE, a_pod("chosen", image="busybox"))
        assert "no node takes such pods" in why(cluster, "chosen")


def test_the_chosen_pods_run_for_real_and_the_rest_are_simulated(tmp_path):
    with Cluster(runtime="image", images=[image_file(tmp_path, "busybox:1")], simulate_pods=True) as cluster:
        cluster.add_nodes(3)
        cluster.wait_for("runtimeclass/host", timeout=60)
        cluster.apply(RULE)
        install_chart(cluster, tmp_path, runtimeClassName="host")
        wait_for_the_hook(cluster)
        with pytest.raises(ClusterError, match="seen at"):
            cluster.apply(CONFIG_MAP)
        cluster.apply(a_pod("real", image="busybox:1", container={"command": ["echo", "hi"]}, restartPolicy="Never"))
        cluster.apply(a_pod("other", image="absent", hollow={"cpu-usage": "7"}, nodeName="node-0"))
        cluster.wait_for("pod/real", "Succeeded", timeout=90)
        cluster.wait_for("pod/other", "Ready", timeout=60)
        assert cluster.logs("real") == "hi\n" and "simulated" in cluster.logs("other")
