"""What every runtime promises to a pod's worker."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from hushkube.base.env import Env
from hushkube.link.messages import Logs
from hushkube.node.runtimes.cri.opening import containerd_runtime
from hushkube.node.runtimes.hollow.runtime import HollowRuntime
from hushkube.node.runtimes.process.runtime import process_runtime
from hushkube.node.sandbox.protocol import Blocked, Launch, Run
from hushkube.node.settings import NodeSettings
from tests.rigs.cluster import running_cluster
from tests.rigs.containers import containerd_ready
from tests.rigs.nodes import POLITE, container, hollow, uplink_of
from tests.rigs.waiting import eventually

RUN = Run("main", 0)
STUBBORN = "trap '' TERM; echo started; sleep 100"


class Tenant:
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

    def tell(self, container, severity, reason, message):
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


@pytest.fixture(params=["hollow", "process", "containerd"])
def open_runtime(request, tmp_path):
    @asynccontextmanager
    async def opened():
        env = Env()
        if request.param == "hollow":
            yield HollowRuntime(range(1, 9), env.clock)
        elif request.param == "containerd":
            with containerd_ready(tmp_path) as needed:
                settings = NodeSettings("node", tmp_path, **needed)
                async with (
                    running_cluster("") as cluster,
                    containerd_runtime(settings, uplink_of(cluster), "127.0.0.1") as runtime,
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
        tenant = Tenant(runtime, "exit 3", run_time=0, exit_code=3)
        await tenant.start()
        assert tenant.exits.empty()
        assert await tenant.next_exit() == (RUN, 3)
        tenant.sandbox.stop(RUN)
        tenant.sandbox.kill(RUN)
        await asyncio.sleep(0.05)
        assert tenant.exits.empty()


async def test_each_run_has_an_id_of_its_own_and_starting_one_twice_starts_nothing(open_runtime):
    async with open_runtime() as runtime:
        tenant = Tenant(runtime)
        first = await tenant.start()
        assert await tenant.start() == first
        tenant.sandbox.stop(RUN)
        assert await tenant.next_exit() == (RUN, 0)
        assert await tenant.start(Run("main", 1)) != first
        tenant.sandbox.kill(RUN)
        await asyncio.sleep(0.05)
        assert tenant.exits.empty()


async def test_a_container_that_ignores_stop_is_ended_by_kill(open_runtime):
    async with open_runtime() as runtime:
        tenant = Tenant(runtime, STUBBORN, stop_time=100)
        await tenant.start()
        tenant.sandbox.stop(RUN)
        await asyncio.sleep(0.1)
        assert tenant.exits.empty()
        tenant.sandbox.kill(RUN)
        assert tenant.exits.empty()
        assert await tenant.next_exit() == (RUN, 137)


async def test_a_closed_sandbox_says_nothing_and_its_run_can_be_adopted(open_runtime):
    async with open_runtime() as runtime:
        first, second = (Tenant(runtime, "sleep 0.2; exit 4", run_time=0.2, exit_code=4) for _ in range(2))
        begun = Env().clock.now()
        await first.start()
        first.sandbox.close()
        await asyncio.sleep(0.3)
        second.sandbox.adopt(RUN, begun)
        assert await second.next_exit() == (RUN, 4)
        assert first.exits.empty()


async def test_a_cancelled_start_leaves_nothing_in_the_way_of_the_next(open_runtime):
    async with open_runtime() as runtime:
        tenant = Tenant(runtime, start_delay=0.01)
        for pause in (0, 0.001, 0.002, *[0.06] * 8):
            attempt = asyncio.create_task(tenant.start())
            await asyncio.sleep(pause)
            attempt.cancel()
            await asyncio.wait([attempt])
        await tenant.start()
        tenant.sandbox.stop(RUN)
        assert await tenant.next_exit() == (RUN, 0)


async def test_probes_pass_or_fail_and_never_pass_once_the_container_has_stopped(open_runtime):
    async with open_runtime() as runtime:
        tenant = Tenant(runtime, fail_probes="liveness")
        await tenant.start()
        passing, failing = ({"exec": {"command": [word]}} for word in ("true", "false"))
        assert (await tenant.sandbox.act(RUN, "readiness", passing)).ok
        assert not (await tenant.sandbox.act(RUN, "liveness", failing)).ok
        tenant.sandbox.kill(RUN)
        await tenant.next_exit()
        assert not (await tenant.sandbox.act(RUN, "readiness", passing)).ok


async def test_prepare_keeps_its_address_and_names_a_missing_source(open_runtime):
    async with open_runtime() as runtime:
        sandbox = Tenant(runtime).sandbox
        assert await sandbox.prepare() == await sandbox.prepare()
        with pytest.raises(Blocked, match='volume "v" : secret "absent" not found'):
            await Tenant(runtime, volumes=[{"name": "v", "secret": {"secretName": "absent"}}]).sandbox.prepare()
