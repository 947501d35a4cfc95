"""A pod that has lost its sandbox runs its init containers and sidecars again, in order."""

import asyncio
import signal
from contextlib import asynccontextmanager

import pytest

from hushkube.node.runtimes.process.runs import records_in
from tests.rigs.containers import container_node, ctr
from tests.rigs.nodes import container, hollow, is_ready, main, running_node, shared_folder
from tests.rigs.waiting import eventually

ROUND = ["first", "proxy", "second", "main"]


def restart_counts(pod):
    statuses = pod["status"]["initContainerStatuses"] + pod["status"]["containerStatuses"]
    return {status["name"]: status["restartCount"] for status in statuses}


@asynccontextmanager
async def running_pod(node, folder):
    """Yields the Pods, and a function that waits for so many rounds of the pod's containers."""
    mounts, volumes = shared_folder(folder / "shared")
    notes = folder / "shared/notes"

    def noting(name, then=":", **fields):
        return container(f"trap 'exit 0' TERM; echo {name} >>/shared/notes; {then}", name, **mounts, **fields)

    async def rounds(count):
        await eventually(lambda: notes.read_text().count("main") >= count, 90)
        assert notes.read_text().split() == ROUND * count
        return await pods.until("a")

    probe = {"exec": {"command": ["test", "-e", "/tmp/up"]}, "periodSeconds": 1, "failureThreshold": 999}
    proxy = noting("proxy", "touch /tmp/up; sleep 999 & wait", restartPolicy="Always", startupProbe=probe)
    async with node as pods:
        inits = [noting("first"), proxy, noting("second")]
        await pods.run("a", noting("main", "sleep 999 & wait"), initContainers=inits, **volumes)
        await rounds(1)
        yield pods, rounds


async def test_process_pods_start_afresh_after_a_power_cut_and_a_clean_stop_but_not_an_adoption(tmp_path):
    async with running_pod(running_node(tmp_path, "process", keep_pods=True), tmp_path) as (pods, rounds):
        await pods.agent.cancel()
        [folder] = (tmp_path / "data/node/pods").iterdir()
        for record in records_in(folder):
            record.shim.signal(signal.SIGKILL)
            assert record.shim.ends_within(60)
        pods.agent.start()
        await rounds(2)
        await pods.agent.cancel()
        pods.agent.start(keep_pods=False)
        await pods.finish("canary", container("true"))
        await rounds(2)
        await pods.agent.stop()
        pods.agent.start()
        assert restart_counts(await rounds(3)) == dict.fromkeys(ROUND, 2)


async def test_an_init_container_that_ends_while_the_agent_is_down_does_not_run_again(tmp_path):
    mounts, volumes = shared_folder(tmp_path / "shared")
    async with running_node(tmp_path, "process", keep_pods=True) as pods:
        init = container("until [ -e /shared/go ]; do sleep 0.05; done", "init", **mounts)
        await pods.run("a", initContainers=[init], **volumes)
        await pods.until("a", lambda pod: "running" in pod["status"]["initContainerStatuses"][0]["state"])
        await pods.agent.cancel()
        (tmp_path / "shared/go").touch()
        [record] = records_in(next((tmp_path / "data/node/pods").iterdir()))
        assert record.shim.ends_within(60)
        pods.agent.start()
        assert restart_counts(await pods.until("a")) == {"init": 0, "main": 0}


async def test_containerd_pods_start_afresh_after_the_death_of_their_sandbox_and_of_their_node(tmp_path):
    async with running_pod(container_node(tmp_path), tmp_path) as (pods, rounds):
        folder = pods.agent.folder
        [sandbox] = ctr(folder, "containers", "list", "-q", 'labels."io.cri-containerd.kind"==sandbox').split()
        ctr(folder, "tasks", "kill", "-s", "KILL", sandbox)
        await rounds(2)
        await pods.agent.cancel()
        pods.agent.start()
        await rounds(3)


@pytest.mark.virtual_time
async def test_a_second_round_survives_a_restart_of_the_agent_and_spares_a_container_that_has_succeeded(tmp_path):
    async with running_node(tmp_path) as pods:
        script = hollow(run_time__first=10, run_time__second=10, exit_code__done=0)
        inits = [container(name="first"), container(name="proxy", restartPolicy="Always"), container(name="second")]
        mains = container(name="done"), container()
        await pods.run("a", *mains, initContainers=inits, annotations=script, restartPolicy="OnFailure")
        await asyncio.sleep(30)
        await pods.agent.stop()
        pods.agent.start(keep_pods=True)
        await asyncio.sleep(5)
        await pods.agent.cancel()
        pods.agent.start()
        counts = []
        for _ in range(3):
            await asyncio.sleep(1)
            counts.append(list(restart_counts(await pods.get("a")).values()))
            await asyncio.sleep(9)
        assert counts == [[1, 0, 0, 0, 0], [1, 1, 1, 0, 0], [1, 1, 1, 0, 1]]


@pytest.mark.virtual_time
async def test_a_pod_in_back_off_starts_afresh_too(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a", initContainers=[container(name="init")], annotations=hollow(exit_code=1))
        await asyncio.sleep(100)
        await pods.agent.stop()
        await pods.annotate("a", run_time="forever")
        pods.agent.start()
        pod = await pods.until("a", is_ready, within=2)
        assert restart_counts(pod)["init"] == 1 and main(pod)["lastState"]["terminated"]["exitCode"] == 1
