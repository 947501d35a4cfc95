"""Usage that changes with time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Step(NamedTuple):
    """What is used from some seconds after the beginning on. CPU is in billionths of a processor."""

    after: float = 0.0
    cpu: int = 0
    memory: int = 0
    disk: int = 0


class Curve(NamedTuple):
    """Steps in order of time, of which the first is at the beginning."""

    steps: Sequence[Step]
    period: float | None
    beginning: float | None
    """None stands for the start of the container."""

    @property
    def takes_room(self) -> bool:
        return any(step.memory or step.disk for step in self.steps)

    def at(self, started_at: float, now: float) -> Step:
        return next(self.from_now(started_at, now))[1]

    def from_now(self, started_at: float, now: float) -> Iterator[tuple[float, Step]]:
        """The present step, and then each of the others once, with the seconds until it comes."""
        age = max(now - (started_at if self.beginning is None else self.beginning), 0)
        if self.period:
            age %= self.period
        past = [step for step in self.steps if step.after <= age]
        yield 0, past[-1]
        for step in self.steps[len(past) :]:
            yield step.after - age, step
        if self.period:
            for step in past[:-1]:
                yield step.after + self.period - age, step

    def without(self, resource: str) -> Curve:
        return self._replace(steps=[step._replace(**{resource: 0}) for step in self.steps])
