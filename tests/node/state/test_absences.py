"""What a node does with files and processes that its server does not know of."""

import json
import os
import shutil
import subprocess
from contextlib import asynccontextmanager

import pytest

from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES
from hushkube.link.messages import Outcome, PodStatus
from hushkube.node.status.reporter import Reporter
from hushkube.node.volumes.provisioned import is_being_reclaimed
from tests.rigs.nodes import (
    container,
    is_ready,
    main,
    outcome,
    processes,
    running_node,
    shell,
    started,
)
from tests.rigs.waiting import eventually
from tests.rigs.workloads import claim

CLAIM = {**claim("data"), "metadata": {"namespace": "default", "name": "data"}}
ANOTHER = {"cluster_settings": {"seed": 1}}
"""With the same seed, a second cluster would give out the same UIDs."""
MOUNT = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}


@asynccontextmanager
async def node_with_a_volume(tmp_path):
    """The Pods have the volume's `folder`, in which a pod that is gone has left a file."""
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    async with running_node(tmp_path, "process", controllers="*") as pods:
        await pods.client.create(PERSISTENT_VOLUME_CLAIMS, CLAIM)
        await pods.finish("a", container("echo precious >/v/file", **MOUNT), volumes=volumes, nodeName="")
        await pods.delete("a")
        await eventually(lambda: not os.listdir(tmp_path / "data/node/pods"), 30)
        [pods.folder] = (tmp_path / "data/volumes").iterdir()
        yield pods


@pytest.mark.parametrize("has_record", [True, False], ids=["with a record", "of the first release"])
async def test_a_volume_that_another_cluster_lacks_keeps_its_files(tmp_path, caplog, has_record):
    async with node_with_a_volume(tmp_path) as pods:
        folder = pods.folder
    if not has_record:
        shutil.rmtree(tmp_path / "data/node/volume-owners")
    async with running_node(tmp_path, "process", **ANOTHER):
        await eventually(lambda: f"{folder} is kept" in caplog.text, 30)
    assert (folder / "file").read_text() == "precious\n"


async def test_the_deletion_of_a_namesake_in_another_cluster_removes_nothing(tmp_path, caplog):
    async with node_with_a_volume(tmp_path) as pods:
        folder = pods.folder
        volume = await pods.client.get(PERSISTENT_VOLUMES, "", folder.name)
    spec = {name: value for name, value in volume["spec"].items() if name != "claimRef"}
    async with running_node(tmp_path, "process", controllers="*", **ANOTHER) as pods:
        await pods.client.create(PERSISTENT_VOLUMES, {"metadata": {"name": folder.name}, "spec": spec})
        named = {"volumeName": folder.name, "storageClassName": spec["storageClassName"]}  # there may be no default yet
        await pods.client.create(PERSISTENT_VOLUME_CLAIMS, {**CLAIM, "spec": CLAIM["spec"] | named})
        volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
        reader = await pods.finish("a", container("grep precious /v/file", **MOUNT), volumes=volumes, nodeName="")
        assert outcome(reader) == ("Succeeded", 0)
        caplog.clear()
        await pods.delete("a")
        await eventually(lambda: not os.listdir(tmp_path / "data/node/pods"), 30)
        await pods.client.delete(PERSISTENT_VOLUMES, "", folder.name)
        await pods.client.delete(PERSISTENT_VOLUME_CLAIMS, "default", "data")
        await eventually(lambda: f"{folder} is kept" in caplog.text, 30)
    assert (folder / "file").read_text() == "precious\n"


async def test_a_removal_that_was_interrupted_goes_on(tmp_path):
    async with node_with_a_volume(tmp_path) as pods:
        folder = pods.folder
    record = tmp_path / "data/node/volume-owners" / folder.name
    record.write_text(json.dumps(json.loads(record.read_text()) | {"deleted": True}))
    async with running_node(tmp_path, "process"):
        await eventually(lambda: not folder.exists() and not record.exists(), 30)


