"""Counting a Job's pods exactly once, whatever is deleted or restarted.

A pod that has ended is first listed in the Job's `uncountedTerminatedPods`, then loses its finalizer, and only then
moves from that list to the counter. Each step can be repeated.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig, has_condition
from hushkube.controllers.framework.pod_counts import PodCounts, PodState
from hushkube.controllers.job.intervals import Intervals
from hushkube.controllers.job.pods import FAILURES, IGNORED_FAILURES, index_of, is_indexed, number_on
from hushkube.controllers.job.policies import match_failure_policy

if TYPE_CHECKING:
    from hushkube.api.generated.types import Job, Pod

MAX_UNCOUNTED = 500
"""The status lists at most this many pods at a time. The others keep their finalizers for the next pass."""


def waits_for_termination(job: Job) -> bool:
    """Whether a pod that is being deleted is replaced, and counted, only once it has stopped."""
    return job["spec"].get("podReplacementPolicy") == "Failed" or "podFailurePolicy" in job["spec"]


class PodTracking:
    """The Job's status, with the pods that have ended since it was written."""

    def __init__(self, job: Job, counts: PodCounts[int]) -> None:
        self._job = job
        self._pod_counts = counts
        status: Object = job.get("status", EMPTY)
        limit = job["spec"].get("completions", 0)
        failing = has_condition(job, "FailureTarget")
        self._closing = failing or has_condition(job, "SuccessCriteriaMet")
        self._deletion_is_failure = failing or not waits_for_termination(job)
        self.completed = Intervals.parse(status.get("completedIndexes", ""), limit)
        self.failed_indexes = Intervals.parse(status.get("failedIndexes", ""), limit)
        self.fail_job_message = ""
        """Why the failure policy fails the Job."""
        # The pods that have ended and still have their finalizers.
        self.successes: list[Pod] = []
        self.failures: list[Pod] = []
        self.to_release: list[Pod] = []
        """The pods whose finalizers may go once the status is written."""
        ended = list(counts.pods(self._has_ended))
        tracked = {pod["metadata"]["uid"] for pod in ended}
        listed = {counter: dig(status, "uncountedTerminatedPods", counter) or () for counter in ("succeeded", "failed")}
        self.uncounted = {counter: [uid for uid in uids if uid in tracked] for counter, uids in listed.items()}
        self.counted = {
            counter: status.get(counter, 0) + len(uids) - len(self.uncounted[counter])
            for counter, uids in listed.items()
        }
        self._unlisted = {"succeeded": 0, "failed": 0}
        self._add_ended(ended, {*self.uncounted["succeeded"], *self.uncounted["failed"]})

    def total(self, counter: str) -> int:
        return int(self.counted[counter]) + len(self.uncounted[counter]) + self._unlisted[counter]

    def is_open(self, index: int) -> bool:
        """Whether the index still needs a pod."""
        in_range = 0 <= index < self._job["spec"]["completions"]
        return in_range and index not in self.completed and index not in self.failed_indexes

    def failures_after(self, pod: Pod) -> tuple[int, int]:
        """The counted and the ignored failures of a failed pod's index, with its own."""
        counted = number_on(pod, FAILURES)
        ignored = number_on(pod, IGNORED_FAILURES)
        if match_failure_policy(self._job, pod).action == "Ignore":
            return counted, ignored + 1
        return counted + 1, ignored

    def _has_ended(self, pod: PodState) -> bool:
        return pod.tag.tracked and (pod.finished or (pod.deleting and self._deletion_is_failure))

    def _add_ended(self, ended: list[Pod], listed: set[str]) -> None:
        failed_before = set(self.uncounted["failed"])
        for pod in ended:
            if self._pod_counts.state_of(pod).phase == "Succeeded" and pod["metadata"]["uid"] not in failed_before:
                self.successes.append(pod)
            else:
                self.failures.append(pod)
        if is_indexed(self._job):
            self._close_indexes()
        for counter, pods in (("succeeded", self.successes), ("failed", self.failures)):
            for pod in pods:
                if pod["metadata"]["uid"] in listed or self._list_as_uncounted(counter, pod):
                    self.to_release.append(pod)

    def _list_as_uncounted(self, counter: str, pod: Pod) -> bool:
        """Returns whether the status now says all that there is to know of the pod."""
        is_counted = self._is_counted(counter, pod)
        full = sum(map(len, self.uncounted.values())) >= MAX_UNCOUNTED
        if (is_counted and full) or (counter == "failed" and self._is_needed(pod)):
            self._unlisted[counter] += is_counted
            return False
        if is_counted:
            self.uncounted[counter].append(pod["metadata"]["uid"])
        return True

    def _close_indexes(self) -> None:
        self.completed = self.completed.plus(filter(self.is_open, map(index_of, self.successes)))
        limit = self._job["spec"].get("backoffLimitPerIndex")
        if limit is not None:
            spent = (
                index_of(pod)
                for pod in self.failures
                if self.failures_after(pod)[0] > limit or match_failure_policy(self._job, pod).action == "FailIndex"
            )
            self.failed_indexes = self.failed_indexes.plus(filter(self.is_open, spent))
        self.counted["succeeded"] = len(self.completed)

    def _is_counted(self, counter: str, pod: Pod) -> bool:
        """Whether the pod adds to a counter. The successes of an indexed Job are counted by index instead."""
        if counter == "succeeded":
            return not is_indexed(self._job)
        if is_indexed(self._job) and not 0 <= index_of(pod) < self._job["spec"]["completions"]:
            return False
        matched = match_failure_policy(self._job, pod)
        if matched.action == "FailJob" and not self.fail_job_message:
            self.fail_job_message = matched.message
        return matched.action != "Ignore"

    def _is_needed(self, pod: Pod) -> bool:
        """A failed pod is all that knows its index's failures, until a successor has taken them over."""
        if "backoffLimitPerIndex" not in self._job["spec"] or self._closing or not self.is_open(index_of(pod)):
            return False
        attempts = [
            number_on(each, FAILURES) + number_on(each, IGNORED_FAILURES)
            for each in self._pod_counts.in_slot(index_of(pod))
        ]
        return max(attempts) < sum(self.failures_after(pod))
