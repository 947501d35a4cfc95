import pytest

from hushkube.api.kinds import DEPLOYMENTS, JOBS, NAMESPACES, PERSISTENT_VOLUMES, PODS, STATEFUL_SETS
from hushkube.api.objects import has_condition
from hushkube.api.status import InternalError
from hushkube.base.tasks import background
from hushkube.client.http import connect
from hushkube.client.kubeconfig import load_kubeconfig
from hushkube.controllers.names import NAMES, ControllerSettings, run_controllers
from hushkube.scheduler.loop import run_scheduler
from tests.rigs.process import Hushkube
from tests.rigs.virtual_time import make_env
from tests.rigs.waiting import eventually
from tests.rigs.workloads import claim, is_serving, job, running_shop, workload


class Grudge:
    """A connection to a server that fails every update of one object."""

    def __init__(self, client, name):
        self._client = client
        self.name = name
        self.failures = 0

    def __getattr__(self, method):
        return getattr(self._client, method)

    async def update(self, kind, obj, subresource=""):
        if obj["metadata"]["name"] == self.name:
            self.failures += 1
            raise InternalError("the disk is on fire")
        return await self._client.update(kind, obj, subresource)


@pytest.mark.virtual_time
async def test_an_object_that_fails_gets_an_event_and_back_off_and_holds_up_no_other():
    async with running_shop("*,-deployment") as shop:
        line = Grudge(shop.client, "cursed")
        settings = ControllerSettings(resync_seconds=None)
        async with background(run_controllers({"deployment"}, lambda _: line, shop.cluster.env, settings)):
            await shop.create(DEPLOYMENTS, workload(1, name="cursed"))
            await shop.create(DEPLOYMENTS, workload(1))
            assert shop.status(DEPLOYMENTS, "web")["replicas"] == 1
            await shop.wait(600)
            (event,) = shop.events("FailedSync")
            assert (event["involvedObject"]["name"], event["message"]) == ("cursed", "the disk is on fire")
            assert line.failures < 25
            line.name = None
            await shop.wait(300)
            assert shop.status(DEPLOYMENTS, "cursed")["replicas"] == 1


async def test_the_controllers_and_the_scheduler_also_work_over_http(tmp_path):
    with Hushkube(tmp_path / "cluster", "--controllers", "", "--hollow-nodes", 2) as cluster:
        env = make_env(0)
        settings = ControllerSettings(resync_seconds=None)
        async with (
            connect(load_kubeconfig(cluster.kubeconfig), env, "test") as client,
            background(run_controllers(NAMES, lambda _: client, env, settings), run_scheduler(client, env)),
        ):
            await client.create(NAMESPACES, {"metadata": {"name": "shop"}})
            pods = await client.informer(PODS)
            stateful = workload(2, name="db", volumeClaimTemplates=[claim("data")])
            for kind, body in ((DEPLOYMENTS, workload(20)), (STATEFUL_SETS, stateful), (JOBS, job(completions=5))):
                await client.create(kind, {**body, "metadata": {**body["metadata"], "namespace": "shop"}})

            async def done():
                return (
                    has_condition(await client.get(JOBS, "shop", "work"), "Complete")
                    and sum(map(is_serving, pods)) == 22
                )

            await eventually(done, 30, 0.1)
            assert len(list(pods)) == 27
            await client.delete(NAMESPACES, "", "shop")
            namespaces = await client.informer(NAMESPACES)
            volumes = await client.informer(PERSISTENT_VOLUMES)
            await eventually(lambda: namespaces.get("", "shop") is None and not list(volumes), 30, 0.1)