@pytest.mark.parametrize(
    ("policy", "phase", "deleting", "goes"),
    [
        ("Delete", "Released", False, True),
        ("Delete", "Available", True, True),
        ("Delete", "Bound", False, False),
        ("Delete", "Bound", True, False),
        ("Delete", "Available", False, False),
        ("Retain", "Released", True, False),
    ],
)
def test_a_volume_that_vanishes_takes_its_files_only_if_it_was_on_its_way_out(policy, phase, deleting, goes):
    metadata = {"deletionTimestamp": "2027-01-01T00:00:00Z"} if deleting else {}
    volume = {"metadata": metadata, "spec": {"persistentVolumeReclaimPolicy": policy}, "status": {"phase": phase}}
    assert is_being_reclaimed(volume) == goes


async def test_a_pods_files_wait_for_it_while_its_node_serves_another_cluster(tmp_path):
    async with running_node(tmp_path, "process") as home:
        script = "echo start >>/v/file; echo started; exec sleep 999"
        await home.run("a", container(script, **MOUNT), volumes=[{"name": "v", "emptyDir": {}}])
        uid = (await started(home, "a"))["metadata"]["uid"]
        await home.agent.stop()
        async with running_node(tmp_path, "process", in_memory=True, **ANOTHER) as away:
            await eventually((tmp_path / "data/node/orphans" / uid).exists, 30)
            await away.finish("passing", container("true"))
        home.agent.start()
        await home.until("a", lambda pod: is_ready(pod) and main(pod)["restartCount"] == 1)
        await started(home, "a")
        assert await shell(home, "a", "cat /v/file") == "start\nstart\n"
        await home.delete("a", grace=0)
        await eventually(lambda: not os.listdir(tmp_path / "data/node/pods"), 30)
        assert not os.listdir(tmp_path / "data/node/orphans")


async def test_a_copy_of_a_live_folder_leaves_the_originals_pods_alone(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a", container(f"echo started; sleep 999; : {tmp_path}"))
        await started(pods, "a")
        before = processes(f": {tmp_path}")
        (tmp_path / "copy").mkdir()
        subprocess.run(["cp", "-a", tmp_path / "data", tmp_path / "copy"], check=True)
        async with running_node(tmp_path / "copy", "process") as copy:
            await eventually(lambda: not os.listdir(tmp_path / "copy/data/node/pods"), 30)
            await copy.agent.stop()
        assert processes(f": {tmp_path}") == before


async def test_a_folder_that_was_moved_keeps_its_pods(tmp_path):
    async with running_node(tmp_path, "process", keep_pods=True) as pods:
        await pods.run("a")
        await started(pods, "a")
        await pods.agent.cancel()
        pods.agent.folder = pods.agent.folder.rename(tmp_path / "moved")
        pods.agent.start()
        await pods.finish("canary", container("true"))
        assert main(await pods.until("a"))["restartCount"] == 0


async def test_a_404_for_a_status_is_not_taken_for_a_deletion(tmp_path, monkeypatch):
    apply_outcome = Reporter._apply_outcome

    def not_found(self, sent, outcome):
        apply_outcome(self, sent, Outcome(404) if isinstance(sent.item, PodStatus) else outcome)

    async with running_node(tmp_path, "process") as pods:
        script = "echo precious >/v/file; echo started; exec sleep 999"
        await pods.run("a", container(script, **MOUNT), volumes=[{"name": "v", "emptyDir": {}}])
        uid = (await started(pods, "a"))["metadata"]["uid"]
        monkeypatch.setattr(Reporter, "_apply_outcome", not_found)  # as from a server that has been restored
        await pods.patch("a", {"status": {"podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}]}}, "status")
        [kept] = await eventually(lambda: list((tmp_path / "data/node/orphans" / uid).glob("volumes/**/file")))
        assert kept.read_text() == "precious\n"
