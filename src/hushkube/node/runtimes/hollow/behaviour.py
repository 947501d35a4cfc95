"""How PodRules make a container behave. No I/O."""

from __future__ import annotations

import math
import re
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from hushkube.api.hollow.rules import FOREVER, Match, draw, parse_span, rank
from hushkube.api.objects import Object, controller_of, parse_time
from hushkube.api.values.quantity import parse_quantity
from hushkube.node.runtimes.hollow.script import JOB_RUN_TIME, KILLED, OOM_KILLED, HollowScript, Luck
from hushkube.node.runtimes.hollow.usage import Curve, Step

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

REMEMBERED_FAMILIES = 100_000
"""Past this, the count of the family that was longest without a new pod begins again."""

_NOT_BEHAVIOUR = ("match", "priority", "seed", "real")
_PASSIVE = frozenset(("usage", "logs", "exec"))
_SCALES = {"cpu": 10**9, "memory": 1, "disk": 1}
_SCHEDULED_MINUTE = re.compile(r"-\d{8,}-")


class PodRule:
    """One rule, ready for use."""

    def __init__(self, obj: Object) -> None:
        self.spec: Object = obj["spec"]
        self.match = Match(obj)
        self.rank = rank(obj)
        self.usage = _curve_of(obj) if "usage" in self.spec else None
        self._name = obj["metadata"]["name"]
        self._counts: OrderedDict[str, int] = OrderedDict()

    def lot_of(self, pod: Pod) -> str:
        """What a pod's draws depend on. With a seed, that is its place among its like, as its name may be random."""
        if "seed" not in self.spec:
            return f"{self._name}/{pod['metadata']['uid']}"
        family = _family_of(pod)
        count = self._counts[family] = self._counts.pop(family, 0) + 1
        if len(self._counts) > REMEMBERED_FAMILIES:
            self._counts.popitem(last=False)
        return f"{self._name}/{self.spec['seed']}/{family}/{count}"


class Behaviour:
    """For each field of a rule, the best of the matching rules that has it."""

    def __init__(self, rules: Mapping[str, PodRule]) -> None:
        self._rules = rules
        self._given: dict[str, Any] = {field: rule.spec[field] for field, rule in rules.items()}
        self.usage = rules["usage"].usage if "usage" in rules else None
        self.takes_room = self.usage is not None and self.usage.takes_room
        self.directs = not rules.keys() <= _PASSIVE
        """Whether it bears on the container's life, and not only on what that shows."""

    def script(self, usual: HollowScript, luck: Luck, *, may_fail: bool) -> HollowScript:
        given = self._given
        run_time = self._run_time(usual.run_time, luck)
        script = HollowScript(
            start_delay=self._seconds("startDelay", given.get("startDelay"), luck),
            run_time=run_time,
            exit_code=given.get("exitCode", 0),
            stop_time=self._seconds("stopTime", given.get("stopTime"), luck),
            failing=frozenset(given.get("failProbes", ())),
            fail_pull=self._happens("pullFailure", luck, luck.failed_pulls),
            usage=self.usage,
            logs=given.get("logs", ()),
            answers=given.get("exec", ()),
        )
        if may_fail and self._happens("oomKill", luck):
            return script._replace(run_time=self._cut("oomKill", run_time, luck), exit_code=KILLED, reason=OOM_KILLED)
        if may_fail and self._happens("failure", luck):
            code = given["failure"].get("exitCode", 1)
            return script._replace(run_time=self._cut("failure", run_time, luck), exit_code=code)
        return script

    def _run_time(self, usual: float | None, luck: Luck) -> float | None:
        text = self._given.get("runTime")
        if text is not None:
            return None if text == FOREVER else self._seconds("runTime", text, luck)
        return JOB_RUN_TIME if usual is None and "exitCode" in self._given else usual

    def _cut(self, field: str, run_time: float | None, luck: Luck) -> float:
        """When a mishap comes. It is never later than the end, or it would be rarer than its chance says."""
        after = self._given[field].get("after")
        if after is None:
            return JOB_RUN_TIME if run_time is None else run_time
        return min(self._seconds(field, after, luck), math.inf if run_time is None else run_time)

    def _seconds(self, field: str, text: str | None, luck: Luck) -> float:
        if text is None:
            return 0.0
        span = parse_span(text)
        return span.shortest if span.shortest == span.longest else span.at(self._draw(field, "time", luck))

    def _happens(self, field: str, luck: Luck, repetition: int = 0) -> bool:
        return field in self._given and self._draw(field, repetition, luck) < self._given[field].get("chance", 1)

    def _draw(self, field: str, purpose: object, luck: Luck) -> float:
        rule = self._rules[field]
        if rule not in luck.lots:
            luck.lots[rule] = rule.lot_of(luck.pod)
        return draw(f"{luck.lots[rule]}/{luck.run.container}/{luck.run.attempt}/{field}/{purpose}")


def behaviour_of(rules: Iterable[PodRule], pod: Pod, container: Object, *, is_init: bool) -> Behaviour | None:
    matching = [each for each in rules if each.match.takes(pod)]
    by_field: dict[str, PodRule] = {}
    for rule in sorted(matching, key=lambda each: each.rank):
        if rule.match.takes_container(container, is_init=is_init):
            by_field = {field: rule for field in rule.spec if field not in _NOT_BEHAVIOUR} | by_field
    return Behaviour(by_field) if by_field else None


def _family_of(pod: Pod) -> str:
    """The part of a pod's name that is the same in every run of a simulation."""
    metadata = pod["metadata"]
    owner = controller_of(pod)
    stem = metadata.get("generateName")
    if not stem or (owner and owner["kind"] == "StatefulSet"):
        return f"{metadata.get('namespace')}/{metadata['name']}"
    return f"{metadata.get('namespace')}/{_SCHEDULED_MINUTE.sub('-', stem)}"


def _curve_of(rule: Object) -> Curve:
    usage = rule["spec"]["usage"]
    steps = [Step()]
    for given in usage["steps"]:
        amounts: dict[str, Any] = {
            name: math.ceil(parse_quantity(str(given[name])) * scale)
            for name, scale in _SCALES.items()
            if name in given
        }
        step = steps[-1]._replace(after=parse_span(given.get("after", "0s")).shortest, **amounts)
        steps = [*steps, step] if step.after else [step]
    period = parse_span(usage["repeat"]).shortest if "repeat" in usage else None
    is_shared = usage.get("since") == "RuleCreation"
    return Curve(steps, period, parse_time(rule["metadata"]["creationTimestamp"]) if is_shared else None)
