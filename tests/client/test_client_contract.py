"""What the in-process client and the HTTP client both promise."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from hushkube.api import kinds as k
from hushkube.api.status import Conflict, NotFound, Unavailable
from hushkube.base.env import Env
from hushkube.base.tasks import background
from hushkube.client.http import connect
from hushkube.client.kubeconfig import load_kubeconfig
from hushkube.controllers.names import ControllerSettings, run_controllers, select
from tests.rigs.bodies import named, names, pod
from tests.rigs.cluster import running_cluster
from tests.rigs.process import Hushkube
from tests.rigs.waiting import eventually


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Hushkube(tmp_path_factory.mktemp("client") / "data", "--controllers", "") as started:
        yield started


def over_http(server):
    return connect(load_kubeconfig(server.kubeconfig), Env(), "test")


@pytest.fixture(params=["local", "http"])
def opened(request):
    """Gives a client and a new namespace."""

    @asynccontextmanager
    async def local():
        async with running_cluster("") as cluster:
            yield cluster.client

    @asynccontextmanager
    async def with_namespace():
        async with local() if request.param == "local" else over_http(request.getfixturevalue("server")) as client:
            yield client, (await client.create(k.NAMESPACES, {"metadata": {"generateName": "t-"}}))["metadata"]["name"]

    return with_namespace()


async def test_an_informer_shows_each_write_by_the_time_it_returns(opened):
    async with opened as (client, ns):
        pods = await client.informer(k.PODS)
        for name in "abcde":
            made = await client.create(k.PODS, pod(name, ns))
            assert pods.get(ns, name) == made
            await client.post(k.PODS, ns, name, "binding", {**named(name, ns), "target": {"name": "n"}})
            assert pods.get(ns, name)["spec"]["nodeName"] == "n"
            await client.delete(k.PODS, ns, name)
            assert pods.get(ns, name)["metadata"]["deletionTimestamp"]
            await client.delete(k.PODS, ns, name, {"gracePeriodSeconds": 0})
            assert pods.get(ns, name) is None


async def test_handlers_and_indexes_follow_objects_into_and_out_of_a_filter(opened):
    async with opened as (client, ns):
        await client.create(k.PODS, pod("a", ns, {"tier": "web"}))
        pods = await client.informer(k.PODS, ns, fields="status.phase=Pending")
        heard = []
        by_tier = pods.index(lambda obj: [obj["metadata"]["labels"]["tier"]])
        pods.subscribe(lambda old, new: heard.append((bool(old), bool(new), [*by_tier])))
        await client.patch(k.PODS, ns, "a", {"metadata": {"labels": {"tier": "db"}}})
        await client.patch(k.PODS, ns, "a", {"status": {"phase": "Running"}}, subresource="status")
        await eventually(lambda: len(heard) == 3)
        assert heard == [(False, True, ["web"]), (True, True, ["db"]), (True, False, [])]


async def test_failures_are_typed(opened):
    async with opened as (client, ns):
        with pytest.raises(NotFound):
            await client.get(k.SECRETS, ns, "a")
        await client.create(k.SECRETS, named("a", ns))
        with pytest.raises(Conflict):
            await client.patch(k.SECRETS, ns, "a", {"metadata": {"uid": "another"}})


async def test_lists_are_typed_and_kinds_name_each_resource_once(opened):
    async with opened as (client, ns):
        made = [await client.create(k.SECRETS, named(name, ns, labels={"n": name})) for name in "ab"]
        assert await client.list(k.SECRETS, ns, labels="n!=a") == made[1:]
        kinds = await client.kinds()
        assert {k.PODS, k.EVENTS, k.HORIZONTAL_POD_AUTOSCALERS} <= {*kinds}
        assert not {k.EVENTS_V1, k.BINDINGS, k.HORIZONTAL_POD_AUTOSCALERS_V1} & {*kinds}


async def test_an_informer_catches_up_with_a_server_that_was_away(server):
    async with over_http(server) as client:
        leases = await client.informer(k.LEASES, "kube-public")
        await client.create(k.LEASES, named("early", "kube-public"))
        server.kill()
        with pytest.raises(Unavailable):
            await client.get(k.LEASES, "kube-public", "early")
        await asyncio.to_thread(server.start)
        await client.delete(k.LEASES, "kube-public", "early")
        await client.create(k.LEASES, named("late", "kube-public"))
        await eventually(lambda: names(leases) == ["late"])


async def test_controllers_run_over_http_and_make_no_surplus_pod(server):
    async with over_http(server) as client:
        settings = ControllerSettings(resync_seconds=None)
        ever = set()
        pods = await client.informer(k.PODS)
        pods.subscribe(
            lambda old, new: new and new["metadata"]["namespace"] == "default" and ever.add(new["metadata"]["name"])
        )
        async with background(
            run_controllers(select("replicationcontroller,garbagecollector"), lambda _: client, Env(), settings)
        ):
            template = {"metadata": {"labels": {"a": "b"}}, "spec": pod("")["spec"]}
            await client.create(
                k.REPLICATION_CONTROLLERS, {**named("rc"), "spec": {"replicas": 30, "template": template}}
            )
            await eventually(lambda: len(ever) >= 30, 30)
            await client.delete(k.REPLICATION_CONTROLLERS, "default", "rc", {"propagationPolicy": "Background"})
            await eventually(lambda: not pods.in_namespace("default"), 30)
        assert len(ever) == 30
