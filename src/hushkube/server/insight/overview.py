"""The cluster at a glance. It is kept up change by change, so asking costs the same for any size of cluster."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable
from itertools import islice

from hushkube.api.kinds import EVENTS, NODES, PODS
from hushkube.api.objects import Object, find_condition, is_deleting
from hushkube.registry.registry import Registry
from hushkube.server.insight.request_counts import RequestCounts
from hushkube.store.collection import Collection, Event

TIMED_STARTS = 1000
EVENTS_SHOWN = 30
CLIENTS_SHOWN = 100


def _node_state(node: Object) -> str:
    ready = find_condition(node, "Ready") or {}
    return {"True": "Ready", "False": "NotReady"}.get(ready.get("status", ""), "Unknown")


def _pod_state(pod: Object) -> str:
    return "Terminating" if is_deleting(pod) else pod["status"].get("phase", "Unknown")


def _count(collection: Collection[Object], state_of: Callable[[Object], str]) -> Counter[str]:
    counts: Counter[str] = Counter()

    def follow(old: Object | None, new: Object | None) -> None:
        if old is not None:
            counts[state_of(old)] -= 1
        if new is not None:
            counts[state_of(new)] += 1

    collection.mirror(follow)
    return counts


class Overview:
    """Counts of nodes and pods, start times of pods, the busiest clients and the latest events."""

    def __init__(self, registry: Registry, request_counts: RequestCounts) -> None:
        self._registry = registry
        self._request_counts = request_counts
        self._clock = registry.env.clock
        self._counts: tuple[Counter[str], Counter[str]] | None = None  # kept from the first time that anyone looks
        self._pending_since: dict[str, float] = {}
        self._starts: deque[float] = deque(maxlen=TIMED_STARTS)
        registry.store[PODS].listen(self._time_start)

    def take(self) -> Object:
        store = self._registry.store
        total = self._registry.env.metrics.total
        if self._counts is None:
            self._counts = (_count(store[NODES], _node_state), _count(store[PODS], _pod_state))
        nodes, pods = self._counts
        starts = sorted(self._starts)
        return {
            "time": self._clock.now(),
            "nodes": +nodes,
            "pods": +pods,
            "writes": total("hushkube_storage_writes_total"),
            "reports": total("hushkube_reports_total"),
            "requests": sum(count.total for count in self._request_counts.busiest_first()),
            "startSeconds": {f"p{percent}": starts[len(starts) * percent // 100] for percent in (50, 99) if starts},
            "clients": self._request_counts.busiest_first()[:CLIENTS_SHOWN],
            "events": self._recent_events(),
        }

    def _recent_events(self) -> list[Object]:
        latest: dict[object, Object] = {}
        for change in islice(self._registry.store[EVENTS].recent(), 20 * EVENTS_SHOWN):
            if change.new is not None:
                latest.setdefault(change.key, change.new)
        return list(latest.values())[:EVENTS_SHOWN]

    def _time_start(self, event: Event) -> None:
        uid = (event.new or event.old or {})["metadata"]["uid"]
        phase = event.new and event.new["status"].get("phase")
        if event.old is None:
            self._pending_since[uid] = self._clock.monotonic()
        elif phase != "Pending":
            since = self._pending_since.pop(uid, None)
            if since is not None and phase == "Running":
                self._starts.append(self._clock.monotonic() - since)
