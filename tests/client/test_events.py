import asyncio

import pytest

from hushkube.api.kinds import EVENTS, PODS
from hushkube.base.tasks import background
from hushkube.client.events import BURST, DISTINCT_MESSAGES, REFILL_SECONDS, Recorder
from tests.rigs.bodies import pod
from tests.rigs.cluster import running_cluster

pytestmark = pytest.mark.virtual_time


async def record_each(cluster, messages, pause=1):
    subject = await cluster.client.create(PODS, pod("a"))
    recorder = Recorder("test", cluster.client, cluster.env)
    async with background(recorder.run()):
        for message in messages:
            recorder.record(subject, "Warning", "Trouble", message)
            await asyncio.sleep(pause)
        await asyncio.sleep(1)
    return await cluster.client.list(EVENTS)


async def test_repeats_are_counted_in_one_event_and_written_within_a_budget():
    async with running_cluster("") as cluster:
        before = cluster.revision
        (event,) = await record_each(cluster, ["again"] * int(REFILL_SECONDS + 10))
        assert event["count"] > REFILL_SECONDS - 2 and cluster.revision - before == 1 + BURST + 1


async def test_events_of_one_moment_are_listed_in_their_order():
    async with running_cluster("") as cluster:
        assert [event["message"] for event in await record_each(cluster, "abcdefgh", pause=0)] == [*"abcdefgh"]


async def test_a_flood_of_different_messages_is_combined():
    async with running_cluster("") as cluster:
        events = await record_each(cluster, [f"try {n}" for n in range(20)])
        assert len(events) == DISTINCT_MESSAGES
        assert (events[-1]["message"], events[-1]["count"]) == ("(combined from similar events): try 19", 11)
