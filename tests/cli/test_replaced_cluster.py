"""A node whose server comes back with an older state, or with another cluster under the same keys."""

import shutil

import pytest

from tests.rigs.bodies import named
from tests.rigs.process import Hushkube, agent, hushkube
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/default/pods"
WRITER = {
    "name": "main",
    "image": "unused",
    "command": ["sh", "-c", "echo precious >/v/file; exec sleep 999"],
    "volumeMounts": [{"name": "v", "mountPath": "/v"}],
}


@pytest.mark.parametrize("heartbeat", ["link", "lease"])
def test_a_pod_that_an_older_state_lacks_keeps_its_files(tmp_path, heartbeat):
    state = tmp_path / "node/node"
    flags = "--name", "n", "--data-dir", state.parent, "--heartbeat", heartbeat
    with Hushkube(tmp_path / "data") as cluster, agent(cluster, "node", *flags, log=tmp_path / "node.log"):
        api = cluster.api()
        until(lambda: api.items("/api/v1/nodes"), 60)
        hushkube("backup", tmp_path / "backup", "--kubeconfig", cluster.kubeconfig)
        spec = {"nodeName": "n", "containers": [WRITER], "volumes": [{"name": "v", "emptyDir": {}}]}
        uid = api.create(PODS, {**named("a"), "spec": spec})["metadata"]["uid"]
        until(lambda: [file for file in state.glob("pods/*/volumes/**/file") if file.read_text()], 60)
        cluster.stop()
        shutil.rmtree(cluster.folder)
        hushkube("restore", tmp_path / "backup", "--data-dir", cluster.folder)
        cluster.start()
        [kept] = until(lambda: list(state.glob(f"orphans/{uid}/volumes/**/file")), 60)
        assert kept.read_text() == "precious\n"
