"""`hushkube run`, `fault`, `advance`, `top` and `why`."""

import os
import shlex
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
