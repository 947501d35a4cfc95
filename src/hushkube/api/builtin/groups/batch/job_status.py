"""What a write to a Job's status may say. Test suites write it by hand, and match these messages."""

from hushkube.api.builtin.groups.batch.job_policies import index_ranges
from hushkube.api.objects import EMPTY, Object, has_condition
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults
from hushkube.api.status import FieldError, duplicate, invalid, invalid_field, required

_EXCLUSIVE = (
    ("Complete", "Failed"),
    ("Complete", "FailureTarget"),
    ("SuccessCriteriaMet", "Failed"),
    ("SuccessCriteriaMet", "FailureTarget"),
)
_NEEDS = {"Failed": "FailureTarget", "Complete": "SuccessCriteriaMet"}


def status_faults(job: Object, old: Object) -> Faults:
    """A fault that the stored status has too does not block the write."""
    faults = list(_faults(job))
    stored = set(_faults(old)) if faults else set()
    return c.under("status", [*(fault for fault in faults if fault not in stored), *_transition(job, old)])


def _faults(job: Object) -> Faults:
    status = job["status"]
    yield from _conditions(job)
    yield from _times(job)
    yield from _indexes(job["spec"], status)
    yield from _uncounted(status.get("uncountedTerminatedPods", EMPTY))
    if has_condition(job, "Complete") or has_condition(job, "Failed"):
        yield from _finished(status)
    if status.get("ready", 0) > status.get("active", 0):
        yield invalid("ready", status["ready"], "cannot set more ready pods than active")


def _bad_conditions(why: str) -> FieldError:
    return invalid_field("conditions", why)


def _conditions(job: Object) -> Faults:
    for one, other in _EXCLUSIVE:
        if has_condition(job, one) and has_condition(job, other):
            yield _bad_conditions(f"cannot set {one}=True and {other}=true conditions")
    for final, interim in _NEEDS.items():
        if has_condition(job, final) and not has_condition(job, interim):
            yield _bad_conditions(f"cannot set {final}=True condition without the {interim}=true condition")
    lacks_success_criteria = has_condition(job, "Complete") and not has_condition(job, "SuccessCriteriaMet")
    if lacks_success_criteria and "successPolicy" in job["spec"]:
        yield _bad_conditions("cannot set Complete=True for Job with SuccessPolicy unless SuccessCriteriaMet=True")


def _times(job: Object) -> Faults:
    completed = job["status"].get("completionTime")
    if completed is None:
        if has_condition(job, "Complete"):
            yield required("completionTime", "completionTime is required for Complete jobs")
        return
    if not has_condition(job, "Complete"):
        yield invalid("completionTime", completed, "cannot set completionTime when there is no Complete=True condition")
    if completed < job["status"].get("startTime", ""):  # stored times are in UTC, and so sort as text
        yield invalid("completionTime", completed, "must be equal to or after `startTime`")


def _finished(status: Object) -> Faults:
    for name in ("active", "terminating"):
        if status.get(name, 0) > 0:
            yield invalid(name, status[name], f"{name}>0 is invalid for finished job")
    if "startTime" not in status:
        yield required("startTime", "startTime is required for finished job")
    if any(status.get("uncountedTerminatedPods", EMPTY).values()):
        yield invalid("uncountedTerminatedPods", status["uncountedTerminatedPods"], "must be empty for finished job")


def _uncounted(pods: Object) -> Faults:
    seen = set()
    for outcome in ("succeeded", "failed"):
        for index, uid in enumerate(pods.get(outcome, ())):
            path = f"uncountedTerminatedPods.{outcome}[{index}]"
            if not uid:
                yield invalid(path, uid, "must not be empty")
            elif uid in seen:
                yield duplicate(path, uid)
            seen.add(uid)


def _indexes(spec: Object, status: Object) -> Faults:
    if status.get("completedIndexes") and spec["completionMode"] != "Indexed":
        why = "cannot set non-empty completedIndexes when non-indexed completion mode"
        yield invalid("completedIndexes", status["completedIndexes"], why)
    if "failedIndexes" in status and "backoffLimitPerIndex" not in spec:
        why = "cannot set non-null failedIndexes when backoffLimitPerIndex is null"
        yield invalid("failedIndexes", status["failedIndexes"], why)
    if "completions" not in spec:
        return
    found: list[range] = []
    for name in ("completedIndexes", "failedIndexes"):
        try:
            found += index_ranges(status.get(name, ""), spec["completions"])
        except ValueError as error:
            if name == "completedIndexes" or "backoffLimitPerIndex" in spec:
                yield invalid(name, status[name], f"error parsing {name}: {error}")
    end = 0
    for span in sorted(found, key=lambda each: each.start):
        if span.start < end:
            why = f"failedIndexes and completedIndexes overlap at index: {span.start}"
            yield invalid("failedIndexes", status["failedIndexes"], why)
            return
        end = span.stop


def _transition(job: Object, old: Object) -> Faults:
    spec = job["spec"]
    status = job["status"]
    before = old["status"]
    for final in ("Failed", "Complete", "FailureTarget"):
        if has_condition(old, final) and not has_condition(job, final):
            yield _bad_conditions(f"cannot disable the terminal {final}=True condition")
    may_shrink = spec["completionMode"] == "Indexed" and spec.get("completions") == spec["parallelism"]
    for name in ("failed",) if may_shrink else ("failed", "succeeded"):
        if status.get(name, 0) < before.get(name, 0):
            yield invalid(name, status.get(name, 0), f"cannot decrease the {name} counter")
    if "completionTime" in before and status.get("completionTime") != before["completionTime"]:
        yield invalid("completionTime", status.get("completionTime"), "field is immutable")
    is_resuming = has_condition(old, "Suspended") and has_condition(job, "Suspended", "False")
    is_moved = "startTime" in before and status.get("startTime") != before["startTime"]
    if is_moved and not spec["suspend"] and not is_resuming:
        yield required("startTime", "startTime cannot be removed for unsuspended job")
    if has_condition(old, "SuccessCriteriaMet"):
        if not has_condition(job, "SuccessCriteriaMet"):
            yield _bad_conditions("cannot disable the SuccessCriteriaMet=True condition")
    elif has_condition(old, "Complete") and has_condition(job, "SuccessCriteriaMet"):
        yield _bad_conditions("cannot set SuccessCriteriaMet=True for Job already has Complete=true conditions")
