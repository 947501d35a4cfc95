import asyncio
import json

import pytest

from hushkube.api.objects import annotations_of
from hushkube.base.errors import FatalError
from hushkube.node.agent.static_pod_files import read_static_pods
from tests.rigs.nodes import container, is_ready, logs, main, processes, running_node, started
from tests.rigs.waiting import eventually

YAML = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  containers:\n  - {name: main, image: x}\n"


def manifest(name="a", *containers, **spec):
    spec = {"containers": list(containers or [container()]), **spec}
    return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})


def uid(pod):
    return pod["metadata"]["uid"]


def test_a_file_as_people_save_it_is_the_same_pod():
    messy = "\ufeff---\r\n# nothing\r\n---\r\n" + YAML.replace("\n", "\r\n")
    assert read_static_pods(messy.encode(), "f", "n") == read_static_pods(YAML.encode(), "f", "n")


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("a: [", "did not find expected"),
        (YAML.replace("Pod", "Service"), "only v1 Pods"),
        (YAML.replace("name: main", "name: Main"), r"spec.containers\[0\].name"),
        (YAML.replace("image: x", "image: [x]"), "image"),
        (YAML.replace("image: x", "image: x, comand: [y]"), "comand"),
        (YAML.replace("name: a", "labels: {}"), "metadata.name"),
        (manifest(volumes=[{"name": "v", "secret": {"secretName": "s"}}]), "cannot use a ConfigMap, Secret"),
    ],
)
def test_a_broken_file_is_refused_by_name(text, why):
    with pytest.raises(FatalError, match=rf"^pod.yaml:\d+: .*{why}"):
        read_static_pods(text.encode(), "pod.yaml", "n")


async def test_a_deleted_mirror_comes_back_over_the_same_container(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        (tmp_path / "data/manifests/a.json").write_text(manifest())
        first = await started(pods, "a-node")
        await pods.delete("a-node")
        second = await pods.until("a-node", lambda pod: is_ready(pod) and uid(pod) != uid(first))
        assert main(second) == main(first) and await logs(pods, "a-node") == "started\n"


async def test_a_mirror_that_has_been_failed_is_replaced(tmp_path):
    async with running_node(tmp_path) as pods:
        (tmp_path / "data/manifests/a.json").write_text(manifest())
        first = await pods.until("a-node")
        await pods.patch("a-node", {"status": {"phase": "Failed"}}, "status")
        await pods.until("a-node", lambda pod: is_ready(pod) and uid(pod) != uid(first))


async def test_a_static_pod_follows_its_file_and_a_broken_file_is_reported_once(tmp_path, caplog):
    async with running_node(tmp_path) as pods:
        folder = tmp_path / "data/manifests"
        (folder / "broken.yaml").write_text("kind: [")
        (folder / "a.json").write_text(manifest())
        first = await pods.until("a-node")
        (folder / "a.json").write_text(manifest("a", container(image="newer")))
        second = await pods.until("a-node", lambda pod: is_ready(pod) and main(pod)["image"] == "newer")
        assert annotations_of(first) != annotations_of(second)
        (folder / "a.json").write_text("{")
        await asyncio.sleep(0.2)
        assert await pods.get("a-node") == second
        (folder / "a.json").unlink()
        await pods.gone("a-node")
        assert sum("broken.yaml" in record.message for record in caplog.records) == 1
        assert [event["count"] for event in await pods.events("InvalidStaticPod")] == [1, 1]


async def test_a_static_pod_runs_with_no_server_and_is_adopted_after_a_restart(tmp_path):
    marker = f": {tmp_path}"
    async with running_node(tmp_path, "process", keep_pods=True) as pods:
        await pods.agent.cancel()
        (tmp_path / "data/manifests/a.json").write_text(manifest("a", container(f"sleep 100; {marker}")))
        pods.wire.refusing = True
        pods.agent.start()
        await eventually(lambda: processes(marker))
        await asyncio.sleep(0.1)
        before = processes(marker)
        await pods.agent.cancel()
        pods.wire.refusing = False
        pods.agent.start()
        assert main(await pods.until("a-node"))["restartCount"] == 0 and processes(marker) == before


@pytest.mark.logs_errors
async def test_a_file_that_crashes_its_reader_is_reported_and_the_others_run(tmp_path, monkeypatch):
    def read(data, source, node):
        if source.endswith("bad.json"):
            raise RecursionError
        return read_static_pods(data, source, node)

    monkeypatch.setattr("hushkube.node.agent.static_pod_files.read_static_pods", read)
    async with running_node(tmp_path) as pods:
        for name in ("bad", "good"):
            (tmp_path / f"data/manifests/{name}.json").write_text(manifest(name))
        await pods.until("good-node")
        [event] = await eventually(lambda: pods.events("InvalidStaticPod"))
        assert "bad.json" in event["message"]


async def test_a_folder_that_is_made_anew_and_a_file_behind_a_link_are_followed(tmp_path):
    folder = tmp_path / "data/manifests"
    elsewhere = tmp_path / "elsewhere.json"
    async with running_node(tmp_path) as pods:
        folder.rmdir()
        await asyncio.sleep(0.1)
        folder.mkdir()
        elsewhere.write_text(manifest("a"))
        (folder / "pod.json").symlink_to(elsewhere)
        await pods.until("a-node", within=1.5)
        elsewhere.write_text(manifest("b"))
        await pods.until("b-node", within=1.5)


async def test_a_folder_that_cannot_be_read_stops_no_pod(tmp_path, caplog):
    async with running_node(tmp_path, keep_pods=True) as pods:
        folder = tmp_path / "data/manifests"
        (folder / "a.yaml").write_text(YAML)
        await pods.until("a-node")
        (tmp_path / "loop").symlink_to(folder)
        folder.rename(tmp_path / "aside")
        (tmp_path / "loop").rename(folder)
        await eventually(lambda: "static pods stay as they are" in caplog.text, 30)
        assert len(pods.agent.node_agent.pod_workers.workers) == 1
