"""Whether a history of requests is linearizable, as one store and not only key by key.

Revisions give the order of the writes, so no search is needed. Each request is placed at the earliest revision that
explains its answer, and that is no earlier than any request which had ended before it began. A write must be placed
at its own revision. If this greedy placing fails, every other fails too.
"""

import heapq
from bisect import bisect_right
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple


class Operation(NamedTuple):
    verb: str
    name: str
    token: str
    """The value that it wrote or read. No two writes have the same."""
    expected: int
    began: float
    ended: float
    code: int | None = None
    """None if the outcome is unknown."""
    revision: int = 0
    items: dict | None = None


class Change(NamedTuple):
    """As a watch showed it. A deletion has no token."""

    revision: int
    name: str
    token: str | None


_NOTHING = Change(0, "", None)


class _Timeline:
    def __init__(self, changes):
        self.by_name = defaultdict(list)
        self.by_token = {}
        self.before = {}
        self.deletions = {}
        for change in changes:
            earlier = self.before[change] = self.at(change.name, change.revision)
            self.by_name[change.name].append(change)
            if change.token is None:
                assert earlier.token is not None, f"{change} deletes what is not there"
                self.deletions[change.name, earlier.revision] = change
            else:
                assert self.by_token.setdefault(change.token, change) is change, f"{change} happened twice"

    def at(self, name, revision):
        changes = self.by_name[name]
        return changes[place - 1] if (place := self._place(name, revision)) else _NOTHING

    def first(self, name, floor, explains):
        """The earliest revision from `floor` on at which a key's state passes a test."""
        if explains(self.at(name, floor)):
            return floor
        changes = self.by_name[name]
        later = (changes[n] for n in range(self._place(name, floor), len(changes)))
        return next((change.revision for change in later if explains(change)), None)

    def _place(self, name, revision):
        return bisect_right(self.by_name[name], revision, key=lambda change: change.revision)


def check(operations, changes):
    """Raises AssertionError. `changes` is what one watcher saw, from before the first request to after the last."""
    for earlier, later in pairwise(changes):
        assert earlier.revision < later.revision, f"the watch went from {earlier} to {later}"
    timeline = _Timeline(changes)
    unexplained = set(changes)
    acknowledged = set()
    floor = 0
    running = []
    for done in sorted(operations, key=lambda done: done.began):
        while running and running[0][0] < done.began:
            floor = max(floor, heapq.heappop(running)[1])
        change = _change_of(done, timeline)
        if done.code is None:
            if change is not None and _may_write(done, change, timeline, floor):
                unexplained.discard(change)
            continue
        if done.verb in ("get", "list") or done.code >= 300:
            place = _place_reading(done, timeline, floor)
        else:
            assert change is not None, f"{done} was acknowledged and is lost"
            assert change not in acknowledged, f"{change} was acknowledged twice"
            is_placed = _may_write(done, change, timeline, floor) and done.revision in (0, change.revision)
            place = change.revision if is_placed else None
            acknowledged.add(change)
            unexplained.discard(change)
        assert place is not None, f"nothing from revision {floor} on explains {done}"
        heapq.heappush(running, (done.ended, place))
    assert not unexplained, f"no request explains {min(unexplained)}"


def _change_of(done, timeline):
    if done.verb == "delete":
        return timeline.deletions.get((done.name, done.expected))
    return None if done.verb in ("get", "list") else timeline.by_token.get(done.token)


def _may_write(done, change, timeline, floor):
    old = timeline.before[change]
    is_guarded = done.verb in ("update", "delete")
    fits = (old.token is None) == (done.verb == "create") and (not is_guarded or old.revision == done.expected)
    return fits and change.name == done.name and change.revision > floor


def _place_reading(done, timeline, floor):
    """A refused write has read its key too."""
    match done.verb, done.code:
        case "list", 200:
            states = (timeline.at(name, done.revision) for name in list(timeline.by_name))
            if done.items != {state.name: state.revision for state in states if state.token is not None}:
                return None
            return done.revision if done.revision >= floor else None
        case "get", 200:
            return timeline.first(done.name, floor, lambda state: state == (done.revision, done.name, done.token))
        case _, 404:
            return timeline.first(done.name, floor, lambda state: state.token is None)
        case "create", 409:
            return timeline.first(done.name, floor, lambda state: state.token is not None)
        case "update" | "delete", 409:
            return timeline.first(done.name, floor, lambda state: state.revision != done.expected)
    return None
