import pytest

from hushkube.api.kinds import JOBS, NAMESPACES, PODS
from hushkube.api.objects import annotations_of, find_condition, has_condition, labels_of, timestamp
from hushkube.controllers.job.intervals import Intervals
from hushkube.controllers.job.pods import FAILURES, INDEX, index_of, is_tracked
from tests.rigs.workloads import is_active, job, names, node, running_shop

pytestmark = pytest.mark.virtual_time


async def finish(shop, code=0, index=None):
    """Have one running pod exit."""
    name = names(each for each in shop.all(PODS) if is_active(each) and index in (None, index_of(each)))[0]
    ended = {"terminated": {"exitCode": code, "finishedAt": timestamp(shop.cluster.env.clock.now())}}
    await shop.report(name, "Failed" if code else "Succeeded", containerStatuses=[{"name": "app", "state": ended}])
    return name


def active(shop):
    return sum(map(is_active, shop.all(PODS)))


def ending(shop):
    return [(each["type"], each["reason"]) for each in shop.status(JOBS, "work")["conditions"]]


@pytest.mark.parametrize(
    ("text", "more", "expected", "absent"),
    [
        ("", [], "", [0, 1, 2, 3, 4, 5]),
        ("0,2", [1], "0-2", [3, 4, 5]),
        ("1,4-99", [0], "0,1,4,5", [2, 3]),
        ("x,3-,-2,5-4,2", [2], "2", [0, 1, 3, 4, 5]),
    ],
)
def test_intervals(text, more, expected, absent):
    intervals = Intervals.parse(text, 6).plus(more)
    assert (str(intervals), list(intervals.absent(6)), len(intervals)) == (expected, absent, 6 - len(absent))
    assert [index for index in range(6) if index not in intervals] == absent


async def test_it_runs_its_completions_a_few_at_a_time():
    async with running_shop(hollow_nodes=1) as shop:
        running = shop.watch(PODS, lambda pods: sum(map(is_active, pods)))
        await shop.create(JOBS, job(completions=7, parallelism=3))
        await shop.wait(10)
        assert (max(running), len(shop.all(PODS)), shop.status(JOBS, "work")["succeeded"]) == (3, 7, 7)
        assert ending(shop) == [("SuccessCriteriaMet", "CompletionsReached"), ("Complete", "CompletionsReached")]
        assert not any(map(is_tracked, shop.all(PODS))) and len(shop.events("Completed")) == 1
        assert await shop.is_silent()


async def test_counts_survive_the_deletion_of_pods():
    async with running_shop() as shop:
        await shop.create(JOBS, job(completions=2))
        await shop.delete(PODS, await finish(shop))
        await shop.delete(PODS, names(shop.all(PODS))[0])
        await shop.wait(11)
        await finish(shop)
        status = shop.status(JOBS, "work")
        assert (status["succeeded"], status["failed"], len(shop.all(PODS))) == (2, 1, 1)


async def test_failures_are_retried_after_growing_pauses_up_to_the_limit():
    async with running_shop() as shop:
        await shop.create(JOBS, job(backoffLimit=2))
        for pause in (10, 20):
            await finish(shop, 1)
            await shop.wait(pause - 2)
            assert active(shop) == 0
            await shop.wait(2)
        await finish(shop, 1)
        assert ending(shop) == [("FailureTarget", "BackoffLimitExceeded"), ("Failed", "BackoffLimitExceeded")]
        assert shop.status(JOBS, "work")["failed"] == 3


async def test_restarts_in_place_count_against_the_limit():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(JOBS, job(hollow={"exit-code": 1}, restart="OnFailure", backoffLimit=2))
        await shop.wait(120)
        assert ending(shop)[-1] == ("Failed", "BackoffLimitExceeded") and not shop.all(PODS)


async def test_it_fails_at_its_deadline_once_its_pods_have_stopped():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(JOBS, job(hollow={"run-time": "forever", "stop-time": 10}, activeDeadlineSeconds=30))
        await shop.wait(33)
        assert ending(shop) == [("FailureTarget", "DeadlineExceeded")] and shop.status(JOBS, "work")["terminating"] == 1
        await shop.wait(10)
        assert ending(shop)[-1] == ("Failed", "DeadlineExceeded") and shop.status(JOBS, "work")["failed"] == 1


async def test_suspending_stops_pods_without_counting_them_and_restarts_the_deadline():
    async with running_shop() as shop:
        await shop.create(JOBS, job(parallelism=2, activeDeadlineSeconds=30))
        await shop.set(JOBS, "work", suspend=True)
        await shop.wait(100)
        assert not shop.all(PODS) and "failed" not in shop.status(JOBS, "work")
        await shop.set(JOBS, "work", suspend=False)
        assert (active(shop), ending(shop)) == (2, [("Suspended", "JobResumed")])


async def test_a_work_queue_makes_no_more_pods_after_the_first_success():
    async with running_shop() as shop:
        await shop.create(JOBS, job(parallelism=2))
        await finish(shop)
        assert active(shop) == 1 and not has_condition(shop.get(JOBS, "work"), "Complete")
        await finish(shop)
        assert has_condition(shop.get(JOBS, "work"), "Complete")


