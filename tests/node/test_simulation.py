"""Reporter, link and registry under dropped connections, delays, restarts and rival writers."""

import asyncio
from contextlib import suppress
from random import Random

import pytest

from hushkube.api.kinds import NODES, PODS
from hushkube.api.objects import is_finished
from hushkube.api.status import ApiError
from hushkube.api.strategy import PatchType
from tests.rigs.nodes import NODE, container, hollow, is_ready, main, node_is_ready, outcome, running_node

NAMES = [f"p{index}" for index in range(8)]
PROBED = container(readinessProbe={"exec": {"command": ["true"]}, "periodSeconds": 1, "failureThreshold": 1})


class World:
    """Keeps its own account of what each pod must come to, from nothing but what it asked for."""

    def __init__(self, pods, random):
        self.pods = pods
        self.random = random
        self.fates = {}  # by UID: an exit code, "ready", "unready" or "gone"
        self.versions = []

    async def watch(self):
        informer = await self.pods.cluster.new_client("world").informer(PODS)
        informer.subscribe(lambda old, new: self.versions.append(new) if new else None)

    async def create(self, name):
        code = self.random.choice([None, None, 0, 3])
        script = {} if code is None else {"run_time": self.random.randrange(8), "exit_code": code}
        timing = {"start_delay": self.random.choice([0, 2]), "stop_time": self.random.choice([0, 1, 99])}
        annotations = hollow(**script, **timing)
        pod = await self.pods.run(
            name, PROBED, annotations=annotations, restartPolicy="Never", terminationGracePeriodSeconds=5
        )
        self.fates[pod["metadata"]["uid"]] = "ready" if code is None else code

    async def delete(self, name):
        uid = (await self.pods.get(name))["metadata"]["uid"]
        await self.pods.delete(name, self.random.choice([None, 0, 1]))
        self.fates[uid] = "gone"

    async def flip_readiness(self, name):
        uid = (await self.pods.get(name))["metadata"]["uid"]
        if self.fates[uid] in ("ready", "unready"):
            self.fates[uid] = self.random.choice(["ready", "unready"])
            await self.pods.annotate(name, fail_probes="readiness" if self.fates[uid] == "unready" else "")

    async def falsify_pod(self, name):
        lie = self.random.choice(["True", "False"])
        await self.pods.patch(name, {"status": {"conditions": [{"type": "Ready", "status": lie}]}}, "status")

    async def falsify_node(self, _):
        patch = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
        await self.pods.client.patch(NODES, "", NODE, patch, how=PatchType.STRATEGIC, subresource="status")

    async def cut(self, _):
        self.pods.wire.cut()

    async def restart_server(self, _):
        await self.pods.cluster.stop()
        await asyncio.sleep(self.random.uniform(0, 3))
        await self.pods.cluster.start()
        await self.watch()

    async def restart_agent(self, _):
        await self.pods.agent.cancel()
        await asyncio.sleep(self.random.uniform(0, 3))
        self.pods.agent.start()

    async def act(self):
        weights = {self.create: 8, self.delete: 3, self.flip_readiness: 4, self.falsify_pod: 4, self.falsify_node: 1}
        weights |= {self.cut: 2, self.restart_server: 0.3, self.restart_agent: 0.7}
        [action] = self.random.choices(list(weights), list(weights.values()))
        with suppress(ApiError):  # the name is taken, or is not
            await action(self.random.choice(NAMES))


def fate_of(pod):
    if is_finished(pod):
        phase, code = outcome(pod)
        assert phase == ("Failed" if code else "Succeeded") and not is_ready(pod)
        return code
    assert pod["status"]["phase"] == "Running" and main(pod)["ready"] == is_ready(pod)
    return "ready" if is_ready(pod) else "unready"


@pytest.mark.virtual_time
@pytest.mark.parametrize("seed", range(12))
async def test_the_server_converges_on_the_truth_and_then_traffic_stops(tmp_path, seed):
    random = Random(seed)
    async with running_node(tmp_path, controllers="*", keep_pods=True, cluster_settings={"seed": seed}) as pods:
        world = World(pods, random)
        wire = pods.wire
        await world.watch()
        wire.delay = lambda: random.choice([0, 0, 0.01, 0.3])
        wire.loses = lambda message: random.random() < 0.02
        for _ in range(150):
            await world.act()
            await asyncio.sleep(random.choice([0, 0.002, 0.1, 1]))
        wire.loses = lambda message: False
        await asyncio.sleep(60)

        found = {pod["metadata"]["uid"]: fate_of(pod) for pod in await pods.all()}
        assert found == {uid: fate for uid, fate in world.fates.items() if fate != "gone"}
        assert await node_is_ready(pods.cluster)

        endings = {}
        for pod in world.versions:
            uid = pod["metadata"]["uid"]
            if is_finished(pod) or uid in endings:
                assert endings.setdefault(uid, pod["status"]["phase"]) == pod["status"]["phase"]
        assert endings

        before = pods.cluster.revision, len(wire.reports), len(wire.dials)
        await asyncio.sleep(240)
        assert (pods.cluster.revision, len(wire.reports), len(wire.dials)) == before
