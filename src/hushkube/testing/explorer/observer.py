"""What one run has seen so far: the objects, the operator's requests, and which of these count as activity."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from hushkube.api.kinds import BUILT_IN
from hushkube.api.objects import Object, annotations_of, controller_of, dig, has_condition, is_deleting, is_finished
from hushkube.server.testing.entries import WRITING_VERBS, Change, Request
from hushkube.testing.explorer.aliases import ISO_TIME
from hushkube.testing.explorer.fields import fields_of
from hushkube.testing.explorer.locks import is_lock
from hushkube.testing.explorer.normal import WriteKind
from hushkube.testing.explorer.outcome import Deletion, State, is_ignored
from hushkube.testing.explorer.plan import is_work
from hushkube.testing.explorer.relevance import ObjectKey, is_bookkeeping, is_compared
from hushkube.testing.explorer.results import TimelineEntry, Who
from hushkube.testing.explorer.scenario import Ignored

MAX_TIMELINE = 500
MAX_REQUESTS = 100_000
SHOWN_FIELDS = 3
_BUILT_IN_GROUPS = frozenset(kind.group for kind in BUILT_IN)


class Observer:
    """It is fed a recording's entries, and does no I/O."""

    def __init__(self, user: str, ignored: Sequence[Ignored], idle_writes: Collection[WriteKind] | None) -> None:
        """A write that changes nothing is activity too, unless it is one of `idle_writes`, or they are None."""
        self.objects: dict[ObjectKey, Object] = {}
        self.timeline: deque[TimelineEntry] = deque(maxlen=MAX_TIMELINE)
        self.requests: deque[Request] = deque(maxlen=MAX_REQUESTS)
        """The operator's, in this step."""
        self.activity: Counter[str] = Counter()
        """How often each thing has happened in this step."""
        self.late_writes: set[WriteKind] = set()
        """Those without effect, since this was last cleared."""
        self.watched: set[str] = set()
        self.has_connected = False
        self.reads = 0
        self.injections = 0
        self.is_backing_off = False
        """Whether the operator's latest request was one that was made to fail."""
        self.locks: dict[ObjectKey, bool] = {}
        """Those of leader election that it has written, and whether it has made each."""
        self._user = user
        self._ignored = ignored
        self._idle_writes = idle_writes
        self._began = time.monotonic()
        self._touched: dict[ObjectKey, float] = {}  # when each last changed
        self._deleted: list[tuple[ObjectKey, Object]] = []
        self._operators_deletions: set[tuple[str, str, str]] = set()
        self._updates: dict[str, tuple[ObjectKey, Object, Object]] = {}  # the latest, by its activity
        self._rested: set[str] = set()

    def begin(self, entries: Iterable[Request | Change]) -> None:
        """With the objects that the set-up has left."""
        self.feed(entries)
        self._touched.clear()
        self._deleted.clear()
        self.timeline.clear()
        self.note_rest()

    def feed(self, entries: Iterable[Request | Change]) -> bool:
        """Returns whether any of them is activity."""
        before = self.activity.total()
        for entry in entries:
            if isinstance(entry, Change):
                self._on_change(entry)
            elif entry.user == self._user:
                self._on_request(entry)
        return self.activity.total() > before

    def say(self, who: Who, text: str) -> None:
        self.timeline.append(TimelineEntry(round(time.monotonic() - self._began, 3), who, text))

    def note_rest(self) -> None:
        self._rested.update(obj["metadata"]["uid"] for obj in self.objects.values())
        self.requests.clear()
        self.activity.clear()
        self._updates.clear()
        self.is_backing_off = False

    def note_disconnection(self) -> None:
        self.watched.clear()
        self.has_connected = False
        self.is_backing_off = False

    def describe(self, activity: str) -> str:
        """How often it has happened in this step, and for a change, in which fields it last did."""
        text = f"{activity} {self.activity[activity]} times"
        if activity not in self._updates:
            return text
        key, old, new = self._updates[activity]
        before, after = ({*fields_of(key.resource, obj, self._ignored)} for obj in (old, new))
        paths = sorted({path for path, _ in before ^ after})
        return f"{text}, last in {', '.join(paths[:SHOWN_FIELDS])}" if paths else text

    def state(self) -> State:
        deletions = [
            Deletion(key, obj, self._has_deleted(key), had_rested=obj["metadata"]["uid"] in self._rested)
            for key, obj in self._deleted
        ]
        return State(dict(self.objects), frozenset(self._touched), deletions, time.time())

    def held_by_finalizers(self) -> list[ObjectKey]:
        changed = ((key, self.objects[key]) for key in self._touched if key in self.objects)
        return sorted(key for key, obj in changed if is_deleting(obj) and obj["metadata"].get("finalizers"))

    def has_unready_workloads(self) -> bool:
        """Whether the cluster's own timers may still change something: a probe, a Job's run, `minReadySeconds`."""
        return any(_is_under_way(key, obj) for key, obj in self.objects.items())

    def announced_retry(self, before: float) -> float:
        """The latest time before this one that a changed object names, as kopf's progress does. Otherwise 0.

        A time that was over when it was written announces nothing. It may be a heartbeat's.
        """
        latest = 0.0
        for key in self._touched.keys() & self.objects.keys():
            obj = self.objects[key]
            # A built-in status has the cluster's time, which is ahead once its clock has been advanced.
            status = None if key.resource.partition(".")[2] in _BUILT_IN_GROUPS else obj.get("status")
            for text in ISO_TIME.findall(f"{annotations_of(obj)} {status}"):
                with suppress(ValueError):
                    when = datetime.fromisoformat(text)
                    seconds = when.replace(tzinfo=when.tzinfo or UTC).timestamp()
                    if self._touched[key] < seconds < before:
                        latest = max(latest, seconds)
        return latest

    def _has_deleted(self, key: ObjectKey) -> bool:
        return any((key.plural, key.namespace, name) in self._operators_deletions for name in (key.name, ""))

    def _on_change(self, change: Change) -> None:
        key = ObjectKey(change.resource, change.namespace, change.name)
        if is_bookkeeping(key.resource):
            return
        old = self.objects.pop(key, None)
        new = change.object
        self._touched[key] = time.time()
        if new is not None:
            self.objects[key] = new
        elif old is not None:
            self._deleted.append((key, old))
        obj = new or old
        if obj is None or not is_compared(key, obj, {}) or is_ignored(key, obj, self._ignored):
            return
        if old is None or new is None:
            self.say("cluster", f"{key} {'appeared' if old is None else 'is gone'}")
        elif self._ignored and self._fields(key, old) == self._fields(key, new):
            return
        self.activity[f"a change of {key}"] += 1
        if old is not None and new is not None:
            self._updates[f"a change of {key}"] = (key, old, new)

    def _fields(self, key: ObjectKey, obj: Object) -> list[tuple[str, str]]:
        return sorted(fields_of(key.resource, obj, self._ignored))

    def _on_request(self, request: Request) -> None:
        self.has_connected = True
        key = ObjectKey(request.resource, request.namespace, request.name)
        if is_lock(key, self.objects.get(key)):
            if request.changed_after:
                self.locks.setdefault(key, request.verb == "create")
            return
        if is_bookkeeping(request.resource):
            return
        if request.verb != "watch":
            self.is_backing_off = request.injected
        self.requests.append(request)
        self.reads += request.verb in ("get", "list")
        self.injections += request.injected
        if request.verb == "watch" and request.code < 400:
            self.watched.add(request.resource)
        if request.verb.startswith("delete") and is_work(request):
            self._operators_deletions.add((request.resource, request.namespace, request.name))
        is_write = request.verb in WRITING_VERBS
        if is_write or request.code in (401, 403):
            self.say("fault" if request.injected else "operator", str(request))
        if is_write and not request.changed_after:
            kind = (request.verb, request.resource, request.code)
            self.late_writes.add(kind)
            if self._idle_writes is not None and kind not in self._idle_writes:
                self.activity[f"a {request.verb} of {request.resource} with the answer {request.code}"] += 1


def _is_under_way(key: ObjectKey, obj: Object) -> bool:
    if key.resource == "pods":
        owner = controller_of(obj)
        is_of_job = owner is not None and owner["kind"] == "Job"
        return not is_finished(obj) and (is_of_job or is_deleting(obj) or not has_condition(obj, "Ready"))
    if key.resource.endswith(".apps"):
        ready = dig(obj, "status", "readyReplicas") or dig(obj, "status", "numberReady") or 0
        return bool(ready > (dig(obj, "status", "availableReplicas") or dig(obj, "status", "numberAvailable") or 0))
    return False
