"""Judging nodes by their links, and writing each verdict to the node's Lease. A steady node causes no write.

A node is left to the live server that its Lease names. When that server goes, each of the others waits for the node
as if its link had been their own.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

from hushkube.api.kinds import LEASES, NODES
from hushkube.api.objects import Object, annotations_of, micro_timestamp, with_fields, with_metadata
from hushkube.api.status import AlreadyExists, NotFound
from hushkube.base.tasks import race
from hushkube.client.workqueue import WorkQueue
from hushkube.link import lease
from hushkube.link.lease import LinkState, link_state
from hushkube.registry.call import Call
from hushkube.registry.registry import Registry
from hushkube.server.peers.members import SERVER_USER, Member, Members
from hushkube.store.collection import Event, Scope

MOVING_BEATS = 2
"""A node gives up on a silent link no sooner than its server does, and then has this long to reach another."""


class Timing(NamedTuple):
    """How often links are pinged, and how soon a node is given up, in seconds of real time."""

    beat: float = 2
    redial: float = 1
    """How long a closed link has to come back."""
    silence: float = 8
    settle: float = 8
    """After a start or a stall, verdicts wait until no node has attached for this long."""
    settle_limit: float = 120


@dataclass(frozen=True, slots=True)
class _Present:
    epoch: int


@dataclass(frozen=True, slots=True)
class _Absent:
    epoch: int
    heard: float
    closed: float
    verdict: LinkState = LinkState.ATTACHED


@dataclass(frozen=True, slots=True)
class _Declared:
    """A test has said what to think of the node."""

    epoch: int
    verdict: LinkState


class _Suspension(NamedTuple):
    """After a start or a stall of the server, it gives no verdict on nodes last heard before `heard_before`."""

    heard_before: float
    until: float
    limit: float


class Liveness:
    """Decides whether each node's link is attached, closed or silent."""

    def __init__(self, registry: Registry, members: Members, timing: Timing, on_move: Callable[[str], None]) -> None:
        """`on_move` hears of each node that was this server's concern and has become another's."""
        self._registry = registry
        self._members = members
        self.timing = timing
        self._on_move = on_move
        self._clock = clock = registry.env.clock.real
        self._queue: WorkQueue[str] = WorkQueue("liveness", replace(registry.env, clock=clock))
        self._last_tick = clock.monotonic(), clock.now()
        self._suspension = self._new_suspension(clock.monotonic())
        self._nodes: dict[str, _Present | _Absent | _Declared] = {}
        self._review_all()

    async def run(self) -> None:
        store = self._registry.store
        with ExitStack() as listening:
            listening.callback(store[LEASES].listen(self._lease_changed, Scope(lease.NAMESPACE)))
            listening.callback(store[NODES].listen(self._node_changed))
            listening.callback(self._members.listen(self._review_all))
            if store.is_shared:
                self._review_all()  # for what others have done since this was made
            await race(self._queue.run(self._sync, workers=256), self._watch_for_stalls())

    async def arrive(self, node: str) -> int:
        """Start a new epoch, which the Lease shows by the time this returns."""
        epoch = await self._begin_epoch(node)
        while not isinstance(self._nodes.get(node), _Present | _Declared):
            # Another server's write came first, perhaps for a link that the node had given up.
            epoch = await self._begin_epoch(node)
        return epoch

    async def _begin_epoch(self, node: str) -> int:
        known = self._nodes.get(node)
        stored = self._registry.store[LEASES].get(lease.NAMESPACE, node)
        epoch = max(known.epoch if known else 0, _epoch_of(stored) if stored else 0) + 1
        self._nodes[node] = _Present(epoch)
        self._queue.cancel_timer(node)
        now = self._extend_suspension()
        try:
            await self._write(node)
        except BaseException:
            self.leave(node, epoch, now)
            raise
        return epoch

    def leave(self, node: str, epoch: int, heard: float) -> None:
        """The link of this epoch has ended. `heard` is when something last came over it."""
        if self._nodes.get(node) == _Present(epoch):
            now = self._clock.monotonic()
            may_move = len(self._members.live) > 1 and now >= heard + self.timing.silence
            grace = MOVING_BEATS * self.timing.beat if may_move else 0
            self._nodes[node] = _Absent(epoch, heard + grace, now + grace)
            self._queue.add(node)

    def declare(self, node: str, verdict: LinkState) -> None:
        """Give a verdict that stands until the node attaches again."""
        known = self._nodes.get(node)
        self._nodes[node] = _Declared(known.epoch if known else 0, verdict)
        self._queue.add(node)

    def is_current(self, node: str, epoch: int) -> bool:
        return self._nodes.get(node) == _Present(epoch)

    def expects_for(self, node: str) -> float:
        """For how many more seconds a node without a link may come back with no verdict."""
        absent = self._nodes.get(node)
        if not isinstance(absent, _Absent) or absent.verdict != LinkState.ATTACHED:
            return 0
        until = self._suspension.until if self.excuses_silence(absent.heard) else absent.closed + self.timing.redial
        return until - self._clock.monotonic()

    def excuses_silence(self, heard: float) -> bool:
        """Whether it may be the server's fault that nothing has been heard since then."""
        self._notice_stall()
        return heard < self._suspension.heard_before and self._clock.monotonic() < self._suspension.until

    def suspend_verdicts(self) -> None:
        """Give every node that has been silent until now a grace period before any verdict."""
        # What is read just after a stall may have been sent long before it ended.
        self._suspension = self._new_suspension(self._clock.monotonic() + self.timing.beat)

    def holder_elsewhere(self, node: str) -> Member | None:
        """The other server that has the node's link, if one does."""
        found = self._registry.store[LEASES].get(lease.NAMESPACE, node)
        return self._members.peer(_server_of(found)) if found and link_state(found) == LinkState.ATTACHED else None

    def _lease_changed(self, event: Event) -> None:
        if event.new is None:
            self._restore(event.key[1])
        elif self._registry.store.is_shared:
            self._review(event.new)

    def _review_all(self) -> None:
        for found in self._registry.store[LEASES].within(Scope(lease.NAMESPACE)):
            self._review(found)

    def _review(self, found: Object) -> None:
        """Let go of a node that another server has taken, and take on one that no live server answers for."""
        node = found["metadata"]["name"]
        state = link_state(found)
        if state is None:
            return
        if node in self._nodes and self._is_overtaken(self._nodes[node], found):
            del self._nodes[node]
            self._extend_suspension()
            self._on_move(node)
        if node in self._nodes:
            if self._is_misjudged(node, found):
                self._queue.add(node)
        elif state != LinkState.SILENT and self._members.peer(_server_of(found)) is None:
            now = self._clock.monotonic()
            self._suspension = self._new_suspension(max(now, self._suspension.heard_before))
            self._nodes[node] = _Absent(_epoch_of(found), now - self.timing.redial, now - self.timing.redial, state)
            self._queue.add(node)

    def _is_overtaken(self, known: _Present | _Absent | _Declared, found: Object) -> bool:
        server = _server_of(found)
        epoch = _epoch_of(found)
        if server == self._members.own.name:
            return False
        if isinstance(known, _Present):
            return epoch > known.epoch or (epoch == known.epoch and link_state(found) == LinkState.ATTACHED)
        return epoch > known.epoch or self._members.peer(server) is not None

    def _is_misjudged(self, node: str, found: Object) -> bool:
        """Whether another server has given up on a link that this one still has, having taken this one for dead."""
        return self.is_current(node, _epoch_of(found)) and link_state(found) in (LinkState.CLOSED, LinkState.SILENT)

    def _node_changed(self, event: Event) -> None:
        if event.old is None and event.new is not None:
            self._restore(event.new["metadata"]["name"])

    def _restore(self, node: str) -> None:
        """Without its Lease, a node on a link would be judged by heartbeats that it never sends."""
        if isinstance(self._nodes.get(node), _Present):
            self._queue.add(node)

    async def _sync(self, node: str) -> None:
        known = self._nodes.get(node)
        stored = self._registry.store[LEASES].get(lease.NAMESPACE, node)
        if isinstance(known, _Declared) or (
            isinstance(known, _Present) and (stored is None or self._is_misjudged(node, stored))
        ):
            await self._write(node)
        absent = self._nodes.get(node)
        if not isinstance(absent, _Absent):
            return
        now = self._clock.monotonic()
        if self.excuses_silence(absent.heard):
            self._queue.add_after(node, self._suspension.until - now)
            return
        silent_at = absent.heard + self.timing.silence
        closed_at = absent.closed + self.timing.redial
        if now < min(silent_at, closed_at):
            self._queue.add_after(node, min(silent_at, closed_at) - now)
            return
        verdict = LinkState.SILENT if now >= silent_at else LinkState.CLOSED
        judged = self._nodes[node] = replace(absent, verdict=verdict)
        await self._write(node)
        if verdict == LinkState.CLOSED:
            self._queue.add_after(node, silent_at - now)
        elif self._nodes.get(node) is judged:
            del self._nodes[node]

    async def _write(self, node: str) -> None:
        call = Call(SERVER_USER, LEASES, lease.NAMESPACE, node, manager="kube-apiserver")
        writes = self._registry.writes
        if self._registry.store[NODES].get("", node) is None:
            return
        try:
            await writes.modify(call, self._with_link_state)
        except NotFound:
            try:
                await writes.create(
                    call, self._with_link_state({"metadata": {"name": node, "namespace": lease.NAMESPACE}})
                )
            except AlreadyExists:  # by another server
                await writes.modify(call, self._with_link_state)

    def _with_link_state(self, old: Object) -> Object:
        """Called in the Lease's turn, so that the last write has the latest state."""
        node = old["metadata"]["name"]
        known = self._nodes.get(node)
        owner = self._registry.store[NODES].get("", node)
        if known is None or owner is None:
            return old
        state = LinkState.ATTACHED if isinstance(known, _Present) else known.verdict
        if not isinstance(known, _Present) and "spec" in old and link_state(old) in (state, None):
            return old  # already said, or the node has gone over to renewing its Lease
        if not isinstance(known, _Present) and self._members.peer(_server_of(old)):
            return old  # an attach here failed, and the node is still that server's concern
        now = micro_timestamp(self._clock.now())
        server = self._members.own.name
        annotations = {lease.SERVER: server, lease.EPOCH: str(known.epoch), lease.STATE: state.value, lease.SINCE: now}
        reference = {"apiVersion": "v1", "kind": "Node", "name": node, "uid": owner["metadata"]["uid"]}
        spec = {"holderIdentity": node, "leaseDurationSeconds": 40, "renewTime": now}
        return with_metadata(
            with_fields(old, spec=spec), annotations={**annotations_of(old), **annotations}, ownerReferences=[reference]
        )

    async def _watch_for_stalls(self) -> None:
        while True:
            await self._clock.sleep(self.timing.beat / 2)
            self._notice_stall()

    def _notice_stall(self) -> None:
        """A stopped process sees a gap in both clocks, and a suspended machine in the wall clock alone."""
        now = self._clock.monotonic(), self._clock.now()
        if max(now[0] - self._last_tick[0], now[1] - self._last_tick[1]) > 1.5 * self.timing.beat:
            self.suspend_verdicts()
        self._last_tick = now

    def _extend_suspension(self) -> float:
        """While nodes keep coming back, others may be about to. Returns the time."""
        now = self._clock.monotonic()
        if now < self._suspension.until:
            self._suspension = self._suspension._replace(until=min(now + self.timing.settle, self._suspension.limit))
        return now

    def _new_suspension(self, heard_before: float) -> _Suspension:
        now = self._clock.monotonic()
        return _Suspension(heard_before, now + self.timing.settle, now + self.timing.settle_limit)


def _server_of(found: Object) -> str:
    return annotations_of(found).get(lease.SERVER, "")


def _epoch_of(found: Object) -> int:
    text = annotations_of(found).get(lease.EPOCH, "")
    return int(text) if text.isdecimal() and len(text) < 18 else 0
