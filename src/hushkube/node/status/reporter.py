"""The status reporter: it decides what to send and when. It does no I/O; a transport takes and settles reports.

It compares with the server's copy, not with what it last sent, so a lost answer, a restart and a rival writer
are all the same case: the copy differs from the local status.
"""

from __future__ import annotations

import logging
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from hushkube.api.objects import EMPTY, Key, Object, dig, is_deleting, key_of
from hushkube.base.clock import Timer
from hushkube.base.env import Env
from hushkube.link.messages import EventItem, Item, NodeStatus, Outcome, PodStatus
from hushkube.node.status.merge import merge_node_status, merge_pod_status

if TYPE_CHECKING:
    from hushkube.client.events import Severity

MAX_ITEMS = 250
MAX_PENDING_EVENTS = 1000
"""Beyond this, the oldest event is dropped."""
FREE_REPEATS = 2
"""An unchanged status is sent again this often at once, and then with growing pauses."""
FIRST_PAUSE = 0.2
LAST_PAUSE = 15.0
RESET_REPEATS_AFTER = 60.0

_TRANSIENT = (401, 408, 409, 429)

log = logging.getLogger(__name__)


class LocalStatus(NamedTuple):
    """The status of a pod or a Node as the agent knows it, which the server's copy should show."""

    status: Object
    """The fields that the node owns."""
    stopped: bool = False
    """The pod has nothing left running, so its deletion may be completed."""


class StatusSource(Protocol):
    """What knows an object's status: a pod's worker, or the agent for its Node."""

    def local_status(self) -> LocalStatus | None:
        """None while another change is moments away, and one report will do for both."""


class ReportingNode(Protocol):
    """What the reporter needs of a node."""

    name: str
    synced: bool

    def removed(self, uid: str, *, seen: bool) -> None:
        """The server has said that it no longer has this object."""

    def record(self, obj: Object, about: Tracked | None, severity: Severity, reason: str, message: str) -> None: ...


class Tracked:
    """The server's copy of one pod or of the Node, and how far its status has been reported."""

    __slots__ = (
        "answered",
        "changed",
        "copy",
        "gone",
        "node",
        "not_before",
        "repeats",
        "status_refused",
        "status_source",
        "timer",
    )

    def __init__(self, node: ReportingNode, copy: Object) -> None:
        self.node = node
        self.status_source: StatusSource | None = None
        """None for a pod that is not yet admitted, and for a mirror of no static pod."""
        self.copy = copy
        """The server's newest."""
        self.changed = True
        """The local status has changed since it was last taken."""
        self.answered: tuple[LocalStatus, str] | None = None
        """The server has answered this status at this revision, so asking again would change nothing."""
        self.status_refused = False
        self.gone = False
        self.repeats = 0
        self.not_before = 0.0
        self.timer: Timer | None = None

    @property
    def revision(self) -> str:
        return str(self.copy["metadata"]["resourceVersion"])

    def item(self, local: LocalStatus, now: float) -> NodeStatus | PodStatus | None:
        """What would bring the server's copy to `local`, if anything."""
        current = self.copy.get("status", EMPTY)
        metadata = self.copy["metadata"]
        if self.copy["kind"] == "Node":
            status = merge_node_status(current, local.status, now)
            return None if status == current else NodeStatus(self.node.name, self.revision, status)
        status = merge_pod_status(current, local.status, now)
        left_to_finalizers = metadata.get("deletionGracePeriodSeconds") == 0 and "finalizers" in metadata
        delete = local.stopped and is_deleting(self.copy) and not left_to_finalizers
        differs = status != current and not (delete and self.status_refused)
        if not differs and not delete:
            return None
        namespace, name = key_of(self.copy)
        uid = metadata["uid"]
        return PodStatus(self.node.name, namespace, name, uid, self.revision, status if differs else None, delete)


class _Sent(NamedTuple):
    item: NodeStatus | PodStatus
    tracked: Tracked
    local: LocalStatus


class _Event(NamedTuple):
    item: EventItem
    node: ReportingNode
    about: Tracked | None


