import pytest

from hushkube.api.kinds import CRON_JOBS, JOBS
from hushkube.api.objects import annotations_of, parse_time
from hushkube.controllers.cronjob import SCHEDULED_FOR, times_around
from tests.rigs.workloads import job, names, running_shop

pytestmark = pytest.mark.virtual_time


def cron_job(schedule="* * * * *", hollow=(), **spec):
    return {
        "metadata": {"name": "tick"},
        "spec": {"schedule": schedule, "jobTemplate": {"spec": job(hollow=hollow)["spec"]}, **spec},
    }


@pytest.mark.parametrize(
    ("schedule", "zone", "now", "due", "upcoming"),
    [
        ("*/5 * * * *", "UTC", "03-27T12:00", "03-27T12:00", "03-27T12:05"),
        ("0 9 * * *", "Asia/Tokyo", "03-27T12:00", "03-27T00:00", "03-28T00:00"),
        ("0 9 * * *", "Europe/Paris", "03-27T12:00", "03-27T08:00", "03-28T07:00"),  # summer time begins
        ("@yearly", "UTC", "03-27T12:00", None, "2028"),
        ("@every 25h", "UTC", "03-22T12:00", "03-22T02:00", "03-23T03:00"),
        ("0 0 31 2 *", "UTC", "03-27T12:00", None, None),
    ],
)
def test_the_times_on_a_schedule(schedule, zone, now, due, upcoming):
    def time(text):
        return text and parse_time("2028-01-01T00:00Z" if text == "2028" else f"2027-{text}Z")

    found = times_around(cron_job(schedule, timeZone=zone), time("03-20T00:00"), time(now))
    assert found == (time(due), time(upcoming))


async def test_each_time_gets_one_job_and_history_is_limited():
    async with running_shop(hollow_nodes=1) as shop:
        made = shop.arrivals(JOBS)
        await shop.create(CRON_JOBS, cron_job(successfulJobsHistoryLimit=2))
        await shop.wait(5 * 60 + 10)
        assert len(made) == 5 and names(shop.all(JOBS)) == names(made)[-2:]
        status = shop.status(CRON_JOBS, "tick")
        assert "active" not in status and status["lastSuccessfulTime"] >= status["lastScheduleTime"]
        assert len(shop.events("SawCompletedJob")) == 5


async def test_with_no_history_a_time_is_still_run_only_once():
    async with running_shop(hollow_nodes=1) as shop:
        made = shop.arrivals(JOBS)
        await shop.create(CRON_JOBS, cron_job(successfulJobsHistoryLimit=0))
        await shop.wait(90)
        assert len(made) == 1 and not shop.all(JOBS)


@pytest.mark.parametrize(("policy", "made", "left"), [("Allow", 3, 3), ("Forbid", 1, 1), ("Replace", 3, 1)])
async def test_the_concurrency_policy(policy, made, left):
    async with running_shop() as shop:
        seen = shop.arrivals(JOBS)
        await shop.create(CRON_JOBS, cron_job(concurrencyPolicy=policy))
        await shop.wait(190)
        assert (len(seen), len(shop.all(JOBS)), len(shop.status(CRON_JOBS, "tick")["active"])) == (made, left, left)
        assert not shop.events("MissingJob")


@pytest.mark.parametrize(("deadline", "started"), [(None, 1), (10, 0)])
async def test_of_the_missed_times_only_the_last_is_made_up_and_only_within_the_deadline(deadline, started):
    async with running_shop() as shop:
        await shop.create(CRON_JOBS, cron_job(suspend=True, startingDeadlineSeconds=deadline))
        await shop.wait(630)
        assert not shop.all(JOBS)
        await shop.set(CRON_JOBS, "tick", suspend=False)
        assert len(shop.all(JOBS)) == started


@pytest.mark.parametrize(("zone", "ending"), [("Etc/UTC", ":00Z"), ("Asia/Tokyo", ":00+09:00")])
async def test_a_job_is_told_its_time_in_the_zone_of_the_schedule(zone, ending):
    async with running_shop() as shop:
        await shop.create(CRON_JOBS, cron_job(timeZone=zone))
        await shop.wait(70)
        [told] = [annotations_of(each)[SCHEDULED_FOR] for each in shop.all(JOBS)]
        assert told.endswith(ending)
        assert parse_time(told) == parse_time(shop.status(CRON_JOBS, "tick")["lastScheduleTime"])
