import pytest

from hushkube.api.kinds import EVENTS, PODS
from hushkube.controllers import housekeeping
from tests.rigs.workloads import names, pod, running_shop

pytestmark = pytest.mark.virtual_time


async def test_an_event_expires_an_hour_after_its_last_write_also_across_a_restart():
    async with running_shop() as shop:
        for name in ("once", "again"):
            await shop.create(EVENTS, {"metadata": {"name": name}, "involvedObject": {"namespace": "shop"}})
        await shop.wait(1800)
        await shop.cluster.restart()
        await shop.wait()
        await shop.patch(EVENTS, "again", {"count": 2})
        await shop.wait(1790)
        assert names(shop.all(EVENTS)) == ["again", "once"]
        await shop.wait(30)
        assert names(shop.all(EVENTS)) == ["again"]
        await shop.wait(1800)
        assert not shop.all(EVENTS)


async def test_the_oldest_finished_pods_go_past_the_threshold():
    async with running_shop(finished_pod_threshold=2) as shop:
        for name in "abcde":
            await shop.create(PODS, pod(name))
        for name in "bcde":
            await shop.report(name, "Succeeded")
        assert names(shop.all(PODS)) == ["a", "d", "e"]


async def test_an_event_that_takes_the_name_of_a_deleted_one_has_its_own_hour():
    event = {"metadata": {"name": "same"}, "involvedObject": {"namespace": "shop"}}
    async with running_shop() as shop:
        await shop.create(EVENTS, event)
        await shop.wait(1800)
        await shop.delete(EVENTS, "same")
        await shop.create(EVENTS, event)
        await shop.wait(3590)
        assert names(shop.all(EVENTS)) == ["same"]
        await shop.wait(30)
        assert not shop.all(EVENTS)


async def test_events_expire_in_several_batches_after_a_restart(monkeypatch):
    monkeypatch.setattr(housekeeping, "DATED_PER_TURN", 7)
    monkeypatch.setattr(housekeeping, "MAX_BATCH", 4)
    async with running_shop() as shop:
        for number in range(20):
            await shop.create(EVENTS, {"metadata": {"name": f"e{number}"}, "involvedObject": {"namespace": "shop"}})
        await shop.cluster.restart()
        await shop.wait(3590)
        assert len(shop.all(EVENTS)) == 20
        await shop.wait(30)
        assert not shop.all(EVENTS)
