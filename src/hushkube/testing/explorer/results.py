"""What an exploration has found. These classes are public."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from hushkube.base.terminal import printable

Who = Literal["step", "operator", "cluster", "fault"]

SHOWN_PROBLEMS = 8
SHOWN_WRITES = 8
SHOWN_OUTPUT = 10
SHOWN_OTHERS = 6
_IF_MISTAKEN = "If the operator mends this later, raise `patience`. If a field may differ, list it under `ignore`."


@dataclass(frozen=True)
class TimelineEntry:
    """One thing that happened in a run."""

    seconds: float
    who: Who
    text: str


@dataclass(frozen=True)
class Attempt:
    """One disturbance, and what came of it."""

    id: str
    disturbance: str
    outcome: Literal["passed", "found", "untried"]
    detail: str = ""
    """What was wrong, or why it was not tried."""


@dataclass(frozen=True)
class Finding:
    """A way in which the operator goes wrong."""

    id: str
    """Of the likeliest disturbance that shows it. `replay` takes it."""
    disturbance: str
    when: str
    """After which step it was seen."""
    problems: Sequence[str]
    also: Sequence[Attempt]
    """Other disturbances that seem to meet the same cause."""
    timeline: Sequence[TimelineEntry]
    output: Sequence[str]
    """The operator's last lines."""

    def __str__(self) -> str:
        writes = [entry.text for entry in self.timeline if entry.who in ("operator", "fault")]
        lines = [
            f"{self.id}",
            f"  {self.disturbance}.",
            *_section(f"What is wrong after {self.when}", self.problems, SHOWN_PROBLEMS),
            *_section("The operator's last writes", writes[-SHOWN_WRITES:], SHOWN_WRITES),
            *_section("Its last output", self.output[-SHOWN_OUTPUT:], SHOWN_OUTPUT),
            *_section("Also shown by", [f"{each.id}: {each.detail}" for each in self.also], SHOWN_OTHERS),
        ]
        return "\n".join(map(printable, lines))


@dataclass(frozen=True)
class Exploration:
    """The result of `explore`. As text, it is the whole report."""

    scenario: str
    findings: Sequence[Finding]
    attempts: Sequence[Attempt]
    by_chance: Sequence[str]
    """The fields that differ undisturbed, and so are not compared."""
    seconds: float

    @property
    def untried(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.outcome == "untried"]

    def __str__(self) -> str:
        reasons: dict[str, list[str]] = {}
        for attempt in self.untried:
            reasons.setdefault(attempt.detail, []).append(attempt.id)
        untried = [f"{_some(ids)}: {reason}" for reason, ids in reasons.items()]
        notes = [
            *_section("Not compared, since they differ by chance", self.by_chance, SHOWN_OTHERS, ""),
            *_section("Left untried", untried, len(untried), ""),
            *([_IF_MISTAKEN] if self.findings else ()),
        ]
        tried = len(self.attempts) - len(self.untried)
        count = len(self.findings)
        found = f"{count or 'No'} {'finding' if count == 1 else 'findings'}"
        summary = f"{found}, from {tried} of {len(self.attempts)} disturbances in {self.seconds:.0f} s."
        return "\n\n".join((*map(str, self.findings), "\n".join(map(printable, (*notes, summary)))))


def _section(title: str, lines: Sequence[str], most: int, indent: str = "  ") -> Iterator[str]:
    if lines:
        yield f"{indent}{title}:"
    for text in lines[:most]:
        yield from (f"{indent}  {line}" for line in text.splitlines())
    if len(lines) > most:
        yield f"{indent}  and {len(lines) - most} more"


def _some(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - SHOWN_OTHERS} more" if len(ids) > SHOWN_OTHERS else ""
    return ", ".join(ids[:SHOWN_OTHERS]) + more
