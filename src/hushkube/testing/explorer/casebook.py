"""What the runs so far add up to: which must be repeated, and which findings stand."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise

from hushkube.testing.explorer.judge import Problem
from hushkube.testing.explorer.normal import Field
from hushkube.testing.explorer.plan import Disturbance, Lag, WriteFault, last_step_of
from hushkube.testing.explorer.results import Attempt, Finding
from hushkube.testing.explorer.scenario import Scenario
from hushkube.testing.explorer.trial import Control, Result

MAX_RUNS = 4
"""Of one disturbance."""
_FAMILIES = {"deaf": "down", "conflict": "error", "lost": "kill"}

_Symptom = tuple[str, str, str]


class _Verdict(Enum):
    UNTRIED = auto()
    IMPOSSIBLE = auto()
    PASSED = auto()
    SUSPECT = auto()
    CONFIRMED = auto()


class Casebook:
    """Keeps each run's result. It does no I/O."""

    def __init__(self, scenario: Scenario, plan: Sequence[Disturbance], *, confirms: bool = True) -> None:
        self.unsteady: dict[Field, Problem] = {}
        """What has differed from the normal outcome in a run that had not been disturbed yet."""
        self.unsteady_runs = 0
        """In how many runs more than a field has differed."""
        self._scenario = scenario
        self._confirms = confirms
        self._results: dict[Disturbance, list[Result]] = {disturbance: [] for disturbance in plan}

    def add(self, run: Disturbance | Control, result: Result) -> None:
        self.unsteady |= {each.field: each for each in (*result.unsteady, *result.late) if each.key.resource}
        self.unsteady_runs += any(problem.kind != "different" for problem in result.unsteady)
        if not isinstance(run, Control):
            self._results[run].append(result)

    def runs_of(self, disturbance: Disturbance) -> int:
        return len(self._results[disturbance])

    @property
    def suspects(self) -> int:
        return len(self._by_symptom())

    @property
    def suspect_steps(self) -> set[int]:
        """Those after which something seems wrong."""
        return {self._results[each][-1].step for members in self._by_symptom().values() for each in members}

    def to_repeat(self) -> Iterator[Disturbance]:
        """Of those with one symptom, the first is repeated. If that clears it, then all must be."""
        for disturbance, results in self._results.items():
            if len(results) == 1 and results[0].impossible:
                yield disturbance
        doubted = {
            self._symptom(result)
            for results in self._results.values()
            for result, later in pairwise(results)
            if self._symptom(later) != self._symptom(result)
        }
        for symptom, members in self._by_symptom().items():
            for disturbance in members if symptom in doubted else members[:1]:
                if self._verdict(disturbance) is _Verdict.SUSPECT and self.runs_of(disturbance) < MAX_RUNS:
                    yield disturbance

    def findings(self) -> list[Finding]:
        return [self._finding(members) for members in self._by_cause()]

    def attempts(self, why_unfinished: str) -> list[Attempt]:
        found = {disturbance for members in self._by_cause() for disturbance in members}
        return [self._attempt(each, each in found, why_unfinished) for each in self._results]

    def _attempt(self, disturbance: Disturbance, is_found: bool, why_unfinished: str = "") -> Attempt:
        results = self._results[disturbance]
        names = (disturbance.id, self._described(disturbance))
        if is_found:
            return Attempt(*names, "found", self._problems(results[-1])[0].text.splitlines()[0])
        match self._verdict(disturbance):
            case _Verdict.PASSED:
                return Attempt(*names, "passed")
            case _Verdict.IMPOSSIBLE:
                return Attempt(*names, "untried", results[-1].impossible)
            case _Verdict.SUSPECT:
                why = "its outcome differs each time" if len(results) >= MAX_RUNS else why_unfinished
                return Attempt(*names, "untried", f"something was wrong, but was not confirmed: {why}")
        return Attempt(*names, "untried", why_unfinished)

    def _finding(self, members: Sequence[Disturbance]) -> Finding:
        first = next(each for each in members if self._verdict(each) is _Verdict.CONFIRMED)
        result = self._results[first][-1]
        return Finding(
            first.id,
            self._described(first),
            self._scenario.title_of(result.step),
            [problem.text for problem in self._problems(result)],
            [self._attempt(each, is_found=True) for each in members if each != first],
            result.timeline,
            result.output,
        )

    def _described(self, disturbance: Disturbance) -> str:
        steps = dict.fromkeys((disturbance.step, last_step_of(disturbance)))
        word = "After" if disturbance.kind == "stale" else "During"
        text = str(disturbance)
        return f"{word} {' and '.join(map(self._scenario.title_of, steps))}, {text[0].lower()}{text[1:]}"

    def _by_cause(self) -> list[list[Disturbance]]:
        """Two symptoms on one resource have one cause if the same sort of disturbance leads to both."""
        causes: list[tuple[set[object], set[Disturbance]]] = []
        for symptom, some in self._by_symptom().items():
            if all(self._verdict(each) is not _Verdict.CONFIRMED for each in some):
                continue
            sorts: set[object] = {(symptom[1], _sort_of(each)) for each in some}
            members = set(some)
            for cause in [cause for cause in causes if cause[0] & sorts]:
                causes.remove(cause)
                sorts |= cause[0]
                members |= cause[1]
            causes.append((sorts, members))
        order = [*self._results]
        return sorted(
            (sorted(members, key=order.index) for _, members in causes), key=lambda each: order.index(each[0])
        )

    def _by_symptom(self) -> dict[_Symptom, list[Disturbance]]:
        groups: dict[_Symptom, list[Disturbance]] = {}
        for disturbance, results in self._results.items():
            symptom = self._symptom(results[-1]) if results else None
            if symptom is not None:
                groups.setdefault(symptom, []).append(disturbance)
        return groups

    def _verdict(self, disturbance: Disturbance) -> _Verdict:
        results = self._results[disturbance]
        if not results:
            return _Verdict.UNTRIED
        if results[-1].impossible:
            return _Verdict.IMPOSSIBLE
        symptom = self._symptom(results[-1])
        if symptom is None:
            return _Verdict.PASSED
        is_repeated = results[-1].is_patient and symptom in map(self._symptom, results[:-1])
        return _Verdict.CONFIRMED if is_repeated or not self._confirms else _Verdict.SUSPECT

    def _problems(self, result: Result) -> list[Problem]:
        return [problem for problem in result.problems if problem.field not in self.unsteady]

    def _symptom(self, result: Result) -> _Symptom | None:
        for problem in self._problems(result):
            return problem.kind, problem.key.resource, re.sub(r"\d+", "", problem.path)
        return None


def _sort_of(disturbance: Disturbance) -> tuple[str, ...]:
    family = _FAMILIES.get(disturbance.kind, disturbance.kind)
    if isinstance(disturbance, WriteFault):
        return family, disturbance.verb, disturbance.resource
    return (family, disturbance.resource) if isinstance(disturbance, Lag) else (family,)