class Reporter:
    """Decides which statuses and events to send, for all the nodes on one link. At most one report is in flight."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._dirty: OrderedDict[Tracked, None] = OrderedDict()
        self._events: dict[Key, _Event] = {}
        self._in_flight: list[_Sent | _Event] = []
        self.wake: Callable[[], object] = lambda: None
        """Called when `take` may have something new. Set by the transport."""

    @property
    def idle(self) -> bool:
        return not (self._dirty or self._in_flight)

    def status_changed(self, tracked: Tracked) -> None:
        tracked.changed = True
        self.recheck(tracked)

    def recheck(self, tracked: Tracked) -> None:
        self._dirty[tracked] = None
        self.wake()

    def start_over(self, tracked: Tracked) -> None:
        """On a new link, which may lead to another server, old refusals do not count."""
        tracked.answered = None
        tracked.status_refused = False
        self.status_changed(tracked)

    def forget(self, tracked: Tracked) -> None:
        tracked.gone = True
        self._dirty.pop(tracked, None)
        if tracked.timer is not None:
            tracked.timer.cancel()

    def forget_events(self, node: ReportingNode) -> None:
        self._events = {key: event for key, event in self._events.items() if event.node is not node}

    def add_event(self, node: ReportingNode, event: Object, about: Tracked | None) -> None:
        self._events[key_of(event)] = _Event(EventItem(node.name, event), node, about)
        if len(self._events) > MAX_PENDING_EVENTS:
            del self._events[next(iter(self._events))]
        self.wake()

    def take(self) -> list[Item]:
        """The next report. Unless it is empty, `settle` or `abandon` must follow."""
        if self._in_flight:
            return []
        while self._dirty and len(self._in_flight) < MAX_ITEMS:
            tracked, _ = self._dirty.popitem(last=False)
            sent = self._prepare_item(tracked)
            if sent is not None:
                self._in_flight.append(sent)
        for key in [key for key, event in self._events.items() if event.node.synced][:MAX_ITEMS]:
            event = self._events.pop(key)
            if event.about is None or not event.about.gone:
                self._in_flight.append(event)
        return [entry.item for entry in self._in_flight]

    def settle(self, outcomes: Sequence[Outcome]) -> None:
        """Take the answer. The copies that it speaks of must have been delivered."""
        entries = self._in_flight
        self._in_flight = []
        for entry, outcome in zip(entries, outcomes, strict=True):
            if isinstance(entry, _Sent) and not entry.tracked.gone:
                self._apply_outcome(entry, outcome)
        self.wake()

    def abandon(self) -> None:
        """The answer will never come. The report may or may not have arrived."""
        entries = self._in_flight
        self._in_flight = []
        for entry in entries:
            if isinstance(entry, _Sent):
                self.recheck(entry.tracked)
            else:
                self._events.setdefault(key_of(entry.item.event), entry)

    def _prepare_item(self, tracked: Tracked) -> _Sent | None:
        # A node that is not synced rechecks everything once it is.
        if tracked.gone or not tracked.node.synced or tracked.status_source is None:
            return None
        local = tracked.status_source.local_status()
        if local is None:
            return None
        item = tracked.item(local, self._env.clock.now())
        if item is None:
            tracked.answered = None
            tracked.changed = False
            return None
        if tracked.answered == (local, tracked.revision) or not self._may_send(tracked):
            return None
        return _Sent(item, tracked, local)

    def _may_send(self, tracked: Tracked) -> bool:
        """A change goes at once. Repairs and retries are paced."""
        clock = self._env.clock.real
        wait = tracked.not_before - clock.monotonic()
        if tracked.timer is not None:
            tracked.timer.cancel()
            tracked.timer = None
        if wait > 0 and not tracked.changed:
            tracked.timer = clock.call_later(wait, lambda: self.recheck(tracked))
            return False
        tracked.repeats = 0 if tracked.changed or wait < -RESET_REPEATS_AFTER else tracked.repeats + 1
        tracked.changed = False
        self._pause(tracked, tracked.repeats - FREE_REPEATS + 1)
        return True

    def _pause(self, tracked: Tracked, failures: int, at_least: float = 0.0) -> None:
        pause = self._env.backoff(failures, FIRST_PAUSE, LAST_PAUSE) if failures > 0 else 0.0
        tracked.not_before = self._env.clock.real.monotonic() + max(pause, at_least)

    def _apply_outcome(self, sent: _Sent, outcome: Outcome) -> None:
        item, tracked, local = sent
        if outcome.code == 404:
            tracked.node.removed(tracked.copy["metadata"]["uid"], seen=False)
            return
        if outcome.code == 200:
            tracked.answered = local, outcome.revision or tracked.revision
        elif outcome.code == 409 and tracked.revision != item.revision:
            pass  # tried again on the newer copy
        elif outcome.code >= 500 or outcome.code in _TRANSIENT:
            self._pause(tracked, tracked.repeats + 1, dig(outcome.status, "details", "retryAfterSeconds") or 0)
        else:
            self._note_refusal(sent, dig(outcome.status, "message") or f"code {outcome.code}")
        self.recheck(tracked)

    def _note_refusal(self, sent: _Sent, why: str) -> None:
        item, tracked, local = sent
        if isinstance(item, PodStatus) and item.delete and item.status is not None:
            tracked.status_refused = True  # which must not keep the pod from going
        else:
            tracked.answered = local, item.revision
        log.warning("the status of %s was refused: %s", "/".join(filter(None, key_of(tracked.copy))), why)
        tracked.node.record(tracked.copy, tracked, "Warning", "StatusRefused", f"The server refused the status: {why}")
