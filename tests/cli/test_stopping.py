"""A terminal that closes, and a start with a flag forgotten."""

import signal

import pytest

from tests.rigs.nodes import container, is_ready, main, processes
from tests.rigs.process import HUSHKUBE, Hushkube, Process, agent
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/default/pods"


def run_pod(cluster, name, script="sleep 999"):
    api = cluster.api()
    until(lambda: api.items("/api/v1/namespaces/default/serviceaccounts"))
    api.create(PODS, {"metadata": {"name": name}, "spec": {"containers": [container(script)]}})
    until(lambda: is_ready(api.get(f"{PODS}/{name}")), 60)
    return api.get(f"{PODS}/{name}")


def test_sighup_stops_up_and_its_pods(tmp_path):
    with Hushkube(tmp_path / "data", runtime="process") as cluster:
        run_pod(cluster, "a", f"sleep 999; : {tmp_path}")
        cluster.send(signal.SIGHUP)
        assert cluster.popen.wait(60) == 0 and not processes(f": {tmp_path}")


@pytest.mark.parametrize("command", ["node", "hollow"])
def test_sighup_stops_an_agent_but_not_a_server_under_nohup(tmp_path, command):
    cluster = Hushkube(tmp_path / "data")
    cluster.argv.insert(0, "nohup")
    flags = ("--name", "a", "--data-dir", tmp_path / "node", "--runtime", "hollow") if command == "node" else ()
    with cluster, agent(cluster, command, *flags, log=tmp_path / "agent.log") as process:
        cluster.send(signal.SIGHUP)
        run_pod(cluster, "a")
        process.send(signal.SIGHUP)
        assert process.popen.wait(60) == 0 and cluster.popen.poll() is None


def test_run_passes_sighup_to_its_command(tmp_path):
    script = "trap 'exit 7' HUP; echo started; while :; do sleep 0.05; done"
    with Process([*HUSHKUBE, "run", "--nodes", 0, "--", "sh", "-c", script], tmp_path / "log") as run:
        until(lambda: "started" in run.output, 60)
        run.send(signal.SIGHUP)
        assert run.popen.wait(60) == 7


def test_without_the_flag_a_simulated_pod_stays_simulated(tmp_path):
    with Hushkube(tmp_path / "data", runtime="hollow") as cluster:
        pass
    flag = cluster.argv.index("--runtime")
    del cluster.argv[flag : flag + 2]
    with cluster:
        assert main(run_pod(cluster, "a"))["containerID"].startswith("hollow://")
        assert "keeps its runtime, hollow" in cluster.output
