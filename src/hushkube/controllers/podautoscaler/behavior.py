"""How far a recommendation is followed: stabilization windows, rates, and the least and most replicas. No I/O."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from hushkube.api.objects import Object

DOWN_WINDOW = 300
"""The seconds of stabilization before a scale-down, where the spec gives none."""
LONGEST_WINDOW = 3600
"""The most that a spec may give, for a window or a policy's period."""
MAX_ENTRIES = 1024
"""Each change of the spec adds one, besides the four a minute. Beyond this many, the oldest are forgotten."""


class Verdict(NamedTuple):
    """A number of replicas, with the reason and the message of the condition that explains it."""

    replicas: int
    reason: str
    message: str


class _Entry(NamedTuple):
    at: float
    replicas: int


class History:
    """One autoscaler's recent recommendations and changes. As upstream, a restart forgets them."""

    def __init__(self, replicas: int, now: float) -> None:
        """The present size counts as a recommendation, so that a restart causes no sudden scale-down."""
        self._recommendations = deque([_Entry(now, replicas)], MAX_ENTRIES)
        self._changes: deque[_Entry] = deque(maxlen=MAX_ENTRIES)

    def recommend(self, replicas: int, now: float) -> None:
        _append(self._recommendations, _Entry(now, replicas))

    def change(self, by: int, now: float) -> None:
        _append(self._changes, _Entry(now, by))

    def recommended_since(self, time: float) -> Iterator[int]:
        return _since(self._recommendations, time)

    def changed_since(self, time: float) -> int:
        return sum(_since(self._changes, time))


def _append(entries: deque[_Entry], entry: _Entry) -> None:
    entries.append(entry)
    while entries[0].at < entry.at - LONGEST_WINDOW:
        entries.popleft()


def _since(entries: deque[_Entry], time: float) -> Iterator[int]:
    for entry in reversed(entries):
        if entry.at <= time:
            return
        yield entry.replicas


def stabilized(spec: Object, history: History, current: int, wanted: int, now: float) -> Verdict:
    """Explains the condition AbleToScale."""
    behavior = spec.get("behavior")
    down_window = behavior["scaleDown"].get("stabilizationWindowSeconds", DOWN_WINDOW) if behavior else DOWN_WINDOW
    highest = max([wanted, *history.recommended_since(now - down_window)])
    replicas = highest
    if behavior:
        lowest = min([wanted, *history.recommended_since(now - behavior["scaleUp"]["stabilizationWindowSeconds"])])
        replicas = min(max(current, lowest), highest)
    if replicas == wanted:
        return Verdict(replicas, "ReadyForNewScale", "recommended size matches current size")
    if behavior and wanted >= current:
        why = "recent recommendations were lower than current one, applying the lowest recent recommendation"
        return Verdict(replicas, "ScaleUpStabilized", why)
    why = "recent recommendations were higher than current one, applying the highest recent recommendation"
    return Verdict(replicas, "ScaleDownStabilized", why)


def limited(spec: Object, history: History, current: int, wanted: int, now: float) -> Verdict:
    """Explains the condition ScalingLimited."""
    behavior = spec.get("behavior")
    fastest_up = max(2 * current, 4)
    fastest_down = 0
    if behavior:
        fastest_up = current + _allowed_change(behavior["scaleUp"], +1, history, current, now)
        fastest_down = current - _allowed_change(behavior["scaleDown"], -1, history, current, now)
    subject = "the desired replica count is"
    if wanted > fastest_up and fastest_up < spec["maxReplicas"]:
        return Verdict(fastest_up, "ScaleUpLimit", f"{subject} increasing faster than the maximum scale rate")
    if wanted > spec["maxReplicas"]:
        return Verdict(spec["maxReplicas"], "TooManyReplicas", f"{subject} more than the maximum replica count")
    if wanted < fastest_down and fastest_down > spec["minReplicas"]:
        return Verdict(fastest_down, "ScaleDownLimit", f"{subject} decreasing faster than the maximum scale rate")
    if wanted < spec["minReplicas"]:
        return Verdict(spec["minReplicas"], "TooFewReplicas", f"{subject} less than the minimum replica count")
    return Verdict(wanted, "DesiredWithinRange", "the desired count is within the acceptable range")


def _allowed_change(rules: Object, direction: int, history: History, current: int, now: float) -> int:
    """How many replicas the policies of one direction still allow to be added or removed."""
    if rules["selectPolicy"] == "Disabled":
        return 0
    changes = []
    for policy in rules["policies"]:
        before = current - history.changed_since(now - policy["periodSeconds"])
        if policy["type"] == "Pods":
            bound = before + direction * policy["value"]
        else:
            exact = before * (1 + direction * policy["value"] / 100)
            bound = math.ceil(exact) if direction > 0 else int(exact)
        changes.append(max(direction * (bound - current), 0))
    return int(min(changes) if rules["selectPolicy"] == "Min" else max(changes))
