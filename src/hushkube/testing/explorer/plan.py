"""The disturbances to try, from what the operator did undisturbed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_
from typing import Literal

from hushkube.server.testing.entries import Request
from hushkube.testing.explorer.normal import Normal
from hushkube.testing.explorer.relevance import is_bookkeeping

STALE_STEPS = 3
"""A stale view is of one of so many latest steps."""
_LIKELIEST_KINDS = ("kill", "lost", "down", "error", "deaf", "lag", "stale", "conflict")
_LIKELIEST_VERBS = ("create", "delete", "deletecollection", "update", "patch")


@dataclass(frozen=True)
class WriteFault:
    """Befalls the nth write of a step that has this verb and resource, of those that change something."""

    kind: Literal["kill", "lost", "error", "conflict"]
    step: int
    verb: str
    resource: str
    nth: int

    @property
    def id(self) -> str:
        return f"{self.kind}-{self.step}-{self.verb}-{self.resource.replace('/', '.')}-{self.nth}"

    def __str__(self) -> str:
        write = f"its {_ordinal(self.nth)} {self.verb} of {self.resource}"
        return {
            "kill": f"The operator was killed right after {write}, and restarted",
            "lost": f"The operator lost the answer to {write}, which had succeeded",
            "error": f"The operator got the error 500 for {write}",
            "conflict": f"Another writer changed the object just before the operator made {write}",
        }[self.kind]


@dataclass(frozen=True)
class Outage:
    """From before `step` until after `last_step`, the operator does not run, or gets no events."""

    kind: Literal["down", "deaf"]
    step: int
    last_step: int

    @property
    def id(self) -> str:
        return f"{self.kind}-{_span(self.step, self.last_step)}"

    def __str__(self) -> str:
        if self.kind == "down":
            return "The operator was down, and was started afterwards"
        return "The operator's watches got no events, and then had to list again after 410 Gone"


@dataclass(frozen=True)
class Lag:
    """From the operator's first write to a resource, its watch of that is held back until it has nothing left to do."""

    step: int
    last_step: int
    resource: str
    kind: Literal["lag"] = "lag"

    @property
    def id(self) -> str:
        return f"lag-{_span(self.step, self.last_step)}-{self.resource}"

    def __str__(self) -> str:
        return f"The operator's watch of {self.resource} lagged behind its own writes"


@dataclass(frozen=True)
class StaleStart:
    """After `step` the operator is restarted, and first sees the cluster as it was before it reacted to `shown`."""

    step: int
    shown: int
    kind: Literal["stale"] = "stale"

    @property
    def id(self) -> str:
        return f"stale-{self.step}-sees-{self.shown}"

    def __str__(self) -> str:
        past = f"just after step {self.shown}" if self.shown else "before step 1"
        return f"The operator was restarted, and its lists with resourceVersion=0 first showed the cluster {past}"


Disturbance = WriteFault | Outage | Lag | StaleStart


def last_step_of(disturbance: Disturbance) -> int:
    return disturbance.last_step if isinstance(disturbance, Outage | Lag) else disturbance.step


def plan(normal: Normal, *, generous: bool = False) -> list[Disturbance]:
    """The likeliest first, and the kinds in turn. Unless it is `generous`, only moments that every run has had."""
    steps = range(len(normal.outcomes))
    writes = [_writes(normal, step, generous) for step in steps]
    requests = [request for step in steps for record in normal.steps(step) for request in record.requests]
    watched = {request.resource for request in requests if request.verb == "watch"}
    conditional = {(request.verb, request.resource) for request in requests if request.conditional}
    found: list[Disturbance] = [*_write_faults(writes, conditional), *_lags(writes, watched)]
    found += _outages(writes, ("down", "deaf") if watched else ("down",))
    if any(request.may_be_stale for request in requests):
        found += (StaleStart(step, shown) for step in steps[:0:-1] for shown in steps[: step + 1][-STALE_STEPS:])
    turns: Counter[str] = Counter()
    ranked = []
    for disturbance in found:
        turns[disturbance.kind] += 1
        ranked.append((turns[disturbance.kind], _LIKELIEST_KINDS.index(disturbance.kind), disturbance))
    return [entry[2] for entry in sorted(ranked, key=lambda entry: entry[:2])]


def is_work(request: Request) -> bool:
    return bool(request.changed_after) and not is_bookkeeping(request.resource)


_Writes = Sequence[Counter[tuple[str, str]]]
"""For each step, how many writes there are of each verb and resource."""


def _writes(normal: Normal, step: int, generous: bool) -> Counter[tuple[str, str]]:
    counts = [
        Counter((request.verb, request.resource) for request in record.requests if is_work(request))
        for record in normal.steps(step)
    ]
    return reduce(or_ if generous else and_, counts)


def _write_faults(writes: _Writes, conditional: set[tuple[str, str]]) -> Iterator[WriteFault]:
    moments = [
        (nth, _LIKELIEST_VERBS.index(verb), step, resource, verb)
        for step, counts in enumerate(writes)
        for (verb, resource), count in counts.items()
        for nth in range(1, count + 1)
    ]
    for nth, _, step, resource, verb in sorted(moments):
        yield WriteFault("kill", step, verb, resource, nth)
        yield WriteFault("lost", step, verb, resource, nth)
        yield WriteFault("error", step, verb, resource, nth)
        if (verb, resource) in conditional:
            yield WriteFault("conflict", step, verb, resource, nth)


def _outages(writes: _Writes, kinds: Sequence[Literal["down", "deaf"]]) -> Iterator[Outage]:
    for length in (1, 2):
        for step in range(1, len(writes) - length + 1):
            if any(writes[step : step + length]):
                yield from (Outage(kind, step, step + length - 1) for kind in kinds)


def _lags(writes: _Writes, watched: set[str]) -> Iterator[Lag]:
    for length in (1, 2):
        for step in range(len(writes) - length + 1):
            written = {resource.partition("/")[0] for _, resource in writes[step]}
            yield from (Lag(step, step + length - 1, resource) for resource in sorted(written & watched))


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}to{last}"


def _ordinal(number: int) -> str:
    endings = {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{'th' if number % 100 in (11, 12, 13) else endings.get(number % 10, 'th')}"
