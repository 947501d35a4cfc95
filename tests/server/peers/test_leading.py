"""Election, fencing and liveness among servers, on the memory log and a clock that jumps."""

import asyncio
from contextlib import nullcontext

import pytest

from hushkube.api.kinds import CONFIG_MAPS, ENDPOINT_SLICES, ENDPOINTS, LEASES, NAMESPACES, NODES, PODS, REPLICA_SETS
from hushkube.api.objects import has_condition
from hushkube.api.status import Conflict, Expired, Unavailable
from hushkube.base.tasks import background
from hushkube.link.lease import NAMESPACE, LinkState, link_state
from hushkube.registry.local import local_client
from hushkube.store.collection import Scope
from hushkube.store.memory import MemoryLog
from tests.rigs.bodies import named
from tests.rigs.limits import stated
from tests.rigs.planes import Fleet, running_planes
from tests.rigs.waiting import eventually
from tests.rigs.workloads import workload

pytestmark = pytest.mark.virtual_time


def three(controllers="*"):
    return running_planes([MemoryLog()] * 3, controllers)


def pods_of(plane):
    return [*plane.store[PODS].within()]


def ready(plane, kind):
    return sum(has_condition(obj, "Ready") for obj in plane.store[kind].within())


def lapses(plane, kind):
    """Collects the objects that stop being ready."""
    found = []

    def note(event):
        if event.old and has_condition(event.old, "Ready") and not has_condition(event.new or {}, "Ready"):
            found.append(event.key)

    plane.store[kind].listen(note)
    return found


async def serving(plane, replicas):
    await plane.client.create(REPLICA_SETS, workload(replicas))
    await eventually(lambda: ready(plane, PODS) == replicas)


def published(plane):
    [subset] = plane.store[ENDPOINTS].get("default", "kubernetes")["subsets"]
    hosts = [each["addresses"][0] for each in plane.store[ENDPOINT_SLICES].get("default", "kubernetes")["endpoints"]]
    assert hosts == [each["ip"] for each in subset["addresses"]]
    return {f"server-{host[-1]}" for host in hosts}


@pytest.mark.parametrize(("end", "seconds"), [("stop", 0.1), ("kill", 6.5)])
async def test_another_server_takes_over_from_a_leader_that_ends(end, seconds):
    async with three() as (leader, other, third):
        await eventually(lambda: len(published(other)) == 3)
        await getattr(leader, end)()
        await other.client.create(REPLICA_SETS, workload(5))
        await eventually(lambda: len(pods_of(other)) == 5, seconds)
        await asyncio.sleep(30)
        assert len(pods_of(other)) == 5 and other.leads != third.leads
        assert published(other) == {other.name, third.name}


async def test_a_server_whose_clock_is_hours_ahead_neither_deposes_nor_is_deposed():
    async with three() as (leader, other, _):
        await other.stop()
        other.env.clock.real.advance(7200)
        await other.start()
        assert other.env.clock.real.now() - leader.env.clock.real.now() == pytest.approx(7200)
        async with background(Fleet(other, 2).run(), Fleet(leader, 2, "near").run()):
            await serving(leader, 4)
            marked = lapses(leader, NODES)
            gone = []
            leader.store[LEASES].listen(lambda event: event.new or gone.append(event.key))
            await asyncio.sleep(120)
            assert marked == gone == [] and leader.leads and len(published(leader)) == 3


async def test_a_lone_server_that_was_killed_leads_again_at_once():
    async with running_planes([MemoryLog()]) as [plane]:
        await plane.kill()
        await plane.start()
        await plane.client.create(REPLICA_SETS, workload(1))
        await eventually(lambda: pods_of(plane), 0.1)


async def test_what_a_stalled_leader_had_decided_is_not_written_once_another_leads():
    async with three() as (leader, other, _):
        await asyncio.sleep(1)
        stop_pausing = leader.store[PODS].listen(lambda _: leader.line.pause() if len(pods_of(leader)) == 1 else None)
        await other.client.create(REPLICA_SETS, workload(20))
        await eventually(lambda: len(pods_of(other)) == 20 and not other.store[LEASES].get("kube-system", leader.name))
        changes = []
        other.store[PODS].listen(changes.append)
        stop_pausing()
        leader.line.mend()
        await asyncio.sleep(30)
        assert changes == [] and not leader.leads and len(published(other)) == 3


