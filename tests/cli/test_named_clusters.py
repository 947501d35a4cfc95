"""`hushkube start`, `stop`, `delete`, `list` and `logs`, for a user with a home folder of their own."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from hushkube.cli.clusters import server
from hushkube.cli.clusters.folder import NamedCluster
from hushkube.client.kubeconfig import read_kubeconfig
from tests.rigs.api import Api
from tests.rigs.images import saved_image
from tests.rigs.process import HUSHKUBE, processes
from tests.rigs.programs import program
from tests.rigs.waiting import until

OWN_CONFIG = """\
apiVersion: v1
kind: Config
current-context: work
preferences: {colors: true}
clusters: [{name: work, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: work, user: {token: "1e3"}}]
contexts: [{name: work, context: {cluster: work, user: work, namespace: shop}}]
"""
HOLLOW = "--runtime", "hollow"


class User:
    def __init__(self, home):
        self.home = home
        self.kubeconfig = home / ".kube/config"
        self.clusters = home / "state/hushkube/clusters"
        self.variables = os.environ | {"HOME": str(home), "XDG_STATE_HOME": str(home / "state")}
        self.variables.pop("KUBECONFIG", None)

    def run(self, *argv, status=0):
        argv = [*map(str, argv)]
        done = subprocess.run(argv, env=self.variables, cwd=self.home, text=True, capture_output=True, timeout=200)
        assert done.returncode == status, done
        assert "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    def hushkube(self, *arguments, status=0):
        return self.run(*HUSHKUBE, *arguments, status=status)

    def kubectl(self, *arguments):
        return self.run(program("kubectl"), *arguments)

    def listed(self):
        return [line.split() for line in self.hushkube("list").splitlines()[1:]]

    def run_a_sleeper(self):
        """Returns a function that finds its processes."""
        mark = f"MARK={self.home}"
        script = "trap exit TERM; sleep 999 & wait"
        self.kubectl("run", "sleeper", "--image=unused", "--env", mark, "--command", "--", "sh", "-c", script)

        def sleepers():
            return processes(lambda command, variables: command[:5] == b"sleep" and f"{mark}\0".encode() in variables)

        until(sleepers)
        return sleepers


@pytest.fixture
def user(tmp_path):
    user = User(tmp_path)
    yield user
    for folder in user.clusters.glob("*/"):
        user.hushkube("delete", folder.name)


@pytest.mark.slow
def test_a_clusters_life_leaves_the_users_kubeconfig_as_it_was(user):
    user.kubeconfig.parent.mkdir()
    user.kubeconfig.write_text(OWN_CONFIG)
    before = read_kubeconfig(user.kubeconfig)
    assert "is ready" in user.hushkube("start", "shop", "--nodes", 3, "--runtime", "process")
    assert user.kubectl("config", "current-context") == "hushkube-shop\n"
    assert [line.split()[:2] for line in user.kubectl("get", "nodes", "--no-headers").splitlines()] == [
        [name, "Ready"] for name in ("shop-node", "shop-node-2", "shop-node-3")
    ]
    sleepers = user.run_a_sleeper()
    assert "Pod default/sleeper" in user.hushkube("why", "sleeper")
    assert "already running" in user.hushkube("start", "shop")
    assert "stop shop" in user.hushkube("start", "shop", "--nodes", 2, status=1)

    user.kubectl("config", "set-context", "--current", "--namespace", "kube-public")
    user.hushkube("stop", "shop")
    assert not sleepers()
    assert [row[:4] for row in user.listed()] == [["shop", "Stopped", "3", "process"]]
    user.hushkube("start", "shop")
    assert [row[:4] for row in user.listed()] == [["shop", "Running", "3", "process"]]
    assert "in kube-public namespace" in user.kubectl("get", "pods")
    until(sleepers)
    assert [line.split()[2] for line in user.hushkube("logs", "shop").splitlines() if line[:2] == "20"] == [
        "started",
        "stopped",
        "started",
    ]

    user.hushkube("delete", "shop")
    assert not sleepers()
    assert not list(user.clusters.glob("*/"))
    assert read_kubeconfig(user.kubeconfig) == before | {"current-context": ""}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["stop", "delete"])
def test_the_pods_of_a_killed_server_are_ended(user, command):
    user.hushkube("start", "--runtime", "process")
    sleepers = user.run_a_sleeper()
    os.kill(int((user.clusters / "default/server.pid").read_text()), signal.SIGKILL)
    until(lambda: user.listed()[0][1] == "Stopped")
    assert sleepers()
    user.hushkube(command)
    assert not sleepers()


@pytest.mark.slow
def test_fewer_nodes_and_a_port_that_has_been_taken(user):
    user.hushkube("start", *HOLLOW, "--nodes", 2)
    port = int(user.listed()[0][4])
    user.hushkube("stop")
    with socket.socket() as taken:
        taken.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with suppress(OSError):  # then another program has just taken it, which serves as well
            taken.bind(("127.0.0.1", port))
            taken.listen()
        user.hushkube("start", "--nodes", 1)
    assert user.kubectl("get", "nodes", "-o", "name") == "node/default-node\n"


@pytest.mark.slow
def test_two_starts_at_once_give_one_cluster(user):
    argv = [*HUSHKUBE, "start", *HOLLOW]
    both = [subprocess.Popen(argv, env=user.variables, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    outputs = sorted(each.communicate(timeout=200)[0] for each in both)
    assert [each.returncode for each in both] == [0, 0]
    assert "is already running" in outputs[0]
    assert "is ready" in outputs[1]


def test_a_config_file_as_windows_saves_it_and_a_kubeconfig_that_is_left_alone(user):
    (user.home / "settings").mkdir()
    (user.home / "settings/map.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "first"}})
    )
    text = "\ufeff---\n---\nruntime: none\nhollow-nodes: 4\ntesting: false\nfilename: [map.json]\n"
    (user.home / "settings/cluster.yaml").write_bytes(text.replace("\n", "\r\n").encode())
    output = user.hushkube("start", "--config", "settings/cluster.yaml", "--hollow-nodes", 2, "--no-edit-kubeconfig")
    kubeconfig = user.clusters / "default/kubeconfig"
    assert f"export KUBECONFIG={kubeconfig}" in output
    assert not user.kubeconfig.exists()
    assert len(Api(kubeconfig).items("/api/v1/nodes")) == 2
    assert Api(kubeconfig).get("/api/v1/namespaces/default/configmaps/first")
    assert "there is no pod" in user.hushkube("why", "absent", status=1)  # so it has found the only running cluster


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("nodes: 2\nnodez: 3\n", "c.yaml:2: there is no setting 'nodez'; did you mean nodes"),
        ("\nnodes: many\n", "c.yaml:2: Invalid value for '--nodes'"),
        ("nodes: [{role: worker}]\n", "c.yaml:1: nodes must be a text or a number"),
        ("testing: 1\n", "c.yaml:1: testing must be true or false"),
        ("- nodes\n", "c.yaml:1: a config file has"),
    ],
)
def test_a_mistake_in_a_config_file_is_named_by_its_line(user, text, expected):
    (user.home / "c.yaml").write_text(text)
    assert expected in user.hushkube("start", "--config", "c.yaml", status=1)


def test_a_context_that_start_has_not_added_outlives_a_cluster_of_its_name(user):
    theirs = OWN_CONFIG.replace("work", "hushkube-default")
    user.kubeconfig.parent.mkdir()
    user.kubeconfig.write_text(theirs)
    user.hushkube("start", "--runtime", "none", "--no-edit-kubeconfig")
    user.hushkube("delete")
    assert user.kubeconfig.read_text() == theirs


@pytest.mark.slow
def test_a_relative_image_store_is_the_same_for_the_cluster_and_for_the_command_line(user):
    user.variables["HUSHKUBE_IMAGE_STORE"] = "store"
    (user.home / "shop.tar").write_bytes(saved_image("shop:1", []))
    user.hushkube("start", "--import-image", "shop.tar")
    assert "shop:1" in user.hushkube("image", "list")


@pytest.mark.skipif(sys.platform != "linux", reason="it mounts a folder")
def test_a_folder_that_is_mounted_in_a_clusters_is_not_emptied(user):
    point = user.clusters / "default/volumes"
    point.mkdir(parents=True)
    (user.home / "mine").mkdir()
    (user.home / "mine/file").write_text("mine")
    script = 'mount --bind mine "$0" && "$@"'
    user.run("unshare", "--map-root-user", "--mount", "sh", "-c", script, point, *HUSHKUBE, "delete")
    assert (user.home / "mine/file").read_text() == "mine"
    assert user.listed() == []


SERVER_THAT_MISSES_A_SIGNAL = """
import pathlib, signal, sys
from hushkube.cli.clusters.folder import hold_pid_file
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
hold_pid_file(pathlib.Path(sys.argv[1]))
print(flush=True)
signal.alarm(120)
for _ in range(3):
    signal.sigwait([signal.SIGTERM])
