"""containerd, a sandbox, a CNI plugin or the disk fails under a node."""

import asyncio
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from hushkube.api.kinds import NODES
from hushkube.api.objects import find_condition, is_finished
from hushkube.node.agent import node_agent
from hushkube.node.runtimes.cri import client, opening
from tests.rigs.containers import (
    container_node,
    ctr,
    daemon_of,
    event_saying,
    has_left_nothing,
    identity_of,
    shared_disk,
    traces,
)
from tests.rigs.nodes import container, is_ready, logs, main, outcome, running_node, shared_folder, shell, started
from tests.rigs.waiting import eventually


async def test_a_killed_containerd_makes_the_node_not_ready_and_comes_back_with_no_pod_restarted(tmp_path):
    mount, volume = shared_folder(tmp_path / "shared")
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 1}
    async with container_node(tmp_path) as pods:
        await pods.run("steady", container(livenessProbe=probe, readinessProbe=probe))
        ending = container("until [ -e /shared/go ]; do sleep 0.02; done; echo last; exit 6", **mount)
        await pods.run("ending", ending, restartPolicy="Never", **volume)
        await pods.run("leaving")
        before = await pods.until("steady")
        _ = await pods.until("ending")
        _ = await started(pods, "leaving")
        conditions = []
        nodes = await pods.client.informer(NODES)
        nodes.subscribe(lambda _, node: conditions.append(find_condition(node, "Ready")))
        os.kill(daemon_of(pods.agent.folder), signal.SIGKILL)
        (tmp_path / "shared/go").touch()
        await pods.delete("leaving")
        await pods.run("new")
        assert outcome(await pods.until("ending", is_finished)) == ("Failed", 6)
        await pods.until("new")
        await pods.gone("leaving")
        assert [conditions[index]["status"] for index in (0, 1, -1)] == ["True", "False", "True"]
        assert conditions[1]["reason"] == "KubeletNotReady" and "runtime is down" in conditions[1]["message"]
        assert (await pods.get("steady"))["status"] == before["status"]
        await shell(pods, "steady", "echo later >/proc/1/fd/1")

        async def logs_go_on():
            return await logs(pods, "steady") == "started\nlater\n"

        await eventually(logs_go_on)


async def test_a_hung_containerd_makes_the_node_not_ready_and_fails_no_probe(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "HUNG_SECONDS", 4.0)
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 1, "timeoutSeconds": 4, "failureThreshold": 1}
    async with container_node(tmp_path) as pods:

        async def trouble():
            (node,) = await pods.client.list(NODES)
            return find_condition(node, "Ready")["status"] == "False" and find_condition(node, "Ready")["message"]

        await pods.run("steady", container(livenessProbe=probe, readinessProbe=probe))
        before = await pods.until("steady")
        os.kill(daemon_of(pods.agent.folder), signal.SIGSTOP)
        try:
            assert "does not answer" in await eventually(trouble, 40)
            await pods.run("new")
        finally:
            os.kill(daemon_of(pods.agent.folder), signal.SIGCONT)
        await pods.until("new")
        assert not await trouble()
        assert (await pods.get("steady"))["status"] == before["status"]


async def test_a_node_whose_containerd_hangs_still_stops_cleanly(tmp_path, monkeypatch):
    async with container_node(tmp_path) as pods:
        await pods.run("a")
        await pods.until("a")
        with monkeypatch.context() as patch:
            for module, name in (
                (client, "HUNG_SECONDS"),
                (node_agent, "RUNTIME_DOWN_SECONDS"),
                (opening, "AWAY_SECONDS"),
            ):
                patch.setattr(module, name, 0.1)
            os.kill(daemon_of(pods.agent.folder), signal.SIGSTOP)
            await pods.agent.stop()
        await eventually(lambda: has_left_nothing(pods.agent.folder))