async def test_every_kind_of_write_is_refused_once_its_term_is_over():
    async with three("") as (leader, other, _):
        term = leader.store.fence(LEASES, ("kube-system", "hushkube-leader"))
        key = ("default", "a")
        with local_client(leader.registry, "deposed", term) as client:
            await client.create(CONFIG_MAPS, named("a"))
            await other.client.delete(LEASES, "kube-system", "hushkube-leader")
            for write in (
                lambda: client.named("any").create(CONFIG_MAPS, named("b")),
                lambda: client.patch(CONFIG_MAPS, *key, {"data": {"a": "b"}}),
                lambda: client.delete(CONFIG_MAPS, *key),
            ):
                with pytest.raises(Unavailable, match="no longer leads"):
                    await write()


@pytest.mark.parametrize("nodes", [1, 40])
async def test_idle_writes_are_those_of_the_servers_whatever_the_nodes(nodes):
    async with three() as (leader, other, _), background(Fleet(other, nodes).run()):
        await serving(leader, nodes)
        await asyncio.sleep(30)
        before = leader.store.revision
        await asyncio.sleep(60)
        assert leader.store.revision - before == pytest.approx(3 * 60 / 1.5, abs=3)


@pytest.mark.parametrize("fault", ["kill", "cut"])
async def test_nodes_that_move_from_a_lost_server_are_never_marked(fault):
    async with three() as (leader, other, _), background((fleet := Fleet(leader, 4)).run()):
        await serving(other, 8)
        await asyncio.sleep(30)
        marked = lapses(other, NODES)
        unready = lapses(other, PODS)
        await leader.kill() if fault == "kill" else leader.line.cut()
        await asyncio.sleep(3)
        assert not leader.hub.attached()
        await asyncio.sleep(6)
        fleet.dial(other)
        await asyncio.sleep(60)
        leader.line.mend()
        await asyncio.sleep(60)
        assert marked == unready == [] and len(other.hub.attached()) == 4


async def test_a_server_whose_store_is_too_slow_to_fail_sends_its_nodes_away_before_they_are_marked():
    async with three() as (leader, other, _), background((fleet := Fleet(other, 2)).run()):
        await serving(leader, 2)
        await asyncio.sleep(30)
        marked = lapses(leader, NODES)
        other.line.pause()
        await eventually(lambda: not other.hub.attached(), 6.1)
        assert not other.hub.is_open
        await asyncio.sleep(2)
        fleet.dial(leader)
        await asyncio.sleep(60)
        other.line.mend()
        await eventually(lambda: other.hub.is_open, 1)
        assert marked == []


async def test_a_node_whose_link_goes_silent_has_time_to_reach_another_server_and_no_more():
    async with three("") as (leader, other, _):
        liveness = leader.hub.liveness
        verdicts = []
        for node in ("moves", "dies"):
            await leader.client.create(NODES, {"metadata": {"name": node}})
        epochs = {node: await liveness.arrive(node) for node in ("moves", "dies")}
        await asyncio.sleep(60)
        other.store[LEASES].listen(
            lambda event: verdicts.append((event.key[1], link_state(event.new))), Scope(NAMESPACE)
        )
        for node, epoch in epochs.items():
            liveness.leave(node, epoch, leader.env.clock.real.monotonic() - liveness.timing.silence)
        await asyncio.sleep(3.9)
        await other.hub.liveness.arrive("moves")
        await asyncio.sleep(0.2)
        assert verdicts == [("moves", LinkState.ATTACHED), ("dies", LinkState.SILENT)]


async def test_nodes_that_go_with_their_server_are_marked_by_the_others():
    async with three() as (leader, other, _), background(Fleet(other, 2).run(), Fleet(leader, 3, "safe").run()):
        await eventually(lambda: ready(leader, NODES) == 5)
        await serving(leader, 5)
        await asyncio.sleep(30)
        await other.kill()
        await eventually(lambda: ready(leader, NODES) == ready(leader, PODS) == 3, 15)


async def test_a_node_that_attaches_elsewhere_is_taken_from_its_old_link():
    async with three() as (leader, other, _), background(Fleet(leader, 1).run()):
        await eventually(lambda: leader.hub.attached())
        assert other.hub.reaches("hollow-0") and not other.hub.reaches("another")
        async with background(Fleet(other, 1).run()):
            await eventually(lambda: other.hub.attached() and not leader.hub.attached())


async def test_a_server_that_was_taken_for_dead_vouches_for_its_nodes_again():
    async with three() as (leader, other, _), background(Fleet(other, 1).run()):
        await eventually(lambda: ready(leader, NODES))
        other.line.pause()
        await eventually(lambda: not ready(leader, NODES), 20)
        other.line.mend()
        await eventually(lambda: ready(leader, NODES), 20)
        await asyncio.sleep(60)
        assert ready(leader, NODES) and leader.hub.reaches("hollow-0")


