"""A Job's failure and success policies."""

import re

from hushkube.api.objects import EMPTY, Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults, Rulebook
from hushkube.api.status import invalid, required

book = Rulebook("batch.v1")

MAX_RULES = 20

book.free("PodFailurePolicy", "rules")
book.fields("SuccessPolicy", rules=c.max_items(MAX_RULES))
book.fields("SuccessPolicyRule", succeededCount=c.non_negative)
book.defaults("PodFailurePolicyOnPodConditionsPattern", status="True")


def _member(value: str, *allowed: str) -> Faults:
    return c.one_of(*allowed)(value) if value else [required("")]


@book.check("JobSpec")
def _failure_rules(spec: Object) -> Faults:
    rules = spec.get("podFailurePolicy", EMPTY).get("rules") or ()
    check = c.all_of(c.max_items(MAX_RULES), c.each(lambda rule: _failure_rule(rule, spec)))
    return c.under("podFailurePolicy.rules", check(rules))


def _failure_rule(rule: Object, spec: Object) -> Faults:
    yield from c.under("action", _member(rule["action"], "Count", "FailIndex", "FailJob", "Ignore"))
    if rule["action"] == "FailIndex" and "backoffLimitPerIndex" not in spec:
        yield invalid("action", rule["action"], "requires the backoffLimitPerIndex to be set")
    if ("onExitCodes" in rule) == ("onPodConditions" in rule):
        yield invalid("", rule, "must specify one of onExitCodes and onPodConditions")
    if "onExitCodes" in rule:
        yield from c.under("onExitCodes", _exit_codes(rule["onExitCodes"], spec["template"]["spec"]))
    for index, pattern in enumerate(rule.get("onPodConditions", ())):
        yield from c.under(f"onPodConditions[{index}].type", c.qualified_name(pattern["type"]))
        yield from c.under(f"onPodConditions[{index}].status", _member(pattern["status"], "False", "True", "Unknown"))


def _exit_codes(demand: Object, pod: Object) -> Faults:
    yield from c.under("operator", _member(demand["operator"], "In", "NotIn"))
    names = [container["name"] for container in (*(pod["containers"] or ()), *pod.get("initContainers", ()))]
    if "containerName" in demand and demand["containerName"] not in names:
        yield invalid("containerName", demand["containerName"], "must be the name of a container in the template")
    codes = demand["values"] or []
    if not codes or codes != sorted(codes):
        yield invalid("values", codes, "must be one or more exit codes, in order")
    yield from c.under("values", c.all_of(c.max_items(255), c.unique())(codes))
    if demand["operator"] == "In" and 0 in codes:
        yield invalid(f"values[{codes.index(0)}]", 0, "must not be 0 for the In operator")


@book.check("JobSpec")
def _success_rules(spec: Object) -> Faults:
    if spec.get("completionMode") == "Indexed":
        rules = spec.get("successPolicy", EMPTY).get("rules") or ()
        check = c.each(lambda rule: _success_rule(rule, spec.get("completions", 0)))
        yield from c.under("successPolicy.rules", check(rules))


def _success_rule(rule: Object, completions: int) -> Faults:
    if not rule:
        yield required("", "at least one of succeededCount or succeededIndexes must be specified")
    available = completions
    if "succeededIndexes" in rule:
        try:
            available = sum(map(len, index_ranges(rule["succeededIndexes"], completions)))
        except ValueError as error:
            available = 0
            yield invalid("succeededIndexes", rule["succeededIndexes"], f"error parsing succeededIndexes: {error}")
    if rule.get("succeededCount", 0) > available:
        yield invalid("succeededCount", rule["succeededCount"], f"must be less than or equal to {available}")


def index_ranges(text: str, completions: int) -> list[range]:
    """Read rising indexes and ranges, such as `1,3-5`. Raises ValueError."""
    ranges = []
    previous = -1
    for part in text.split(",") if text else ():
        if not re.fullmatch("[0-9]{1,10}(-[0-9]{1,10})?", part):
            raise ValueError(f'cannot convert string to integer for index: "{part[:100]}"')
        ends = [int(end) for end in part.split("-")]
        for index in ends:
            if index >= completions:
                raise ValueError(f'too large index: "{index}"')
            if index <= previous:
                raise ValueError(f"non-increasing order, previous: {previous}, current: {index}")
            previous = index
        ranges.append(range(ends[0], ends[-1] + 1))
    return ranges
