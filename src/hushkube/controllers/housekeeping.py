"""Deleting what has piled up: old events, and finished pods past a threshold."""

from __future__ import annotations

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


def _last_written(event: Event) -> float:
    times = (event.get("lastTimestamp"), event.get("series", {}).get("lastObservedTime"))
    return max(parse_time(time) for time in (event["metadata"]["creationTimestamp"], *times) if time)


class EventExpiry(Loop[None]):
    """Deletes each event when its time to live has passed since it was last written."""

    component = "event-expiry-controller"

    async def start(self) -> None:
        self._written: dict[Key, float] = {}  # the oldest first
        self._events = await self.informer(EVENTS)
        self.subscribe(self._events, self._changed)
        now = self.env.clock.now()
        found = sorted((min(_last_written(event), now), key_of(event)) for event in self._events)
        self._written = {key: written for written, key in found}

    def all_keys(self) -> Iterable[None]:
        return [None]

    async def handle(self, key: None) -> None:
        ttl = self.settings.event_ttl_seconds
        cutoff = self.env.clock.now() - ttl
        oldest = islice(self._written.items(), MAX_BATCH)
        expired = [self._events.get(*each) for each, written in oldest if written <= cutoff]
        if expired:
            await self.perform_together(None, [[Delete(EVENTS, event)] for event in expired if event])
            self.enqueue(None)
        elif self._written:
            due = next(iter(self._written.values())) + ttl + min(SWEEP_SECONDS, ttl / 10)
            await self.perform(None, [Recheck(due)])

    def _changed(self, old: Event | None, new: Event | None) -> None:
        if old is not None:
            self._written.pop(key_of(old), None)
        if new is not None and not is_deleting(new):
            if not self._written:
                self.enqueue(None)
            self._written[key_of(new)] = self.env.clock.now()


class FinishedPods(Loop[None]):
    """Deletes the oldest finished pods when there are more than the threshold."""

    component = "pod-garbage-collector"

    async def start(self) -> None:
        self._finished: dict[Key, Pod] = {}  # in the order in which they finished
        self.subscribe(await self.informer(PODS), self._changed)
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
