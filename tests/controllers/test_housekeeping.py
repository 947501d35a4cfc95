import pytest

from hushkube.api.kinds import EVENTS, PODS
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
