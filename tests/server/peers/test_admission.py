"""What admission works out from its cache holds when several servers write to a real etcd at once."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from hushkube.api.kinds import CONFIG_MAPS, NAMESPACES, PODS, REPLICA_SETS, RESOURCE_QUOTAS, SERVICES
from hushkube.api.objects import has_condition, revision_of
from hushkube.api.status import Forbidden, Invalid
from hushkube.base.clock import Clock
from hushkube.base.tasks import background
from hushkube.store.etcd.log import open_etcd
from tests.rigs.bodies import named
from tests.rigs.etcd import running_etcd
from tests.rigs.planes import Fleet, running_planes
from tests.rigs.waiting import eventually
from tests.rigs.workloads import workload


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("etcd")) as started:
        yield started


@asynccontextmanager
async def three(etcd, name, controllers=""):
    async with AsyncExitStack() as stack:
        logs = [await stack.enter_async_context(open_etcd(etcd.settings(name), Clock(), b"%d" % n)) for n in range(3)]
        yield await stack.enter_async_context(running_planes(logs, controllers))


async def create_everywhere(planes, kind, bodies, refusal=()):
    """The objects that were made. The others must have met the refusal."""
    attempts = (planes[number % 3].client.create(kind, body) for number, body in enumerate(bodies))
    outcomes = await asyncio.gather(*attempts, return_exceptions=True)
    assert [each for each in outcomes if not isinstance(each, dict) and not isinstance(each, refusal)] == []
    return [each for each in outcomes if isinstance(each, dict)]


def service(name, **spec):
    return {**named(name), "spec": {"ports": [{"port": 80}], **spec}}


async def test_no_address_or_node_port_is_given_twice(etcd):
    async with three(etcd, "services") as planes:
        made = await create_everywhere(planes, SERVICES, [service(f"a{n}", type="NodePort") for n in range(30)])
        assert len({each["spec"]["ports"][0]["nodePort"] for each in made}) == 30
        wanting = [service(f"b{n}", clusterIP="10.96.0.77") for n in range(9)]
        assert len(await create_everywhere(planes, SERVICES, wanting, Invalid)) == 1


async def test_a_quota_is_filled_and_not_exceeded(etcd):
    async with three(etcd, "quota") as planes:
        await planes[0].client.create(RESOURCE_QUOTAS, {**named("few"), "spec": {"hard": {"configmaps": "10"}}})
        assert len(await create_everywhere(planes, CONFIG_MAPS, [named(f"a{n}") for n in range(30)], Forbidden)) == 10


async def test_nothing_lands_in_a_namespace_after_another_server_has_begun_to_delete_it(etcd):
    async with three(etcd, "namespace") as (one, two, _):
        await one.client.create(NAMESPACES, {"metadata": {"name": "doomed"}})
        commit = two.line.commit
        admitted = asyncio.Event()

        async def late(key, *arguments):
            if key.startswith("configmaps/"):
                admitted.set()
                await one.client.delete(NAMESPACES, "", "doomed")
            return await commit(key, *arguments)

        two.line.commit = late
        with pytest.raises(Forbidden, match="being terminated"):
            await two.client.create(CONFIG_MAPS, named("late", "doomed"))
        assert admitted.is_set()


async def test_a_write_is_read_at_once_on_every_server(etcd):
    async with three(etcd, "reads") as planes:
        await planes[0].client.create(CONFIG_MAPS, named("a"))
        for number in range(30):
            written = await planes[number % 3].client.patch(CONFIG_MAPS, "default", "a", {"data": {"n": str(number)}})
            for plane in planes:
                assert revision_of(await plane.client.get(CONFIG_MAPS, "default", "a")) == revision_of(written)


async def test_replicas_share_their_parts_on_every_server(etcd):
    async with three(etcd, "sharing", "*") as planes, background(Fleet(planes[1], 1).run()):
        await planes[0].client.create(REPLICA_SETS, workload(6))
        for plane in planes:
            cached = plane.store[PODS]
            await eventually(lambda cached=cached: sum(has_condition(pod, "Ready") for pod in cached.within()) == 6, 60)
            for part in (lambda pod: pod["spec"]["containers"], lambda pod: pod["metadata"]["ownerReferences"]):
                assert len({id(part(pod)) for pod in cached.within()}) == 1
