"""An agent dies, and the next one finds what happened meanwhile."""

import asyncio
import shutil

import pytest

from hushkube.api.objects import is_finished
from hushkube.base.errors import FatalError
from hushkube.node.state.folder import state_folder
from tests.rigs.nodes import container, logs, main, outcome, processes, running_node, shared_folder, shell, started
from tests.rigs.waiting import eventually

AWAIT_GO = "echo started; until [ -e /shared/go ]; do sleep 0.01; done"


async def test_running_containers_are_adopted_with_no_write(tmp_path):
    async with running_node(tmp_path, "process", keep_pods=True) as pods:
        await pods.run("a", container(readinessProbe={"exec": {"command": ["true"]}}))
        await pods.finish("b", container("echo done"))
        await pods.until("a")
        await shell(pods, "a", "echo kept >/tmp/mark")
        before = await pods.all()
        await pods.agent.cancel()
        pods.agent.start()
        await pods.finish("canary", container("true"))
        assert (await pods.all())[:2] == before
        assert (await shell(pods, "a", "cat /tmp/mark"), await logs(pods, "b")) == ("kept\n", "done\n")


async def test_an_exit_and_much_output_while_the_agent_is_down_are_both_kept(tmp_path):
    mounts, volumes = shared_folder(tmp_path / "shared")
    async with running_node(tmp_path, "process", keep_pods=True) as pods:
        script = f"{AWAIT_GO}; seq 200000; touch /shared/done; exit 7"
        await pods.run("a", container(script, **mounts), restartPolicy="Never", **volumes)
        await started(pods, "a")
        await pods.agent.cancel()
        (tmp_path / "shared/go").touch()
        await eventually((tmp_path / "shared/done").exists)
        await asyncio.sleep(0.1)
        pods.agent.start()
        assert outcome(await pods.until("a", is_finished)) == ("Failed", 7)
        assert (await logs(pods, "a")).split() == ["started", *map(str, range(1, 200001))]


async def test_a_terminal_state_that_was_never_reported_survives_a_restart(tmp_path):
    mounts, volumes = shared_folder(tmp_path / "shared")
    async with running_node(tmp_path, "process", keep_pods=True) as pods:
        pods.wire.loses = lambda message: type(message).__name__ == "Report"
        await pods.run("a", container("echo run >>/shared/runs; exit 3", **mounts), restartPolicy="Never", **volumes)
        await eventually(lambda: any(item.status["phase"] == "Failed" for item in pods.wire.pod_items()))
        await pods.agent.cancel()
        pods.wire.loses = lambda message: False
        pods.agent.start()
        assert outcome(await pods.until("a", is_finished)) == ("Failed", 3)
        assert (tmp_path / "shared/runs").read_text() == "run\n"


async def test_a_pod_deleted_meanwhile_is_killed_but_only_once_the_server_has_said_so(tmp_path):
    async with running_node(tmp_path, "process", keep_pods=True) as pods:
        await pods.run("a", container(f"echo started; sleep 100; : {tmp_path}"))
        await started(pods, "a")
        await pods.agent.cancel()
        await pods.delete("a", grace=0)
        pods.wire.refusing = True
        pods.agent.start()
        await asyncio.sleep(0.3)
        assert processes(f": {tmp_path}")
        pods.wire.refusing = False
        await eventually(lambda: not processes(f": {tmp_path}") and not any((tmp_path / "data/node/pods").iterdir()))


@pytest.mark.parametrize("damage", ["file", "folder"])
async def test_a_container_whose_state_is_lost_starts_again(tmp_path, damage):
    async with running_node(tmp_path, "process", keep_pods=True) as pods:
        await pods.run("a", container(f"echo started; sleep 100; : {tmp_path}"))
        await started(pods, "a")
        await pods.agent.cancel()
        [state] = (tmp_path / "data/node/pods").glob("*/pod.json")
        if damage == "file":
            state.write_text("{")
        else:
            state.unlink()
            shutil.rmtree(state.parent / "volumes")
        pods.agent.start()
        pod = await pods.until("a", lambda pod: main(pod)["restartCount"] == 1)
        assert main(pod)["lastState"]["terminated"]["exitCode"] == 137
        await eventually(lambda: len(processes(f": {tmp_path}")) == 1)


@pytest.mark.parametrize(("content", "why"), [("2\n", "from a newer hushkube"), ("", "is damaged")])
def test_a_state_folder_of_another_format_is_refused(tmp_path, content, why):
    with state_folder(tmp_path):
        (tmp_path / "node/format").write_text(content)
    with pytest.raises(FatalError, match=why), state_folder(tmp_path):
        pass
