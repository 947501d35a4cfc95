"""`hushkube up` and `hushkube node` with the containerd runtime, as real processes."""

import gzip
import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from hushkube.node.runtimes.cri.needs import plugin
from tests.rigs.containers import (
    IMAGE,
    containerd_ready,
    has_left_nothing,
    identity_of,
    network_state,
    traces,
    web_server,
)
from tests.rigs.images import busybox_image, image_file, tar_of
from tests.rigs.joining import join_command
from tests.rigs.lan import HUB, own_lan
from tests.rigs.nodes import is_ready, main
from tests.rigs.process import HUSHKUBE, UNPRIVILEGED, Hushkube, Process, agent
from tests.rigs.programs import program
from tests.rigs.waiting import until

PODS, SERVICES = (f"/api/v1/namespaces/default/{plural}" for plural in ("pods", "services"))
TORN = gzip.compress(b"")[:10] + b"\xff" * 9


def serve(cluster, name, node=None, **spec):
    """A web server and its Service."""
    api = cluster.api()
    metadata = {"name": name, "labels": {"app": name}}
    until(lambda: api.items("/api/v1/namespaces/default/serviceaccounts"))
    api.create(PODS, {"metadata": metadata, "spec": {"nodeName": node, "containers": [web_server()], **spec}})
    api.create(SERVICES, {"metadata": metadata, "spec": {"selector": {"app": name}, "ports": [{"port": 80}]}})
    return ready_pod(cluster, name)


def ready_pod(cluster, name, restarts=0):
    def look():
        pod = cluster.api().get(f"{PODS}/{name}")
        return is_ready(pod) and main(pod)["restartCount"] == restarts and pod

    return until(look, 60)


def gets(cluster, name, url, page):
    until(
        lambda: (
            cluster.kubectl("exec", name, "--", "timeout", 2, "wget", "-qO-", url, check=False).stdout.strip() == page
        ),
        40,
    )


def test_pods_outlive_a_killed_agent_and_a_clean_stop_leaves_nothing(tmp_path):
    folder = tmp_path / ("a long name with spaces " * 5).strip()
    (packed := tmp_path / "image.tar.gz").write_bytes(gzip.compress(busybox_image(IMAGE), 1))
    memory = [{"name": "memory", "emptyDir": {"medium": "Memory"}}]
    with containerd_ready(tmp_path):
        subprocess.run([program("iptables"), "-P", "FORWARD", "DROP"], check=True)
        untouched = network_state()
        with Hushkube(folder, "--import-image", packed, runtime="containerd") as cluster:
            before = serve(cluster, "a", volumes=memory)
            assert (
                cluster.api().items("/api/v1/nodes")[0]["status"]["nodeInfo"]["containerRuntimeVersion"][13].isdigit()
            )
            assert traces(folder, identity_of(folder)) and network_state() != untouched
            cluster.kill()
            cluster.start()
            gets(cluster, "a", "a", "a")
            assert ready_pod(cluster, "a")["status"]["containerStatuses"] == before["status"]["containerStatuses"]
            cluster.stop()
            assert network_state() == untouched
            until(lambda: has_left_nothing(folder))
            cluster.start()
            ready_pod(cluster, "a", restarts=1)
            assert cluster.kubectl("logs", "--previous", "a").stdout == "started\n"


def check_policy_between(cluster, client, server):
    """Each node hears of the other's pod only from the server."""
    from_friends = {"from": [{"podSelector": {"matchLabels": {"friend": "yes"}}}]}
    spec = {"podSelector": {"matchLabels": {"app": server}}, "ingress": [from_friends]}
    policies = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies"
    cluster.api().create(policies, {"metadata": {"name": "friends"}, "spec": spec})
    fetch = "exec", client, "--", "sh", "-c", f"timeout 1 wget -qO- {server} || echo nothing"
    until(lambda: cluster.kubectl(*fetch).stdout == "nothing\n")
    cluster.kubectl("label", "pod", client, "friend=yes")
    gets(cluster, client, server, server)


def test_pods_of_joined_machines_reach_each_other_and_the_world_through_a_dropping_firewall(tmp_path):
    program("containerd")
    flags = "--runtime", "containerd", "--import-image", image_file(tmp_path, IMAGE)
    (tmp_path / "index.html").write_text("world")
    with own_lan() as lan, Hushkube(tmp_path / "cluster", "--bind", HUB) as cluster, ExitStack() as stack:
        machines = {"left": lan.machine(), "right": lan.machine()}
        for name, machine in machines.items():
            subprocess.run([*machine.enter, program("iptables"), "-P", "FORWARD", "DROP"], check=True)
            argv = [
                *machine.enter,
                *HUSHKUBE,
                *join_command(cluster),
                "--name",
                name,
                "--data-dir",
                tmp_path / name,
                *flags,
            ]
            stack.enter_context(Process(argv, tmp_path / f"{name}.log"))
        stack.enter_context(
            Process([program("busybox"), "httpd", "-fp", f"{HUB}:80", "-h", tmp_path], tmp_path / "log")
        )
        address = {name: serve(cluster, name, name)["status"]["podIP"] for name in machines}
        for name, other in (("left", "right"), ("right", "left")):
            gets(cluster, name, address[other], other)
            gets(cluster, name, other, other)
        gets(cluster, "left", HUB, "world")
        large = f"head -c 300000 /dev/zero >/tmp/large; wget -qO- {address['left']}/large | wc -c"
        cluster.kubectl("exec", "left", "--", "sh", "-c", large)
        assert cluster.kubectl("exec", "right", "--", "sh", "-c", large).stdout == "300000\n"
        check_policy_between(cluster, "left", "right")
        routes = [*machines["left"].enter, "ip", "route", "show", "match", address["right"]]
        assert subprocess.check_output(routes)
        stack.close()
        assert not subprocess.check_output(routes)