"""


def test_a_server_that_is_to_kill_its_pods_is_told_so_until_it_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "REPEAT_SECONDS", 0.02)
    cluster = NamedCluster("busy")
    cluster.path = tmp_path
    argv = [sys.executable, "-c", SERVER_THAT_MISSES_A_SIGNAL, tmp_path]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as busy:
        busy.stdout.readline()
        server.halt(cluster, gracefully=False)
    assert busy.returncode == 0


def test_a_start_that_fails_leaves_no_cluster(user):
    assert "did you mean job" in user.hushkube("start", *HOLLOW, "--controllers", "jobb", status=1)
    assert "must be up to 40" in user.hushkube("start", "../other", status=2)
    user.kubeconfig.parent.mkdir()
    user.kubeconfig.write_text("users: [broken")
    assert "--no-edit-kubeconfig" in user.hushkube("start", *HOLLOW, status=1)
    assert user.kubeconfig.read_text() == "users: [broken"
    assert user.listed() == []
    assert "there is no cluster 'default'" in user.hushkube("stop", status=1)
    assert "Nothing was deleted" in user.hushkube("delete")


def test_a_cluster_of_a_newer_release_is_refused(user):
    record = user.clusters / "default/start.json"
    record.parent.mkdir(parents=True)
    record.write_text('{"format": 2}')
    assert "from a newer hushkube" in user.hushkube("start", status=1)
    record.unlink()


def test_the_shell_completes_the_names_of_clusters(user):
    (user.clusters / "shop").mkdir(parents=True)
    assert "_HUSHKUBE_COMPLETE=bash_complete" in user.hushkube("completion", "bash")
    typed = "_HUSHKUBE_COMPLETE=bash_complete", "COMP_WORDS=hushkube stop sh", "COMP_CWORD=2"
    assert user.run("env", *typed, *HUSHKUBE) == "plain,shop\n"
