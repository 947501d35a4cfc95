"""What a newcomer does first, with the real kubectl. CI also runs this against an installed wheel."""

import os
import signal
import subprocess
from pathlib import Path

from tests.rigs.process import Hushkube, Process, processes
from tests.rigs.waiting import until

HELLO = Path(__file__).parents[2] / "examples/hello.yaml"
PODS = "/api/v1/namespaces/default/pods"
MANIFEST = """
apiVersion: v1
kind: ReplicationController
metadata: {name: web}
spec:
  replicas: 20
  template:
    metadata: {labels: {app: web}}
    spec:
      volumes: [{name: out, hostPath: {path: "%s"}}]
      containers:
      - name: web
        image: unused
        command: [sh, -c, 'trap "touch /out/$HOSTNAME; exit" TERM; echo started; sleep 1000 & wait']
        env: [{name: MARK, value: "%s"}]
        volumeMounts: [{name: out, mountPath: /out}]
"""


def running(api):
    return [pod for pod in api.items(PODS) if pod["status"].get("containerStatuses", [{}])[0].get("ready")]


def test_the_example_runs_and_ctrl_c_leaves_no_process(tmp_path):
    with Hushkube(tmp_path / "data", "-f", HELLO, runtime="process") as cluster:
        until(lambda: cluster.output.count(" Running\n") == 3)
        marks = [f"HOSTNAME={pod['metadata']['name']}\0".encode() for pod in running(cluster.api())]

        def ours(command, environment):
            return str(tmp_path).encode() in command or any(mark in environment for mark in marks)

        assert len(processes(ours)) > 3 and f"export KUBECONFIG={cluster.kubeconfig}\n" in cluster.output
        cluster.send(signal.SIGINT)
        assert cluster.popen.wait(20) == 0 and processes(ours) == set()
        cluster.start()
        until(lambda: len(running(cluster.api())) == 3)


def test_a_controller_is_driven_by_kubectl_and_survives_a_kill(tmp_path):
    (out := tmp_path / "out").mkdir()

    def sleepers():
        return processes(
            lambda command, environment: command.startswith(b"sleep") and f"MARK={out}\0".encode() in environment
        )

    with Hushkube(tmp_path / "data", runtime="process") as cluster:
        api = cluster.api()
        kubectl = cluster.kubectl
        watch = cluster.command("kubectl", "get", "pods", "-w", "--cache-dir", tmp_path / "cache")
        with Process(watch, tmp_path / "watch") as watching:
            kubectl("apply", "-f", "-", stdin=MANIFEST % (out, out))
            until(lambda: watching.output.count("Running") >= 20, 60)
        name = running(api)[0]["metadata"]["name"]
        assert "Successfully assigned" in kubectl("describe", "pod", name).stdout
        with subprocess.Popen(cluster.command("kubectl", "logs", "-f", name), stdout=subprocess.PIPE) as following:
            assert following.stdout.readline() == b"started\n"
            following.kill()

        kubectl("scale", "rc", "web", "--replicas", 5)
        until(lambda: len(api.items(PODS)) == 5 == len(sleepers()))
        os.kill(victim := sleepers().pop(), signal.SIGKILL)
        until(lambda: sum(pod["status"]["containerStatuses"][0]["restartCount"] for pod in running(api)) == 1, 30)
        before = until(lambda: len(found := sleepers()) == 5 and victim not in found and found), api.items(PODS)

        cluster.kill()
        cluster.start()
        kubectl("run", "canary", "--image=unused", "--restart=Never", "--attach", "--rm", "--command", "--", "true")
        assert (sleepers(), api.items(PODS)) == before

        kubectl("delete", "rc", "web")
        until(lambda: not api.items(PODS) and not sleepers())
        assert len(list(out.iterdir())) == 20
