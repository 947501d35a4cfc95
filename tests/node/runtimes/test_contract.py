"""What every runtime promises to a pod's worker."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from hushkube.base.env import Env
from hushkube.link.messages import Logs
from hushkube.node.runtimes.cri.opening import containerd_runtime
from hushkube.node.runtimes.hollow.addresses import NodeAddresses
from hushkube.node.runtimes.hollow.rulebook import RuleBook
from hushkube.node.runtimes.hollow.runtime import HollowRuntime
from hushkube.node.runtimes.image.runtime import image_runtime
from hushkube.node.runtimes.process.runtime import process_runtime
from hushkube.node.sandbox.protocol import Blocked, Launch, Run
from hushkube.node.settings import NodeSettings
from tests.rigs.cluster import running_cluster
from tests.rigs.containers import containerd_ready
from tests.rigs.images import image_file
from tests.rigs.nodes import POLITE, container, hollow, uplink_of
from tests.rigs.waiting import eventually

RUN = Run("main", 0)
STUBBORN = "trap '' TERM; echo started; sleep 100"


class MinimalPod:
    """The least that a sandbox needs, for a container that is described to every runtime."""

    def __init__(self, runtime, script=POLITE, volumes=(), **annotations):
        self.spec = container(script)
        metadata = {"namespace": "default", "name": "a", "uid": "uid", "annotations": hollow(**annotations)}
        self.pod = {"metadata": metadata, "spec": {"containers": [self.spec], "volumes": list(volumes)}}
        self.exits = asyncio.Queue()
        self.sandbox = runtime.sandbox(self)

    def source(self, source):
        return None

    def probes_changed(self):
        pass

    def sandbox_lost(self):
        pass

    def image_found(self, container, image_id):
        pass

    def record_event(self, container, severity, reason, message):
        pass

    def exited(self, run, exit):
        self.exits.put_nowait((run, exit.code))

    async def start(self, run=RUN):
        await self.sandbox.prepare()
        container_id = await self.sandbox.start(Launch(run, self.spec, self.spec["command"], {}))
        if not container_id.startswith("hollow://") and "started" in self.spec["command"][-1]:
            await eventually(lambda: self.log(run))
        return container_id

    async def log(self, run):
        return b"".join([data async for _, data in self.sandbox.logs(run, Logs("main"))])

    async def next_exit(self):
        return await asyncio.wait_for(self.exits.get(), 10)


@pytest.fixture(params=["hollow", "process", "image", "containerd"])
def open_runtime(request, tmp_path):
    @asynccontextmanager
    async def opened():
        env = Env()
        if request.param == "hollow":
            yield HollowRuntime(NodeAddresses.of_block(range(1, 9)), env.clock, RuleBook())
        elif request.param == "containerd":
            with containerd_ready(tmp_path) as needed:
                settings = NodeSettings("node", tmp_path, **needed)
                async with (
                    running_cluster("") as cluster,
                    containerd_runtime(settings, uplink_of(cluster), "127.0.0.1") as runtime,
                ):
                    yield runtime
        elif request.param == "image":
            settings = NodeSettings("node", tmp_path, images=(image_file(tmp_path, "none"),))
            async with (
                running_cluster("") as cluster,
                image_runtime(settings, uplink_of(cluster), "127.0.0.1") as runtime,
            ):
                yield runtime
        else:
            settings = NodeSettings("node", tmp_path)
            async with (
                running_cluster("") as cluster,
                process_runtime(settings, uplink_of(cluster), "127.0.0.1") as runtime,
            ):
                yield runtime

    return opened


async def test_an_exit_arrives_once_with_its_code_and_not_before_start_returns(open_runtime):
    async with open_runtime() as runtime:
        handle = MinimalPod(runtime, "exit 3", run_time=0, exit_code=3)
        await handle.start()
        assert handle.exits.empty()
        assert await handle.next_exit() == (RUN, 3)
        handle.sandbox.stop(RUN)
        handle.sandbox.kill(RUN)
        await asyncio.sleep(0.05)
        assert handle.exits.empty()


async def test_each_run_has_an_id_of_its_own_and_starting_one_twice_starts_nothing(open_runtime):
    async with open_runtime() as runtime:
        handle = MinimalPod(runtime)
        first = await handle.start()
        assert await handle.start() == first
        handle.sandbox.stop(RUN)
        assert await handle.next_exit() == (RUN, 0)
        assert await handle.start(Run("main", 1)) != first
        handle.sandbox.kill(RUN)
        await asyncio.sleep(0.05)
        assert handle.exits.empty()


async def test_a_container_that_ignores_stop_is_ended_by_kill(open_runtime):
    async with open_runtime() as runtime:
        handle = MinimalPod(runtime, STUBBORN, stop_time=100)
        await handle.start()
        handle.sandbox.stop(RUN)
        await asyncio.sleep(0.1)
        assert handle.exits.empty()
        handle.sandbox.kill(RUN)
        assert handle.exits.empty()
        assert await handle.next_exit() == (RUN, 137)


async def test_a_closed_sandbox_says_nothing_and_its_run_can_be_adopted(open_runtime):
    async with open_runtime() as runtime:
        first, second = (MinimalPod(runtime, "sleep 0.2; exit 4", run_time=0.2, exit_code=4) for _ in range(2))
        begun = Env().clock.now()
        await first.start()
        first.sandbox.close()
        await asyncio.sleep(0.3)
        second.sandbox.adopt(RUN, begun)
        assert await second.next_exit() == (RUN, 4)
        assert first.exits.empty()


async def test_a_cancelled_start_leaves_nothing_in_the_way_of_the_next(open_runtime):
    async with open_runtime() as runtime:
        handle = MinimalPod(runtime, start_delay=0.01)
        for pause in (0, 0.001, 0.002, *[0.06] * 8):
            attempt = asyncio.create_task(handle.start())
            await asyncio.sleep(pause)
            attempt.cancel()
            await asyncio.wait([attempt])
        await handle.start()
        handle.sandbox.stop(RUN)
        assert await handle.next_exit() == (RUN, 0)


async def test_probes_pass_or_fail_and_never_pass_once_the_container_has_stopped(open_runtime):
    async with open_runtime() as runtime:
        handle = MinimalPod(runtime, fail_probes="liveness")
        await handle.start()
        passing, failing = ({"exec": {"command": [word]}} for word in ("true", "false"))
        assert (await handle.sandbox.run_handler(RUN, "readiness", passing)).ok
        assert not (await handle.sandbox.run_handler(RUN, "liveness", failing)).ok
        handle.sandbox.kill(RUN)
        await handle.next_exit()
        assert not (await handle.sandbox.run_handler(RUN, "readiness", passing)).ok


async def test_prepare_keeps_its_address_and_names_a_missing_source(open_runtime):
    async with open_runtime() as runtime:
        sandbox = MinimalPod(runtime).sandbox
        assert await sandbox.prepare() == await sandbox.prepare()
        with pytest.raises(Blocked, match='volume "v" : secret "absent" not found'):
            await MinimalPod(runtime, volumes=[{"name": "v", "secret": {"secretName": "absent"}}]).sandbox.prepare()


async def test_a_meter_tells_what_a_container_uses_until_it_has_ended(open_runtime):
    hold = "big=$(head -c 20000000 /dev/zero | tr '\\0' x); echo started; while :; do :; done"
    async with open_runtime() as runtime:
        handle = MinimalPod(runtime, hold, cpu_usage="1", memory_usage="20M")
        await handle.start()

        async def reading():
            [usage] = await runtime.meter().containers([(handle.pod, RUN)])
            return usage

        first = await eventually(reading)
        assert 20_000_000 <= first.memory < 200_000_000

        async def has_worked():
            return first.cpu_rate == 10**9 or (await reading()).cpu_time > first.cpu_time + 10**7

        await eventually(has_worked)
        handle.sandbox.kill(RUN)
        await handle.next_exit()

        async def is_gone():
            return first.cpu_rate or await reading() is None

        await eventually(is_gone)