def test_two_nodes_of_one_machine_are_joined_until_one_is_deleted(tmp_path):
    with containerd_ready(tmp_path) as needed, Hushkube(tmp_path / "cluster") as cluster, ExitStack() as stack:
        flags = ("--runtime", "containerd", "--import-image", *needed["images"])
        nodes = {}
        for name in ("one", "two"):
            own = "--name", name, "--data-dir", tmp_path / name
            nodes[name] = stack.enter_context(agent(cluster, "node", *own, *flags, log=tmp_path / f"{name}.log"))
        _, other = (serve(cluster, name, name)["status"]["podIP"] for name in nodes)
        gets(cluster, "one", other, "two")
        gets(cluster, "two", "one", "one")
        nodes["two"].stop()
        routes = ["ip", "route", "show", "match", other]
        assert subprocess.check_output(routes)
        cluster.api().call("DELETE", "/api/v1/nodes/two")
        until(lambda: not subprocess.check_output(routes))


@contextmanager
def users_containerd(folder):
    (folder / "cni").mkdir(parents=True)
    ipam = {"type": "host-local", "subnet": "198.51.100.0/24", "dataDir": str(folder / "addresses")}
    bridge = {"type": "bridge", "isDefaultGateway": True, "hairpinMode": True, "ipam": ipam}
    (folder / "cni/pods.conflist").write_text(json.dumps({"cniVersion": "0.4.0", "name": "own", "plugins": [bridge]}))
    (folder / "config.toml").write_text(f"""version = 2
root = "{folder}/root"
state = "{folder}/state"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "{folder}/sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
restrict_oom_score_adj = true
netns_mounts_under_state_dir = true
cni.bin_dir = "{os.path.dirname(plugin("bridge"))}"
cni.conf_dir = "{folder}/cni"
""")
    with Process([program("containerd"), "--config", folder / "config.toml"], folder / "log") as containerd:
        until((folder / "sock").exists)
        yield containerd


def test_a_node_on_the_users_containerd_waits_for_it_and_leaves_it_running_and_empty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    with containerd_ready(folder) as needed, users_containerd(folder) as containerd:
        flags = "--cri-socket", f"unix://{folder}/sock", "--import-image", *needed["images"]
        with Hushkube(folder / "cluster", *flags, runtime="containerd") as cluster:
            assert serve(cluster, "a")["status"]["podIP"].startswith("198.51.100.")
            gets(cluster, "a", "a", "a")
            containerd.kill()
            until(lambda: not is_ready(cluster.api().items("/api/v1/nodes")[0]))
            containerd.start()
            until(lambda: is_ready(cluster.api().items("/api/v1/nodes")[0]))
            gets(cluster, "a", "a", "a")
            ready_pod(cluster, "a", restarts=0)
        assert not subprocess.check_output(["ctr", "-a", folder / "sock", "-n", "k8s.io", "containers", "list", "-q"])


def refusal(tmp_path, *flags, before=(), command=HUSHKUBE, **variables):
    argv = [*before, *command, "node", "--kubeconfig", tmp_path / "none", "--data-dir", tmp_path / "node", *flags]
    done = subprocess.run(argv, env=os.environ | variables, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_each_missing_piece_is_named_with_its_cure(tmp_path):
    hiding = sys.executable, "-c", "import sys, runpy; sys.modules['grpclib'] = None; runpy.run_module('hushkube')"
    runtime = "--runtime", "containerd"
    bare = refusal(tmp_path, *runtime, command=hiding, PATH=str(tmp_path), CNI_PATH=str(tmp_path))
    assert "'.[containerd]'" in bare
    assert "apt-get install containerd runc util-linux containernetworking-plugins" in bare
    assert "needs root (run it as `sudo" in refusal(tmp_path, *runtime, before=UNPRIVILEGED)
    assert "--import-image needs --runtime containerd" in refusal(tmp_path, "--import-image", "a.tar")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        (b"text", "not a whole tar file"),
        (tar_of({"bin": None}), "no manifest.json"),
        (tar_of({"manifest.json": b"[{"}), "cannot import"),
        (gzip.compress(tar_of({"manifest.json": b"[]", "layer": bytes(1 << 20)})[:-20480]) + TORN, "cannot import"),
    ],
    ids=["absent", "no archive", "no image", "damaged", "torn"],
)
def test_a_bad_archive_is_named_and_leaves_nothing(tmp_path, content, words):
    if content:
        (tmp_path / "bad.tar").write_bytes(content)
    with containerd_ready(tmp_path):
        untouched = network_state()
        flags = "--port", "0", "--runtime", "containerd", "--import-image", tmp_path / "bad.tar"
        done = subprocess.run(
            [*HUSHKUBE, "up", "--data-dir", tmp_path / "data", *flags], capture_output=True, text=True
        )
        assert done.returncode == 1 and words in done.stderr and "bad.tar" in done.stderr, done.stderr
        assert "Traceback" not in done.stderr
        assert network_state() == untouched and not traces(tmp_path / "data", "none")
