"""Three machines, which are network namespaces, join with the printed command."""

import json
from contextlib import ExitStack

import pytest

from hushkube.api.objects import has_condition
from tests.rigs import joining as j
from tests.rigs.api import Api
from tests.rigs.bodies import named, pod
from tests.rigs.lan import HUB, own_lan
from tests.rigs.ports import free_port
from tests.rigs.process import HUSHKUBE, Hushkube, Process
from tests.rigs.waiting import until

DEFAULT = "/api/v1/namespaces/default"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("machines")
    with ExitStack() as stack:
        lan = stack.enter_context(own_lan())
        cluster = stack.enter_context(Hushkube(folder / "data", "--bind", "0.0.0.0", "--beat", "1s", "--silence", "4s"))
        cluster.join, cluster.machines = j.join_command(cluster), {name: lan.machine() for name in "abc"}
        for name, machine in cluster.machines.items():
            command = [*machine.enter, *HUSHKUBE, *cluster.join, "--name", name, "--data-dir", folder / name]
            stack.enter_context(Process(command, folder / f"{name}.log"))
        until(lambda: all(j.is_ready(cluster.api(), name) for name in "abc"), 60)
        yield cluster


def test_the_command_names_an_address_that_others_reach_and_each_node_has_its_own(cluster):
    assert j.flag_of(cluster.join, "--server") == f"https://{HUB}:{cluster.port}"
    for name, machine in cluster.machines.items():
        assert cluster.api().get(f"/api/v1/nodes/{name}")["status"]["addresses"][0]["address"] == machine.address


def test_a_node_reads_only_the_secrets_of_its_own_pods(cluster, tmp_path):
    api = cluster.api()
    for name in "ab":
        api.create(f"{DEFAULT}/secrets", {**named(name), "stringData": {"WORD": f"for-{name}"}})
        j.run_pod(api, name, "echo $WORD; exec sleep 999", {"envFrom": [{"secretRef": {"name": name}}]}, nodeName=name)
    until(lambda: api.request("GET", f"{j.PODS}/a/log").data == b"for-a\n")
    key = cluster.folder.parent / "a/identity/node.pem"
    assert key.stat().st_mode & 0o777 == 0o600
    assert cluster.kubectl("exec", "a", "--", "cat", key, check=False).returncode == 1
    node = Api(j.kubeconfig_for(cluster, tmp_path / "kubeconfig", pem=key.read_bytes()))
    reads = [node.request("GET", f"{DEFAULT}/secrets{name}").code for name in ("/a", "/b", "")]
    writes = [
        node.request("PATCH", f"{path}/status", {}).code for path in (f"{j.PODS}/a", f"{j.PODS}/b", "/api/v1/nodes/b")
    ]
    assert reads == writes == [200, 403, 403]


def test_a_joined_node_serves_services_claims_tokens_and_static_pods(cluster):
    api = cluster.api()
    port = free_port()
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    api.create(f"{DEFAULT}/persistentvolumeclaims", {**named("disk"), "spec": claim})
    service = {"type": "LoadBalancer", "selector": {"app": "web"}, "ports": [{"port": port}]}
    api.create(f"{DEFAULT}/services", {**named("web"), "spec": service})
    script = f"cp /var/run/secrets/kubernetes.io/serviceaccount/token /disk; exec busybox httpd -fp {port} -h /disk"
    volumes = [{"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}]
    mounts = [{"name": "disk", "mountPath": "/disk"}]
    where = {"kubernetes.io/hostname": "a"}
    j.run_pod(api, "web", script, {"volumeMounts": mounts}, labels={"app": "web"}, volumes=volumes, nodeSelector=where)
    fetch = "exec", "web", "--", "busybox", "wget", "-Y", "off", "-qO-", f"http://web:{port}/token"
    until(lambda: cluster.kubectl(*fetch, check=False).stdout.startswith("ey"))
    knock = cluster.kubectl(
        "exec", "web", "--", "busybox", "nc", "kubernetes.default", "443", "-e", "true", check=False
    )
    assert knock.returncode == 0, knock.stderr
    until(lambda: api.get(f"{DEFAULT}/services/web")["status"]["loadBalancer"]["ingress"])
    static = {"apiVersion": "v1", "kind": "Pod", **pod("own", container={"command": ["sleep", "999"]})}
    (cluster.folder.parent / "a/manifests/own.json").write_text(json.dumps(static))
    until(lambda: has_condition(api.get(f"{j.PODS}/own-a"), "Ready"))


def test_a_partition_marks_one_node_and_heals_with_no_restart(cluster):
    api = cluster.api()
    before = j.run_pod(api, "stays", "exec sleep 999", nodeName="c")
    with cluster.machines["c"].cut_off():
        until(lambda: not has_condition(api.get(f"{j.PODS}/stays"), "Ready"), 60)
        assert [j.is_ready(api, name) for name in "abc"] == [True, True, False]
    after = until(lambda: has_condition(found := api.get(f"{j.PODS}/stays"), "Ready") and found, 60)
    assert after["status"]["containerStatuses"] == before["status"]["containerStatuses"]
    assert j.is_ready(api, "c")
