"""What the README begins with, done by an ordinary user: `hushkube start`, and a chart whose image must be pulled."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from hushkube.node.keeper.id_maps import remove_tree
from tests.rigs.images import running_registry
from tests.rigs.process import HUSHKUBE, Reachable
from tests.rigs.programs import program
from tests.rigs.users import NOBODY, as_user
from tests.rigs.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")]

SCRIPT = "trap exit TERM; echo row >>/data/rows; chown 405 /data/rows; sleep 9999 & wait"


class UsersMachine(Reachable):
    def __init__(self, home, scratch, subordinate):
        self.folder = scratch / "client"
        self.kubeconfig = home / ".kube/config"
        places = f"HOME={home}", f"XDG_STATE_HOME={home}/state", f"HUSHKUBE_IMAGE_STORE={home}/images"
        self._prefix = [*as_user(subordinate=subordinate), "env", "--unset=KUBECONFIG", *places]

    def hushkube(self, *arguments):
        done = subprocess.run([*self._prefix, *HUSHKUBE, *arguments], text=True, capture_output=True, timeout=200)
        assert done.returncode == 0, done
        return done.stdout

    def rows(self):
        return self.kubectl("exec", "db-0", "--", "cat", "/data/rows", check=False).stdout.split()


def write_chart(folder, image):
    container = {"name": "db", "image": image, "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec = {
        "selector": {"matchLabels": {"app": "db"}},
        "template": {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [container]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: db, version: 0.1.0}")
    (folder / "templates/db.yaml").write_text(
        json.dumps({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}, indent=1)
    )
    return folder


@pytest.fixture
def home():
    folder = Path(tempfile.mkdtemp(prefix="hushkube-user-"))
    os.chown(folder, NOBODY, NOBODY)
    yield folder
    remove_tree(folder)


@pytest.mark.parametrize("subordinate", [True, False], ids=["subordinate", "single"])
def test_a_charts_data_survives_a_stop_and_goes_with_the_cluster(home, tmp_path, subordinate):
    program("newuidmap")
    user = UsersMachine(home, tmp_path, subordinate)
    assert ("ok    users" if subordinate else "lacks users") in user.hushkube("doctor")
    with running_registry(tmp_path / "registry") as registry:
        chart = write_chart(tmp_path / "chart", registry.push("db", "1", Cmd=["sh", "-c", SCRIPT]))
        try:
            user.hushkube("start")
            user.run("helm", "install", "db", chart, "--wait")
            until(lambda: user.rows() == ["row"])
            user.hushkube("stop")
            user.hushkube("start")
            until(lambda: user.rows() == ["row", "row"])
        finally:
            user.hushkube("delete")
    assert not list((home / "state/hushkube/clusters").glob("*/"))
    assert "/db:1" in user.hushkube("image", "list")
