"""A Job's pod failure policy and success policy."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import Object, dig, has_condition, key_of
from hushkube.controllers.job.intervals import Intervals
from hushkube.controllers.job.pods import container_statuses

if TYPE_CHECKING:
    from hushkube.api.generated.types import Job


class PolicyMatch(NamedTuple):
    """What the pod failure policy says of a failed pod."""

    action: str
    """Count, Ignore, FailIndex or FailJob."""
    message: str = ""


def match_failure_policy(job: Job, failed_pod: Object) -> PolicyMatch:
    for number, rule in enumerate(dig(job, "spec", "podFailurePolicy", "rules") or ()):
        finding = _by_exit_code(rule, failed_pod) or _by_condition(rule, failed_pod)
        if finding:
            return PolicyMatch(rule["action"], f"{finding} matching {rule['action']} rule at index {number}")
    return PolicyMatch("Count")


def _by_exit_code(rule: Object, pod: Object) -> str:
    wanted = rule.get("onExitCodes")
    if wanted is None:
        return ""
    for container in container_statuses(pod):
        code = dig(container, "state", "terminated", "exitCode")
        name = container["name"]
        listed = code in wanted["values"]
        if code and wanted.get("containerName", name) == name and listed == (wanted["operator"] == "In"):
            return f"Container {name} for pod {'/'.join(key_of(pod))} failed with exit code {code}"
    return ""


def _by_condition(rule: Object, pod: Object) -> str:
    for pattern in rule.get("onPodConditions") or ():
        if has_condition(pod, pattern["type"], pattern.get("status", "True")):
            return f"Pod {'/'.join(key_of(pod))} has condition {pattern['type']}"
    return ""


def success_rule_met(job: Job, completed: Intervals) -> int | None:
    """The position of the first rule that is met."""
    for number, rule in enumerate(dig(job, "spec", "successPolicy", "rules") or ()):
        found = len(completed)
        needed = rule.get("succeededCount")
        if "succeededIndexes" in rule:
            wanted = Intervals.parse(rule["succeededIndexes"], job["spec"]["completions"])
            found = len(completed) + len(wanted) - len(completed | wanted)
            needed = needed or len(wanted)
        if needed and found >= needed:
            return number
    return None