async def test_a_node_whose_containerd_is_dead_still_stops_cleanly(tmp_path):
    async with container_node(tmp_path) as pods:
        await pods.run("a")
        await pods.until("a")
        folder = pods.agent.folder
        assert traces(folder, identity_of(folder))
        (folder / "node/containerd/config.toml").write_text("not a config")
        os.kill(daemon_of(folder), signal.SIGKILL)
        await pods.agent.cancel()
        await eventually(lambda: has_left_nothing(folder))
        pods.agent.start()
        await pods.until("a", lambda pod: is_ready(pod) and main(pod)["restartCount"] == 1)


async def test_a_pod_whose_sandbox_is_killed_gets_another(tmp_path):
    async with container_node(tmp_path) as pods:
        await pods.run("a")
        before = await pods.until("a")
        (sandbox,) = ctr(
            pods.agent.folder, "containers", "list", "-q", 'labels."io.cri-containerd.kind"==sandbox'
        ).split()
        ctr(pods.agent.folder, "tasks", "kill", "-s", "KILL", sandbox)
        after = await pods.until("a", lambda pod: is_ready(pod) and main(pod)["restartCount"] == 1)
        assert after["status"]["podIP"] != before["status"]["podIP"]
        assert after["status"]["podIP"] in await shell(pods, "a", "hostname -i")
        await event_saying(pods, "SandboxChanged", "re-created")


async def test_a_failing_cni_plugin_shows_in_status_and_events_until_it_is_mended(tmp_path):
    async with container_node(tmp_path) as pods:
        plugin = pods.agent.folder / "node/containerd/plugins/bridge"
        working = plugin.read_text()
        plugin.write_text("""#!/bin/sh\necho '{"code": 100, "msg": "out of cable"}'; exit 1""")
        await pods.run("a")
        await pods.until("a", lambda pod: "out of cable" in main(pod)["state"]["waiting"]["message"])
        await event_saying(pods, "FailedCreatePodSandBox", "out of cable")
        plugin.write_text(working)
        await pods.until("a")
        assert len(ctr(pods.agent.folder, "containers", "list", "-q").split()) == 2


async def test_a_full_disk_shows_in_status_and_events_until_there_is_room(tmp_path):
    with shared_disk(tmp_path / "disk") as disk:
        async with container_node(disk) as pods:
            await pods.run("old")
            await pods.until("old")
            with suppress(OSError):
                (disk / "ballast").write_bytes(bytes(32 << 20))
            await pods.run("a", automountServiceAccountToken=False)
            await pods.until("a", lambda pod: "no space left" in main(pod)["state"]["waiting"]["message"].lower())
            await event_saying(pods, "FailedCreatePodSandBox", "space left")
            (disk / "ballast").unlink()
            for pod in await asyncio.gather(pods.until("a"), pods.until("old")):
                assert main(pod)["restartCount"] == 0


async def test_a_copy_of_a_live_folder_leaves_the_originals_containerd_and_pods_alone(tmp_path):
    def not_copied(folder, names):
        """Sockets, pipes and what is mounted."""
        paths = (Path(folder, name) for name in names)
        return [path.name for path in paths if path.is_socket() or path.is_fifo() or os.path.ismount(path)]

    async with container_node(tmp_path) as pods:
        await pods.run("a")
        before = await pods.until("a")
        shutil.copytree(tmp_path / "data", tmp_path / "copy/data", symlinks=True, ignore=not_copied)
        async with running_node(tmp_path / "copy", "containerd") as copy:
            assert daemon_of(copy.agent.folder) != daemon_of(pods.agent.folder)
            await copy.agent.stop()
        assert await shell(pods, "a", "ls -d /sys/class/net/eth0") == "/sys/class/net/eth0\n"
        assert (await pods.get("a"))["status"] == before["status"]


async def test_a_change_of_runtime_leaves_nothing_of_containerd(tmp_path):
    async with container_node(tmp_path, keep_pods=True) as pods:
        await pods.run("a")
        await pods.until("a")
        await pods.agent.cancel()
        pods.agent.start(runtime="hollow")
        await pods.run("simulated")
        await pods.until("simulated")
        await eventually(lambda: has_left_nothing(pods.agent.folder))
