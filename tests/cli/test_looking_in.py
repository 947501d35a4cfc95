"""`hushkube run`, `fault`, `advance`, `top` and `why`."""

import os
import re
import shlex
import signal
import subprocess

import pytest

from hushkube.testing import Cluster
from tests.rigs.api import Api
from tests.rigs.bodies import named, pod
from tests.rigs.process import HUSHKUBE, Hushkube

EVIL = "[red]x[/red]\x1b]0;title\x07\x1b[2J"
PROBE = {"exec": {"command": ["true"]}, "failureThreshold": 1}


def hushkube(*arguments, kubeconfig="", **environment):
    environment = os.environ | {"KUBECONFIG": str(kubeconfig), "COLUMNS": "200"} | environment
    return subprocess.run(
        [*HUSHKUBE, *map(str, arguments)], env=environment, text=True, capture_output=True, timeout=60
    )


@pytest.fixture
def cluster():
    with Cluster(2) as started:
        yield started


def start(cluster, body):
    cluster.apply({"apiVersion": "v1", "kind": "Pod", **body})
    cluster.advance(seconds=2)


@pytest.mark.parametrize(
    ("argv", "status"), [(["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -9 $$"], 137), (["absent"], 127)]
)
def test_run_gives_back_the_commands_status(argv, status):
    assert hushkube("run", "--", *argv).returncode == status


def test_run_gives_a_cluster_that_takes_faults_and_is_then_gone():
    own = shlex.join(HUSHKUBE)
    script = f"echo $KUBECONFIG; {own} fault freeze-node node-2 && {own} advance 10s && {own} top"
    done = hushkube("run", "--nodes", 3, "-f", "examples/hello.yaml", "--", "sh", "-c", script)
    assert "2 Ready   1 Unknown" in done.stdout and "3 Running" in done.stdout, done
    assert not os.path.exists(done.stdout.splitlines()[0])


def test_every_fault_has_a_command(cluster):
    start(cluster, pod("a", container={"readinessProbe": PROBE}, nodeName="node-0"))
    for line in (
        "kill-node node-1",
        "revive-node node-1",
        "crash-container a --exit-code 9",
        "fail-probe a readiness",
        "fail-requests 409 --verb get --resource pods",
        "drop-watches",
        "compact",
    ):
        assert hushkube("fault", *line.split(), kubeconfig=cluster.kubeconfig).returncode == 0, line
    cluster.advance(seconds=20)
    state = cluster.get("pod/a")["status"]["containerStatuses"][0]
    assert (state["ready"], state["lastState"]["terminated"]["exitCode"]) == (False, 9)
    assert Api(cluster.kubeconfig).request("GET", "/api/v1/namespaces/default/pods/a").code == 409


def test_faults_are_off_unless_the_cluster_was_started_for_testing(tmp_path):
    with Hushkube(tmp_path / "plain") as plain, Hushkube(tmp_path / "tested", "--testing") as tested:
        refused = hushkube("advance", "1m", kubeconfig=plain.kubeconfig)
        assert refused.returncode == 1 and "--testing" in refused.stderr
        assert hushkube("advance", "1m", kubeconfig=tested.kubeconfig).returncode == 0


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (pod("a"), "running and ready"),
        (
            pod("a", container={"resources": {"requests": {"cpu": "99"}}}),
            "a node that it fits: 0/2 nodes are available: 2 Insufficient cpu",
        ),
        (pod("a", schedulingGates=[{"name": "later"}]), "gates to be removed: later"),
        (pod("a", schedulerName="other"), "the scheduler other"),
        (pod("a", nodeName="absent"), "its node, absent, does not exist"),
        (pod("a", volumes=[{"name": "v", "secret": {"secretName": "key"}}]), '"key" not found'),
        (pod("a", readinessGates=[{"conditionType": "a.test/gate"}]), "readiness gate a.test/gate"),
        (pod("a") | named("a", annotations={"hollow.hushkube.io/fail-pull": "true"}), "cannot start ("),
        (
            pod("a")
            | named("a", annotations={"hollow.hushkube.io/run-time": "0s", "hollow.hushkube.io/exit-code": "3"}),
            "Last time it exited with code 3",
        ),
    ],
)
def test_why_says_what_a_pod_waits_for(cluster, body, words):
    start(cluster, body)
    lines = hushkube("why", "a", kubeconfig=cluster.kubeconfig).stdout.splitlines()
    assert lines[1].endswith("+0s  created") and words in lines[-1], lines