async def test_indexed_pods_know_their_index():
    async with running_shop() as shop:
        await shop.create(JOBS, job(completions=4, parallelism=2, completionMode="Indexed"))
        await finish(shop, index=1)
        assert shop.status(JOBS, "work")["completedIndexes"] == "1"
        last = shop.all(PODS)[-1]
        assert (labels_of(last)[INDEX], last["spec"]["hostname"], last["metadata"]["generateName"]) == (
            "2",
            "work-2",
            "work-2-",
        )
        assert last["spec"]["containers"][0]["env"][0]["name"] == "JOB_COMPLETION_INDEX"


async def test_an_index_fails_by_itself_after_its_own_retries():
    async with running_shop() as shop:
        await shop.create(JOBS, job(completions=2, parallelism=2, completionMode="Indexed", backoffLimitPerIndex=1))
        await shop.delete(PODS, await finish(shop, 1, index=0))
        await shop.cluster.restart()
        await shop.wait(11)
        assert [annotations_of(each)[FAILURES] for each in shop.all(PODS) if index_of(each) == 0] == ["1"]
        await finish(shop, 1, index=0)
        await finish(shop, index=1)
        status = shop.status(JOBS, "work")
        assert (status["failedIndexes"], status["completedIndexes"], status["failed"]) == ("0", "1", 2)
        assert ending(shop)[-1] == ("Failed", "FailedIndexes")


async def test_the_failure_policy_ignores_some_exits_and_fails_on_others():
    def rule(action, code):
        return {"action": action, "onExitCodes": {"operator": "In", "values": [code]}}

    async with running_shop() as shop:
        await shop.create(
            JOBS, job(backoffLimit=0, podFailurePolicy={"rules": [rule("Ignore", 3), rule("FailJob", 42)]})
        )
        await finish(shop, 3)
        await shop.wait(11)
        name = await finish(shop, 42)
        failed = find_condition(shop.get(JOBS, "work"), "Failed")
        assert (
            failed["message"]
            == f"Container app for pod shop/{name} failed with exit code 42 matching FailJob rule at index 1"
        )
        assert shop.status(JOBS, "work")["failed"] == 1


async def test_the_success_policy_ends_it_early():
    async with running_shop() as shop:
        policy = {"rules": [{"succeededIndexes": "0,2", "succeededCount": 1}]}
        await shop.create(JOBS, job(completions=4, parallelism=4, completionMode="Indexed", successPolicy=policy))
        await finish(shop, index=1)
        assert active(shop) == 3
        await finish(shop, index=2)
        assert ending(shop)[-1] == ("Complete", "SuccessPolicy") and "failed" not in shop.status(JOBS, "work")


@pytest.mark.parametrize(("policy", "replaced"), [("TerminatingOrFailed", 1), ("Failed", 0)])
async def test_the_replacement_policy_says_whether_a_terminating_pod_holds_its_place(policy, replaced):
    async with running_shop() as shop:
        await shop.add_nodes(node("a"))
        await shop.create(JOBS, job(podReplacementPolicy=policy))
        await shop.delete(PODS, names(shop.all(PODS))[0])
        await shop.wait(15)
        assert active(shop) == replaced


@pytest.mark.parametrize("policy", ["Background", "Foreground", "Orphan"])
async def test_no_pod_keeps_the_finalizer_of_a_deleted_job(policy):
    async with running_shop() as shop:
        await shop.create(JOBS, job(parallelism=2))
        await shop.delete(JOBS, "work", propagationPolicy=policy)
        assert not shop.all(JOBS)
        assert [is_tracked(each) for each in shop.all(PODS)] == ([False, False] if policy == "Orphan" else [])


async def test_an_ended_job_is_deleted_after_its_time_to_live():
    async with running_shop() as shop:
        await shop.create(JOBS, job(ttlSecondsAfterFinished=60))
        await finish(shop)
        await shop.wait(58)
        assert shop.all(JOBS)
        await shop.wait(3)
        assert not shop.all(JOBS) and not shop.all(PODS)


async def test_a_job_that_another_controller_manages_is_left_alone():
    async with running_shop() as shop:
        await shop.create(JOBS, job(managedBy="shop.test/queue"))
        assert not shop.all(PODS) and not shop.status(JOBS, "work")


async def test_an_indexed_job_that_shrinks_gives_up_its_highest_indexes():
    async with running_shop() as shop:
        await shop.create(JOBS, job(completions=4, parallelism=4, completionMode="Indexed"))
        await shop.report(names(shop.all(PODS))[-1])
        lowest = names(shop.all(PODS))[:2]
        await shop.set(JOBS, "work", completions=2, parallelism=2)
        assert names(shop.all(PODS)) == lowest and "failed" not in shop.status(JOBS, "work")


@pytest.mark.parametrize("hollow_nodes", [0, 1])
async def test_a_pod_that_waits_for_its_successor_does_not_hold_up_its_namespace(hollow_nodes):
    async with running_shop(hollow_nodes=hollow_nodes) as shop:
        slow = {"run-time": "forever", "stop-time": "1m"}
        await shop.create(JOBS, job(hollow=slow, completions=1, completionMode="Indexed", backoffLimitPerIndex=1))
        await shop.wait(1)
        await shop.delete(NAMESPACES, "shop")
        await shop.wait(32)
        assert shop.get(NAMESPACES, "shop") is None