async def test_a_long_loss_of_the_store_fails_reads_and_harms_nothing():
    async with three() as planes, background(Fleet(planes[1], 4).run()):
        await serving(planes[0], 8)
        await asyncio.sleep(30)
        marked = lapses(planes[0], NODES)
        unready = lapses(planes[0], PODS)
        for plane in planes:
            plane.line.cut()
        await asyncio.sleep(600)
        with pytest.raises(Unavailable):
            await planes[0].client.list(PODS)
        for plane in planes:
            plane.line.mend()
        await planes[2].client.patch(REPLICA_SETS, "default", "web", {"spec": {"replicas": 9}})
        await eventually(lambda: ready(planes[0], PODS) == 9, 10)
        await asyncio.sleep(60)
        assert marked == unready == []


async def test_a_server_that_is_compacted_away_ends_its_watches_and_tells_informers_the_net_changes():
    async with three("") as (leader, other, _):
        for name in ("kept", "changed", "replaced", "deleted"):
            await leader.client.create(CONFIG_MAPS, named(name))
        await other.store.catch_up()
        heard = []
        start = other.store.revision
        (await other.client.informer(CONFIG_MAPS, "default")).subscribe(
            lambda old, new: heard.append(((new or old)["metadata"]["name"], bool(old), bool(new)))
        )
        heard.clear()
        watch = other.registry.watch(CONFIG_MAPS, other.registry.select(CONFIG_MAPS))
        with watch.following(start):
            other.line.pause()
            await leader.client.patch(CONFIG_MAPS, "default", "changed", {"data": {"a": "b"}})
            for name in ("replaced", "deleted"):
                await leader.client.delete(CONFIG_MAPS, "default", name)
            await leader.client.create(CONFIG_MAPS, named("replaced"))
            await leader.store.forget_changes()
            other.line.mend()
            assert await other.client.list(CONFIG_MAPS) == await leader.client.list(CONFIG_MAPS)
            assert await watch.read() == [] and watch.ended
        with pytest.raises(Expired):
            other.store[CONFIG_MAPS].since(watch.position)
        gone = [("replaced", True, False), ("deleted", True, False)]
        assert heard == [*gone, ("changed", True, True), ("replaced", False, True)]


async def test_an_attach_wins_over_an_abandoned_one_that_was_written_first():
    async with three("") as (leader, other, _):
        await leader.client.create(NODES, {"metadata": {"name": "a"}})
        other.line.pause()
        arriving = asyncio.ensure_future(other.hub.liveness.arrive("a"))
        leader.hub.liveness.leave("a", await leader.hub.liveness.arrive("a"), 0)
        other.line.mend()
        await asyncio.sleep(60)
        assert other.hub.liveness.is_current("a", await arriving) and leader.hub.reaches("a")


async def test_a_server_at_which_attaches_failed_does_not_mark_the_node_once_it_is_elsewhere():
    async with three("") as (leader, other, _):
        await other.client.create(NODES, {"metadata": {"name": "a"}})
        other.line.cut()
        for _ in range(3):
            with pytest.raises(Unavailable):
                await other.hub.liveness.arrive("a")
        epoch = await leader.hub.liveness.arrive("a")
        other.line.mend()
        await asyncio.sleep(60)
        assert leader.hub.liveness.is_current("a", epoch) and other.hub.reaches("a")


@pytest.mark.parametrize("beyond", [-1, 0])
async def test_a_write_is_given_up_once_other_servers_have_overtaken_it_too_often(beyond):
    async with three("") as (leader, other, _):
        commit = other.line.commit
        left = [*range(stated("Tries of a write that other servers keep overtaking") + beyond)]

        async def overtaken(key, *arguments):
            if key.startswith("configmaps/") and left:
                await leader.client.patch(NAMESPACES, "", "default", {"metadata": {"labels": {"n": str(left.pop())}}})
            return await commit(key, *arguments)

        other.line.commit = overtaken
        with nullcontext() if beyond < 0 else pytest.raises(Conflict, match="other servers keep changing"):
            await other.client.create(CONFIG_MAPS, named("a"))
        assert not left


@pytest.mark.parametrize("end", ["stop", "kill"])
async def test_declared_nodes_run_on_the_leader_alone_and_move_with_the_lead(end):
    async with three() as (leader, other, third):
        for name in "ab":
            node = {"metadata": {"name": name, "annotations": {"hollow.hushkube.io/node": "true"}}}
            await other.client.create(NODES, node)
        await serving(other, 4)
        assert [len(plane.hub.attached()) for plane in (leader, other, third)] == [2, 0, 0]
        lapsed = lapses(other, NODES), lapses(other, PODS)
        await getattr(leader, end)()
        await asyncio.sleep(60)
        assert {(plane.leads, len(plane.hub.attached())) for plane in (other, third)} == {(True, 2), (False, 0)}
        assert lapsed == ([], [])