def test_why_follows_a_pod_to_its_end_and_suggests_names(cluster):
    start(cluster, pod("web-1") | named("web-1", finalizers=["a.test/hold"]))
    assert "did you mean web-1" in hushkube("why", "web", kubeconfig=cluster.kubeconfig).stderr
    cluster.delete("pod/web-1")
    cluster.advance(seconds=1)
    assert "finalizers to be removed: a.test/hold" in hushkube("why", "web-1", kubeconfig=cluster.kubeconfig).stdout
    Api(cluster.kubeconfig).call("PATCH", "/api/v1/namespaces/default/pods/web-1", {"metadata": {"finalizers": None}})
    assert hushkube("why", "web-1", kubeconfig=cluster.kubeconfig).stdout.endswith("It has been deleted.\n")


def test_text_from_the_cluster_stays_text(cluster):
    start(cluster, pod("a"))
    about = {"kind": "Pod", "name": "a", "namespace": "default", "uid": cluster.get("pod/a")["metadata"]["uid"]}
    event = {**named("e"), "involvedObject": about, "reason": "[/bold]", "message": EVIL}
    Api(cluster.kubeconfig).call("POST", "/api/v1/namespaces/default/events", event, {"User-Agent": "[blink]bot"})
    top, why = (
        hushkube(*words, kubeconfig=cluster.kubeconfig, FORCE_COLOR="1").stdout
        for words in (["top", "--once"], ["why", "a"])
    )
    for output in (top, why):
        assert "[red]x[/red]\\x1b]0;title\\x07\\x1b[2J" in output and "\x1b[2J" not in output and "\x07" not in output
    assert "[blink]bot" in top


def test_run_refuses_too_many_nodes_as_a_wrong_flag():
    done = hushkube("run", "--nodes", 17, "--runtime", "process", "true")
    assert done.returncode == 2 and "from 0 to 16" in done.stderr


def test_run_passes_on_descriptors_and_a_signal_that_came_from_no_terminal():
    reader, writer = os.pipe()
    script = f"trap 'exit 9' TERM INT; echo ready >/dev/fd/{writer}; for _ in $(seq 200); do sleep 0.1; done"
    with subprocess.Popen(
        [*HUSHKUBE, "run", "sh", "-c", script],
        pass_fds=[writer],
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as running:
        os.close(writer)
        with open(reader) as told:
            assert told.readline() == "ready\n"
        running.send_signal(signal.SIGINT)
    assert running.returncode == 9


@pytest.mark.parametrize("columns", ["45", "80"])
def test_top_keeps_the_names_on_a_narrow_screen(cluster, columns):
    Api(cluster.kubeconfig).call("POST", "/api/v1/namespaces/default/secrets", named("a"))
    lines = hushkube("top", kubeconfig=cluster.kubeconfig, COLUMNS=columns).stdout.splitlines()
    assert ["test", "create", "secrets"] in [line.split()[:3] for line in lines], lines


def test_why_works_for_a_user_who_may_not_read_nodes(cluster, tmp_path):
    start(cluster, pod("a"))
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": "default"}]
    binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", **named("viewer")}
    cluster.apply(binding | {"roleRef": role, "subjects": subjects})
    path = "/api/v1/namespaces/default/serviceaccounts/default/token"
    token = Api(cluster.kubeconfig).call("POST", path, {"spec": {}})["status"]["token"]
    (tmp_path / "viewer").write_text(re.sub("token: .*", f"token: {token}", cluster.kubeconfig.read_text()))
    assert "running and ready" in hushkube("why", "a", kubeconfig=tmp_path / "viewer").stdout


def test_why_gives_no_more_time_than_the_grace_after_an_advance(cluster):
    start(cluster, pod("a") | named("a", annotations={"hollow.hushkube.io/stop-time": "1h"}))
    cluster.advance(hours=1)
    Api(cluster.kubeconfig).call("DELETE", "/api/v1/namespaces/default/pods/a", {"gracePeriodSeconds": 300})
    assert "killed within 300 s" in hushkube("why", "a", kubeconfig=cluster.kubeconfig).stdout


@pytest.mark.parametrize(
    ("server", "words"),
    [
        (r"\1\n    tls-server-name: other.test", "not valid for 'other.test'"),
        ("server: https://127.0.0.1:port", "cannot reach https://127.0.0.1:port"),
    ],
)
def test_a_kubeconfig_that_does_not_fit_the_server_gives_one_line(cluster, tmp_path, server, words):
    (tmp_path / "changed").write_text(re.sub("(server: .*)", server, cluster.kubeconfig.read_text()))
    (line,) = hushkube("why", "a", kubeconfig=tmp_path / "changed").stderr.splitlines()
    assert words in line
