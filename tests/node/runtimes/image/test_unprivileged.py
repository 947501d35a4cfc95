"""Images on the node of an ordinary user, with subordinate ids and with a single uid."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from hushkube.node.keeper.id_maps import remove_tree
from tests.rigs.images import Entry, image_file
from tests.rigs.nodes import is_ready, main, outcome
from tests.rigs.process import Hushkube, processes
from tests.rigs.programs import program
from tests.rigs.users import NOBODY, as_user
from tests.rigs.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")]

PODS = "/api/v1/namespaces/default/pods"
POLITE = "trap 'exit 0' TERM; echo started; while :; do sleep 0.05; done"
# As the official images of redis and postgres do it
ENTRY_POINT = b"""#!/bin/sh
set -e
if [ "$(id -u)" = 0 ]; then
    echo preparing
    chown -R app:app /data
    chmod 700 /data
    exec start-stop-daemon -S -n none -c app:app -a "$0" -- "$@"
fi
echo "I am $(id -u):$(id -g), and /data is of $(stat -c %u /data)" >/dev/stdout
echo row >>/data/rows
exec "$@"
"""
FILES = {
    "etc/passwd": b"root:x:0:0::/root:/bin/sh\napp:x:999:998::/home/app:/bin/sh\n",
    "etc/group": b"root:x:0:\napp:x:998:\nstaff:x:50:app\n",
    "data": Entry(None, mode=0o755),
    "entry": ENTRY_POINT,
}
SWITCHED = "I am 999:998, and /data is of 999"


class UsersCluster(Hushkube):
    """`hushkube up --runtime image`, run by an ordinary user."""

    def __init__(self, home, *, subordinate):
        image = image_file(home, "app:1", FILES, Entrypoint=["/entry"], Cmd=["sh", "-c", POLITE])
        image.chmod(0o644)
        super().__init__(home / "data", "--import-image", image, runtime="image")
        self.subordinate = subordinate
        self.as_user = [*as_user(subordinate=subordinate), "env", f"HUSHKUBE_IMAGE_STORE={home}/store"]
        self.argv = [*self.as_user, *self.argv]

    def create(self, name, script=None, pod=None, **fields):
        command = {"command": ["sh", "-c", script]} if script else {}
        spec = {"containers": [{"name": "main", "image": "app:1", "imagePullPolicy": "Never", **command, **fields}]}
        body = {"metadata": {"name": name}, "spec": {"restartPolicy": "Never", **spec, **(pod or {})}}
        until(lambda: self.api().request("POST", PODS, body).code == 201)  # once it has its service account

    def wait(self, name, test=is_ready):
        def look():
            pod = self.api().get(f"{PODS}/{name}")
            assert test(pod), pod["status"]
            return pod

        return until(look)

    def ended(self, name):
        return self.wait(name, lambda pod: pod["status"]["phase"] in ("Succeeded", "Failed"))

    def logs(self, name):
        return self.api().request("GET", f"{PODS}/{name}/log").data.decode()

    def printed(self, name, script, pod=None, **fields):
        self.create(name, script, pod, **fields)
        self.ended(name)
        return self.logs(name).splitlines()

    def shell(self, name, script):
        return self.kubectl("exec", name, "--", "sh", "-c", script).stdout.strip()


@contextmanager
def users_cluster(*, subordinate):
    if subordinate:
        program("newuidmap")
    home = Path(tempfile.mkdtemp(prefix="hushkube-user-"))
    os.chown(home, NOBODY, NOBODY)
    try:
        with UsersCluster(home, subordinate=subordinate) as cluster:
            yield cluster
    finally:
        remove_tree(home)


@pytest.fixture(scope="module", params=[True, False], ids=["subordinate", "single"])
def cluster(request):
    with users_cluster(subordinate=request.param) as started:
        yield started


def volume_at(path, **source):
    return {"volumes": [{"name": "v", **source}]}, [{"name": "v", "mountPath": path}]


def test_the_node_says_which_ids_it_has(cluster):
    [node] = until(lambda: cluster.api().items("/api/v1/nodes"))
    mode = "subordinate" if cluster.subordinate else "single"
    assert node["status"]["nodeInfo"]["containerRuntimeVersion"].endswith(f"+uids.{mode}")
    assert ("containers have a single uid" in cluster.output) == (not cluster.subordinate)


def test_an_entry_point_that_drops_root_runs_as_its_user_and_its_files_go_with_the_pod(cluster):
    volumes, mounts = volume_at("/data", emptyDir={})
    hook = {"postStart": {"exec": {"command": ["sh", "-c", "until [ -e /data/rows ]; do sleep 0.01; done"]}}}
    cluster.create("database", pod=volumes, volumeMounts=mounts, lifecycle=hook)
    pod = cluster.wait("database")
    until(lambda: "started" in cluster.logs("database"))
    assert cluster.logs("database").splitlines() == ["preparing", SWITCHED, "started"]
    assert main(pod)["restartCount"] == 0
    assert cluster.shell("database", "grep ^Uid /proc/1/status | cut -f2; cat /data/rows") == "999\nrow"
    folder = cluster.folder / "node/pods" / pod["metadata"]["uid"]
    assert folder.exists()
    cluster.api().call("DELETE", f"{PODS}/database")
    until(lambda: not folder.exists())


def test_an_entry_point_drops_root_under_a_shell_too_and_a_worker_that_does_restarts_nothing(cluster):
    assert SWITCHED in cluster.printed("wrapped", "/entry true; exit $?")
    worker = "echo once; start-stop-daemon -S -n none -c app -a /bin/true; echo $? $(id -u)"
    assert cluster.printed("worker", worker) == ["once", "0 0"]


def test_a_log_can_be_followed_through_the_switch_to_another_user(cluster):
    cluster.create("followed", "echo started; until [ -e /go ]; do sleep 0.01; done; exec /entry true")
    cluster.wait("followed")
    with cluster.api().open("GET", f"{PODS}/followed/log", follow="true") as log:
        assert log.readline() == b"started\n"
        cluster.kubectl("exec", "followed", "--", "touch", "/go", check=False)  # the switch may end it
        assert log.read().decode().splitlines()[-1] == SWITCHED


def test_the_exit_code_of_a_program_that_has_changed_its_own_uid_is_known(cluster):
    cluster.create("hidden", command=["start-stop-daemon", "-S", "-n", "none", "-c", "app", "-a", "/absent"])
    assert outcome(cluster.ended("hidden")) == ("Failed", 1)


def test_a_user_who_is_not_root_has_no_capability_and_root_none_that_was_dropped(cluster):
    script = "echo $(id -u) $HOME; grep CapEff /proc/self/status | cut -f2; chown 5 /data 2>&- || echo refused"
    assert cluster.printed("app", script, securityContext={"runAsUser": 999}) == ["999 /home/app", "0" * 16, "refused"]
    bare = {"capabilities": {"drop": ["ALL"], "add": ["KILL"]}}
    assert cluster.printed("bare", script, securityContext=bare) == ["0 /root", "20".zfill(16), "refused"]


def test_fs_group_opens_volumes_to_a_user_or_is_said_to_be_ignored(cluster):
    secret = {"metadata": {"name": "key"}, "stringData": {"key": "first"}}
    cluster.api().create("/api/v1/namespaces/default/secrets", secret)
    volumes = [
        {"name": "key", "secret": {"secretName": "key", "defaultMode": 0o400}},
        {"name": "memory", "emptyDir": {"medium": "Memory"}},
    ]
    mounts = [{"name": "key", "mountPath": "/key"}, {"name": "memory", "mountPath": "/part", "subPath": "a/b"}]
    pod = {"volumes": volumes, "securityContext": {"runAsUser": 999, "fsGroup": 2000}}
    cluster.create("grouped", POLITE, pod, volumeMounts=mounts)
    cluster.wait("grouped")
    assert cluster.shell("grouped", "cat /key/key; touch /part/new") == "first"
    cluster.api().call("PATCH", "/api/v1/namespaces/default/secrets/key", {"stringData": {"key": "second"}})
    until(lambda: cluster.shell("grouped", "cat /key/key") == "second")
    if cluster.subordinate:
        assert cluster.shell("grouped", "id -G; stat -Lc %g /key/key /part/new") == "998 50 2000\n2000\n2000"
    else:
        events = "/api/v1/namespaces/default/events"
        until(lambda: any("securityContext.fsGroup" in event["message"] for event in cluster.api().items(events)))


def test_a_token_is_kept_to_a_group_but_stays_open_to_a_user_who_cannot_be_given_it(cluster):
    script = "cd /var/run/secrets/kubernetes.io/serviceaccount; cat token >/dev/null && stat -Lc %a token"
    assert cluster.printed("token-user", script, {"securityContext": {"runAsUser": 999}}) == ["644"]
    grouped = cluster.printed("token-group", script, {"securityContext": {"runAsUser": 999, "fsGroup": 2000}})
    assert grouped == ["640" if cluster.subordinate else "644"]


def test_without_a_cgroup_a_container_past_its_memory_is_killed_and_one_within_it_is_not(cluster):
    limits = {"limits": {"memory": "24Mi"}}
    cluster.create("modest", "dd if=/dev/zero bs=8M count=1 | sleep 1", resources=limits)
    cluster.create("greedy", "dd if=/dev/zero bs=64M count=1 | sleep 300", resources=limits)
    ended = main(cluster.ended("greedy"))["state"]["terminated"]
    assert (ended["reason"], ended["exitCode"]) == ("OOMKilled", 137)
    assert outcome(cluster.ended("modest")) == ("Succeeded", 0)


def test_a_pod_on_the_hosts_network_has_its_users_too(cluster):
    assert SWITCHED in cluster.printed("on-host", "exec /entry true", {"hostNetwork": True})


def test_a_pod_of_the_class_host_runs_this_machines_programs(cluster):
    assert cluster.api().get("/apis/node.k8s.io/v1/runtimeclasses/host")["handler"] == "host"
    printed = cluster.printed("host", "cat /etc/os-release", {"runtimeClassName": "host"})
    assert printed == Path("/etc/os-release").read_text().splitlines()


@pytest.mark.parametrize("subordinate", [True, False], ids=["subordinate", "single"])
def test_containers_outlive_agent_and_keeper_and_the_user_can_remove_a_stopped_clusters_files(subordinate):
    with users_cluster(subordinate=subordinate) as cluster:
        home = str(cluster.folder.parent).encode()
        volumes, mounts = volume_at("/data", emptyDir={})
        cluster.create("stays", pod=volumes, volumeMounts=mounts)
        cluster.create("ends", "trap 'exit 7' USR1; echo started; while :; do sleep 0.05; done", env=[_marker(home)])
        cluster.create("late", "echo started; until [ -e /go ]; do sleep 0.01; done; exec /entry true")
        until(lambda: all("started" in cluster.logs(name) for name in ("stays", "ends", "late")))
        before = main(cluster.wait("stays"))
        cluster.wait("ends")
        [keeper] = processes(lambda argv, variables: b"keeper.serve" in argv and home in variables)
        cluster.kill()
        os.kill(keeper, signal.SIGKILL)
        for pid in processes(lambda argv, variables: b"USR1" in argv and b"MARKER=" + home in variables):
            with suppress(FileNotFoundError, ProcessLookupError):  # a child of the shell, caught before its exec
                if Path(f"/proc/{pid}/status").read_text().count(f"NSpid:\t{pid}\t1\n"):
                    os.kill(pid, signal.SIGUSR1)
        until(lambda: not processes(lambda argv, variables: b"MARKER=" + home in variables))
        cluster.start()
        assert outcome(cluster.ended("ends")) == ("Failed", 7)
        assert cluster.shell("stays", "cat /data/rows") == "row"
        assert main(cluster.wait("stays")) == before
        cluster.kubectl("exec", "late", "--", "touch", "/go", check=False)  # the switch may end it
        assert outcome(cluster.ended("late")) == ("Succeeded", 0)
        assert SWITCHED in cluster.logs("late")
        cluster.stop()
        removal = "import sys, pathlib, hushkube.node.volumes.files as f; f.remove_folder(pathlib.Path(sys.argv[1]))"
        subprocess.run([*cluster.as_user, sys.executable, "-c", removal, cluster.folder], check=True, timeout=60)
        assert not cluster.folder.exists()


def _marker(home):
    return {"name": "MARKER", "value": home.decode()}
