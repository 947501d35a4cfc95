"""Learning from undisturbed runs what the outcome should be, and what differs by chance."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hushkube.server.testing.entries import Request
from hushkube.testing.explorer.aliases import NamePatterns, learn_patterns
from hushkube.testing.explorer.fields import BEHIND, is_secret
from hushkube.testing.explorer.outcome import Outcome, State, outcome_of
from hushkube.testing.explorer.relevance import ObjectKey
from hushkube.testing.explorer.scenario import Ignored

_SHORTEST_SECRET = 8

Field = tuple[ObjectKey, str]
WriteKind = tuple[str, str, int]
"""A verb, a resource and the code of the answer."""


class StepRecord(NamedTuple):
    """One step of an undisturbed run."""

    state: State
    requests: Sequence[Request]
    """The operator's."""
    idle_writes: frozenset[WriteKind]
    """Those that it went on making at rest, and that changed nothing."""
    longest_pause: float
    """For how long the operator did nothing before it went on."""
    action_seconds: float
    failed_check: str | None
    """The output of the scenario's `check`, if that failed."""


Record = Sequence[StepRecord]
"""Of a whole run. Step 0 is the operator's start."""


@dataclass(frozen=True)
class Normal:
    """What the undisturbed runs have in common."""

    records: Sequence[Record]
    outcomes: Sequence[Sequence[Outcome]]
    """By step, and then by run."""
    patterns: NamePatterns
    by_chance: frozenset[Field]
    optional: frozenset[Field]
    """Of those that differ by chance, the ones that need not be there."""

    def steps(self, step: int) -> list[StepRecord]:
        return [record[step] for record in self.records]

    def retained_from(self, step: int) -> dict[ObjectKey, int]:
        """What a step makes and the next one leaves, if that removes something else.

        An operator that never sees the first step may rightly lack these, as a StatefulSet that goes straight to one
        replica never has a second claim.
        """
        record = self.records[0]
        if not step or len(record[step + 1].state.deletions) == len(record[step].state.deletions):
            return {}
        before = self.outcomes[step - 1][0]
        after = self.outcomes[step][0]
        later = self.outcomes[step + 1][0]
        return {key: max(min(after.count(key), later.count(key)) - before.count(key), 0) for key in after.groups}

    def kept_secrets(self, first: int, last: int) -> Iterator[Field]:
        """The random values of Secrets that no run has changed from one step to another."""
        for secret in sorted(self.by_chance):
            runs = zip(self.outcomes[first], self.outcomes[last], strict=True)
            if is_secret(secret[0].resource, secret[1]) and all(is_kept(*run, secret) for run in runs):
                yield secret

    def shared_secrets(self, step: int) -> Iterator[tuple[Field, Field]]:
        """Each random value of a Secret, with each other field that contains it in every run."""
        outcomes = self.outcomes[step]
        for secret in sorted(self.by_chance):
            if not is_secret(secret[0].resource, secret[1]):
                continue
            for other in sorted(self.by_chance - {secret}):
                if all(contains(outcome, other, secret) for outcome in outcomes):
                    yield secret, other


def learn(records: Sequence[Record], ignored: Sequence[Ignored]) -> Normal:
    patterns = learn_patterns([record[-1].state.everything() for record in records])
    outcomes = [[outcome_of(step.state, patterns, ignored) for step in runs] for runs in zip(*records, strict=True)]
    by_chance: set[Field] = set()
    optional: set[Field] = set()
    for runs in outcomes:
        for key in _common_keys(runs):
            fields = [run.groups[key].fields for run in runs]
            for path in set().union(*fields):
                values = [each.get(path, []) for each in fields]
                if len({len(each) for each in values}) > 1 or any(BEHIND in each for each in values):
                    optional.add((key, path))
                elif any(each != values[0] for each in values):
                    by_chance.add((key, path))
    return Normal(records, outcomes, patterns, frozenset(by_chance | optional), frozenset(optional))


def disagreements(normal: Normal) -> Iterator[tuple[int, ObjectKey, list[int]]]:
    """The objects of which the runs do not have equally many: the step, the name, and each run's count."""
    for step, runs in enumerate(normal.outcomes):
        for key in sorted({key for run in runs for key in run.groups}):
            counts = [run.count(key) for run in runs]
            if len(set(counts)) > 1:
                yield step, key, counts


def contains(outcome: Outcome, holder: Field, secret: Field) -> bool:
    match _values(outcome, holder), _values(outcome, secret):
        case [text], [value]:
            return len(value) >= _SHORTEST_SECRET and value in text
    return False


def is_kept(before: Outcome, after: Outcome, field: Field) -> bool:
    values = _values(before, field)
    return bool(values) and values == _values(after, field)


def _values(outcome: Outcome, field: Field) -> list[str]:
    key, path = field
    fields: Mapping[str, list[str]] = outcome.groups[key].fields if key in outcome.groups else {}
    return fields.get(path, [])


def _common_keys(runs: Sequence[Outcome]) -> Iterator[ObjectKey]:
    for key in runs[0].groups:
        if all(key in run.groups for run in runs) and any(run.groups[key].is_touched for run in runs):
            yield key
