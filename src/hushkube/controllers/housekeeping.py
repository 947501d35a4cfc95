"""Deleting what has piled up: old events, and finished pods past a threshold."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from hushkube.api.kinds import EVENTS, PODS
from hushkube.api.objects import Key, is_deleting, is_finished, key_of, parse_time
from hushkube.controllers.framework.actions import Delete, Recheck
from hushkube.controllers.framework.controller import MAX_BATCH, Loop

if TYPE_CHECKING:
    from hushkube.api.generated.types import Event, Pod

SWEEP_SECONDS = 10.0
"""Events that expire within this time of each other go in one sweep."""
DATED_PER_TURN = 500


def _last_written(event: Event) -> float:
    times = (event.get("lastTimestamp"), event.get("series", {}).get("lastObservedTime"))
    return max(parse_time(time) for time in (event["metadata"]["creationTimestamp"], *times) if time)


class EventExpiry(Loop[None]):
    """Deletes each event when its time to live has passed since it was last written."""

    component = "event-expiry-controller"

    async def start(self) -> None:
        # Most events are written once, and each of those takes only a place in a list: by second, and by namespace.
        self._by_second: dict[int, dict[str, list[str]]] = {}
        self._rewritten: dict[Key, float] = {}  # the oldest first
        self._events = await self.informer(EVENTS)
        self._started = self.env.clock.now()
        self._undated = self._events.names()
        self._events.listen(self._changed)
        self._cleanup.callback(self._events.unsubscribe, self._changed)
        if self._undated:
            self.enqueue(None)

    def all_keys(self) -> Iterable[None]:
        return [None]

    async def handle(self, key: None) -> None:
        ttl = self.settings.event_ttl_seconds
        cutoff = self.env.clock.now() - ttl
        second = min(self._by_second, default=None)
        rewritten = next(iter(self._rewritten.values()), math.inf)
        if self._undated:
            self._date_some()
        elif second is not None and second <= cutoff:
            await self._expire_some_of(second)
        elif rewritten <= cutoff:
            oldest = islice(self._rewritten.items(), MAX_BATCH)
            await self._delete(self._events.get(*each) for each, written in oldest if written <= cutoff)
        else:
            written = rewritten if second is None else min(second, rewritten)
            if written < math.inf:
                await self.perform(None, [Recheck(written + ttl + min(SWEEP_SECONDS, ttl / 10))])
            return
        self.enqueue(None)

    def _date_some(self) -> None:
        """Of the events that were there at the start."""
        namespace, names = self._undated.popitem()
        for name in names[-DATED_PER_TURN:]:
            event = self._events.get(namespace, name)
            if event is None or is_deleting(event):
                continue
            written = min(_last_written(event), self._started)
            if self._is_newer(event, math.ceil(written)):
                self._rewritten.setdefault((namespace, name), self.env.clock.now())
            else:
                self._note(namespace, name, written)
        del names[-DATED_PER_TURN:]
        if names:
            self._undated[namespace] = names

    async def _expire_some_of(self, second: int) -> None:
        by_namespace = self._by_second[second]
        namespace, names = next(iter(by_namespace.items()))
        batch = names[:MAX_BATCH]
        events = (self._events.get(namespace, name) for name in batch if (namespace, name) not in self._rewritten)
        await self._delete(event for event in events if event and not self._is_newer(event, second))
        del names[: len(batch)]
        if not names:
            del by_namespace[namespace]
        if not by_namespace:
            del self._by_second[second]

    def _is_newer(self, event: Event, second: int) -> bool:
        """Whether it has taken the name of the event of that second."""
        return parse_time(event["metadata"]["creationTimestamp"]) > second

    async def _delete(self, events: Iterable[Event | None]) -> None:
        await self.perform_together(None, [[Delete(EVENTS, each)] for each in events if each and not is_deleting(each)])

    def _note(self, namespace: str, name: str, written: float) -> None:
        self._by_second.setdefault(math.ceil(written), {}).setdefault(namespace, []).append(name)

    def _changed(self, old: Event | None, new: Event | None) -> None:
        if old is not None:
            self._rewritten.pop(key_of(old), None)
        if new is None or is_deleting(new):
            return
        if not self._by_second and not self._rewritten:
            self.enqueue(None)
        now = self.env.clock.now()
        # A time of creation that is ahead of this clock would make the event pass for a newer one of its name.
        if old is None and not self._is_newer(new, math.ceil(now)):
            self._note(*key_of(new), now)
        else:
            self._rewritten[key_of(new)] = now


class FinishedPods(Loop[None]):
    """Deletes the oldest finished pods when there are more than the threshold."""

    component = "pod-garbage-collector"

    async def start(self) -> None:
        self._finished: dict[Key, Pod] = {}  # in the order in which they finished
        self.subscribe(await self.informer(PODS), self._changed)
        self.background_tasks.append(self._sort)

    async def _sort(self) -> None:
        """Those that were there at the start."""
        by_age = sorted(self._finished.values(), key=lambda pod: pod["metadata"]["creationTimestamp"])
        self._finished = {key_of(pod): pod for pod in by_age}

    def all_keys(self) -> Iterable[None]:
        return [None]

    async def handle(self, key: None) -> None:
        await self.perform_together(
            None, [[Delete(PODS, pod)] for pod in islice(self._finished.values(), self._excess)]
        )

    @property
    def _excess(self) -> int:
        threshold = self.settings.finished_pod_threshold
        return max(len(self._finished) - threshold, 0) if threshold else 0

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None and is_finished(new) and not is_deleting(new):
            self._finished[key_of(new)] = new
            if self._excess:
                self.enqueue(None)
        elif old is not None and self._finished:
            self._finished.pop(key_of(old), None)
