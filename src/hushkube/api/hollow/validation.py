"""The faults of a rule that its schema cannot find. Each function gets a `spec` that the schema has passed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from hushkube.api.builtin.groups.meta import operator_suits_values
from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.hollow.rules import FOREVER, parse_span
from hushkube.api.hollow.statuses import VARIABLE, VARIABLES, status_patch
from hushkube.api.kinds import BUILT_IN, OWN, PODS, Kind
from hushkube.api.objects import EMPTY, Object, dig
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults
from hushkube.api.status import BadRequest, forbidden, invalid, invalid_field, required
from hushkube.api.values import names
from hushkube.api.values.durations import parse_duration
from hushkube.api.values.quantity import parse_quantity

SHORTEST_REPEAT = 1.0
SHORTEST_LOG_INTERVAL = 0.1
MOST_USAGE = {"cpu": 1 << 26, "memory": 1 << 56, "disk": 1 << 56}

_SAMPLE = {"metadata": {"namespace": "default", "name": "sample"}}


def pod_rule_faults(spec: Object) -> Faults:
    yield from c.under("match", _match_faults(spec.get("match", EMPTY)))
    for path in ("startDelay", "runTime", "stopTime", "failure.after", "oomKill.after"):
        text = dig(spec, *path.split("."))
        if text is not None and (path, text) != ("runTime", FOREVER):
            yield from _span_faults(path, text)
    if "usage" in spec:
        yield from c.under("usage", _usage_faults(spec["usage"]))
    for index, line in enumerate(spec.get("logs", ())):
        yield from _duration_faults(f"logs[{index}].after", line.get("after"))
        yield from _duration_faults(f"logs[{index}].every", line.get("every"), SHORTEST_LOG_INTERVAL)
    if spec.keys() <= {"match", "priority", "seed"}:
        yield required("", "the rule must say how the pods behave, as with startDelay, runTime or failure")


def status_rule_faults(spec: Object) -> Faults:
    yield from c.under("match", _match_faults(spec["match"]))
    if "delay" in spec:
        yield from _span_faults("delay", spec["delay"])
    if not spec.get("status") and "conditions" not in spec:
        yield required("status", "give a status, or conditions")
    if "conditions" in spec.get("status", EMPTY):
        yield forbidden("status.conditions", "give them as spec.conditions, so that the object's others stay")
    yield from c.under("conditions", c.unique("type")(spec.get("conditions", ())))
    unknown = [fault for part in ("status", "conditions") for fault in _variable_faults(part, spec.get(part))]
    yield from unknown or _target_faults(spec)


def _match_faults(match: Object) -> Faults:
    for field in ("namespaces", "containers"):
        yield from c.under(field, c.each(c.text(names.dns_label))(match.get(field, ())))
    selector = match.get("selector", EMPTY)
    yield from c.under("selector.matchLabels", c.labels(selector.get("matchLabels", EMPTY)))
    yield from c.under("selector.matchExpressions", c.each(_term_faults)(selector.get("matchExpressions", ())))


def _term_faults(term: Object) -> Faults:
    yield from c.under("key", c.qualified_name(term["key"]))
    yield from operator_suits_values(term)


def _span_faults(path: str, text: str) -> Faults:
    try:
        parse_span(text)
    except ValueError as error:
        yield invalid(path, text, str(error))


def _duration_faults(path: str, text: str | None, least: float = 0) -> Faults:
    seconds = least if text is None else parse_duration(text)
    if seconds is None:
        yield invalid(path, text, "must be a duration such as 500ms or 1m30s")
    elif seconds < least:
        yield invalid(path, text, f"must be at least {least:g}s")


def _usage_faults(usage: Object) -> Faults:
    latest = -1.0
    for index, step in enumerate(usage["steps"]):
        after = step.get("after", "0s")
        yield from _duration_faults(f"steps[{index}].after", after)
        seconds = parse_duration(after)
        if seconds is not None and seconds <= latest:
            yield invalid(f"steps[{index}].after", after, "must be later than the step before")
        latest = seconds or 0
        for resource, most in MOST_USAGE.items():
            if not _is_amount(step.get(resource, 0), most):
                yield invalid(f"steps[{index}].{resource}", step[resource], "must be a quantity such as 250m or 64Mi")
    yield from _duration_faults("repeat", usage.get("repeat"), SHORTEST_REPEAT)
    period = parse_duration(usage.get("repeat", ""))
    if period is not None and period <= latest:
        yield invalid("repeat", usage["repeat"], "must be longer than the time of the last step")


def _is_amount(amount: str | int, most: int) -> bool:
    try:
        return 0 <= parse_quantity(str(amount)) <= most
    except ValueError:
        return False


def _variable_faults(path: str, template: Any) -> Faults:
    for place, text in _texts(path, template):
        for name in VARIABLE.findall(text):
            if name not in VARIABLES:
                yield invalid(place, text, f"there is no variable {name}: use one of {', '.join(VARIABLES)}")


def _texts(path: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for name, part in value.items():
            yield from _texts(f"{path}.{name}", part)
    elif isinstance(value, list):
        for index, part in enumerate(value):
            yield from _texts(f"{path}[{index}]", part)


def _target_faults(spec: Object) -> Faults:
    """A custom kind may be defined later, so only a built-in one can be checked here."""
    group = spec["match"].get("apiGroup", "")
    name = spec["match"]["kind"]
    neighbours = [kind for kind in (*BUILT_IN, *OWN) if kind.group == group]
    target = next((kind for kind in neighbours if kind.name == name), None)
    if group and names.dns_subdomain(group):
        yield invalid("match.apiGroup", group, "must be a group without a version, such as cert-manager.io")
    elif target is None and neighbours:
        yield invalid("match.kind", name, f"is not a kind of {group or 'the core group'}: check it and match.apiGroup")
    elif target == PODS:
        yield invalid("match.kind", name, "a pod's status is its node's: use a PodRule")
    elif target is not None and "status" not in target.subresources:
        yield invalid("match.kind", name, "has no status")
    elif target is not None:
        yield from _shape_faults(target, spec)


def _shape_faults(kind: Kind[Any], spec: Object) -> Faults:
    sample = {**_SAMPLE, "status": status_patch(spec, _SAMPLE, 0)}
    try:
        unknown = strategy_for(kind).conform(sample, None).unknown
    except BadRequest as error:
        yield invalid_field("status", error.message)
        return
    for path in unknown:
        yield forbidden("conditions" if path == "status.conditions" else path, f"a {kind.name} has no such field")
