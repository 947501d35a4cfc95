"""The agent's end of the link, for one node or many. `docs/internals/link.md` specifies the protocol."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from contextlib import AsyncExitStack

from hushkube.api.objects import dig, key_of
from hushkube.api.status import ApiError
from hushkube.api.wellknown import DECLARED_NODE_ANNOTATION
from hushkube.base.clock import Timer
from hushkube.link.connection import AgentEnd, Closed
from hushkube.link.messages import (
    Answer,
    Attach,
    Attached,
    Changed,
    Detach,
    Detached,
    Down,
    Open,
    Ping,
    Pong,
    Removed,
    Report,
    Synced,
    Up,
)
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.agent.streams import serve_stream
from hushkube.node.context import NodeContext
from hushkube.node.status.reporter import Reporter
from hushkube.node.transports import backoff
from hushkube.node.transports.backoff import ReconnectBackoff
from hushkube.node.transports.leases import LeaseRenewer

DIAL_SECONDS = 15.0
SILENT_BEATS = 2.5
"""One ping may go missing, and there is still time to dial again before the server's verdict at four beats."""
FIRST_SILENCE = 30.0
"""How long a server may take to say how often it pings."""
ATTACHES_PER_FRAME = 100
UNANSWERED_ATTACHES = 1000
"""Further ones wait, since a server closes a link on which too many pile up."""
AFTER_REFUSAL = 1.0
AFTER_TAKEOVER = 30.0
LAST_PAUSE = 300.0

log = logging.getLogger(__name__)


class LinkTransport:
    """Carries the changes and reports of one or more nodes over a link, and dials again when that is lost."""

    def __init__(
        self,
        reporter: Reporter,
        context: NodeContext,
        leases: LeaseRenewer,
        dials: asyncio.Semaphore,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._nodes: dict[str, NodeAgent] = {}
        self._context = context
        self._leases = leases
        self._dials = dials
        self._tasks = tasks
        self._clock = context.clock.real
        self._reporter = reporter
        self._backoff = ReconnectBackoff(context)
        self._wake = asyncio.Event()
        self._reporter.wake = self._wake.set
        self._unattached: deque[NodeAgent] = deque()
        self._attaching: set[str] = set()
        self._leaving: list[Detach] = []
        self._newcomers: set[str] = set()  # never attached, so what comes for their names is for earlier agents
        self._detached: dict[str, tuple[int, Timer]] = {}  # how often, and the timer of the next attach
        self._first_rules: set[str] | None = None  # those that a new link has brought, until it has brought all
        self._owes_pong = False
        self._report_id = 0
        self._heard = 0.0
        self._silence = FIRST_SILENCE
        self._watchdog: Timer | None = None

    def add(self, node: NodeAgent) -> None:
        self._nodes[node.name] = node
        self._newcomers.add(node.name)
        self._attach_soon(node)

    def remove(self, node: NodeAgent) -> None:
        del self._nodes[node.name]
        self._attaching.discard(node.name)
        self._newcomers.discard(node.name)
        node.synced = False
        self._leases.renew(node, wanted=False)
        if node.name in self._detached:
            self._detached.pop(node.name)[1].cancel()
        if self._watchdog is not None:
            self._leaving.append(Detach(node.name))
            self._wake.set()

    def _attach_soon(self, node: NodeAgent) -> None:
        if self._watchdog is not None:  # otherwise the next link does it
            self._unattached.append(node)
            self._wake.set()

    async def run(self) -> None:
        try:
            while True:
                # A task of its own, because a TaskGroup that fails just as it is cancelled swallows the cancellation.
                attempt = self._tasks.create_task(self._attempt())
                await asyncio.wait([attempt])
                await self._backoff.pause(attempt.result())
        finally:
            for _, timer in self._detached.values():
                timer.cancel()

    async def _attempt(self) -> str:
        """Returns why the link ended."""
        try:
            await self._connect()
        except* (ApiError, Closed, TimeoutError) as errors:
            why = str(errors.exceptions[0])
        finally:
            self._lost()
        return why or "the link closed or went silent"

    async def _connect(self) -> None:
        async with AsyncExitStack() as stack:
            async with self._dials, self._clock.timeout(DIAL_SECONDS):
                end = await stack.enter_async_context(self._context.uplink.dialer.link())
            self._unattached.extend(node for node in self._nodes.values() if not self._is_pausing(node))
            self._heard = self._clock.monotonic()
            self._silence = FIRST_SILENCE
            self._first_rules = set()
            async with asyncio.timeout(None) as scope, asyncio.TaskGroup() as tasks:
                self._arm_watchdog(scope)
                tasks.create_task(self._write(end))
                try:
                    await self._read(end, scope)
                finally:
                    self._cancel_watchdog()

    async def _read(self, end: AgentEnd, scope: asyncio.Timeout) -> None:
        """Never awaits a write, so pings are heard however far behind the server is."""
        while True:
            silence = self._silence
            for message in await end.receive():
                self._handle(message)
            self._heard = self._clock.monotonic()
            if self._silence != silence:
                self._arm_watchdog(scope)

    async def _write(self, end: AgentEnd) -> None:
        while True:
            self._wake.clear()
            frame = self._next_frame()
            if frame:
                await end.send(frame)
                del frame
            else:
                await self._wake.wait()

    def _next_frame(self) -> list[Up]:
        frame: list[Up] = [Pong()] if self._owes_pong else []
        self._owes_pong = False
        frame += self._leaving
        self._leaving.clear()
        while self._unattached and len(frame) < ATTACHES_PER_FRAME and len(self._attaching) < UNANSWERED_ATTACHES:
            node = self._unattached.popleft()
            if self._nodes.get(node.name) is node:
                self._attaching.add(node.name)
                rules = self._context.rules is not None
                frame.append(Attach(node.name, node.template(), node.known_revisions(), measures=True, rules=rules))
        items = self._reporter.take()
        if items:
            self._report_id += 1
            frame.append(Report(self._report_id, items))
        return frame

    def _handle(self, message: Down) -> None:
        if isinstance(message, Ping):
            self._owes_pong = True
            self._wake.set()
        elif isinstance(message, Answer):
            if message.id == self._report_id:
                self._reporter.settle(message.outcomes)
        elif not message.node:
            self._handle_rule(message)
        elif message.node in self._nodes:
            node = self._nodes[message.node]
            try:
                self._handle_for(node, message)
            except Exception:  # one pod must not take its neighbours down
                log.exception("node %s failed on %.300r", node.name, _subject(message))

    def _handle_rule(self, message: Down) -> None:
        rules = self._context.rules
        if rules is not None and isinstance(message, Removed):
            rules.removed(message.uid)
        elif rules is not None and isinstance(message, Changed):
            rules.changed(message.object)
            if self._first_rules is not None:
                self._first_rules.add(message.object["metadata"]["uid"])

    def _drop_absent_rules(self) -> None:
        """All rules come before a link's first `Attached`."""
        if self._context.rules is not None and self._first_rules is not None:
            self._context.rules.keep_only(self._first_rules)
        self._first_rules = None

    def _handle_for(self, node: NodeAgent, message: Down) -> None:
        if isinstance(message, Attached | Detached):
            self._attaching.discard(node.name)
            if self._unattached:
                self._wake.set()
        elif node.name in self._newcomers:
            return
        match message:
            case Changed():
                node.changed(message.object)
            case Removed():
                node.removed(message.uid, seen=node.synced)
            case Attached():
                self._newcomers.discard(node.name)
                self._drop_absent_rules()
                self._backoff.succeeded()
                self._silence = SILENT_BEATS * message.beat_seconds
                self._leases.renew(node, wanted=message.renew_lease)
            case Synced():
                node.mark_synced()
            case Detached():
                self._back_off(node, message)
            case Open():
                self._tasks.create_task(serve_stream(node, message, self._nodes))

    def _back_off(self, node: NodeAgent, message: Detached) -> None:
        node.synced = False
        self._leases.renew(node, wanted=False)
        times = 1
        earlier = self._detached.get(node.name)
        if earlier:
            times += earlier[0]
            earlier[1].cancel()
        code = dig(message.status, "code") or 0
        taken = code == 409
        transient = code >= 429  # once the server is well again, it expects its nodes back soon
        longest = backoff.LAST_PAUSE if transient else LAST_PAUSE
        pause = self._context.env.backoff(times, AFTER_TAKEOVER if taken else AFTER_REFUSAL, longest)
        why = "another agent has attached under its name" if taken else dig(message.status, "message")
        is_declared = node.is_declared_elsewhere or DECLARED_NODE_ANNOTATION in (why or "")
        if is_declared and times == 1:
            log.warning("node %s is left to the server, since its Node is declared", node.name)
        elif not is_declared and (not transient or times.bit_count() == 1):
            log.warning("node %s is not attached: %s; trying again in %.0f s", node.name, why, pause)
        self._detached[node.name] = times, self._clock.call_later(pause, lambda: self._attach_soon(node))

    def _is_pausing(self, node: NodeAgent) -> bool:
        return node.name in self._detached and self._detached[node.name][1].callback is not None

    def _arm_watchdog(self, scope: asyncio.Timeout) -> None:
        """One timer for each period of allowed silence, however many frames arrive in it."""
        self._cancel_watchdog()
        left = self._heard + self._silence - self._clock.monotonic()
        if left > 0:
            self._watchdog = self._clock.call_later(left, lambda: self._arm_watchdog(scope))
        else:
            scope.reschedule(0)

    def _cancel_watchdog(self) -> None:
        if self._watchdog is not None:
            self._watchdog.cancel()
            self._watchdog = None

    def _lost(self) -> None:
        self._unattached.clear()
        self._attaching.clear()
        self._leaving.clear()
        self._owes_pong = False
        for node in self._nodes.values():
            node.synced = False
        self._reporter.abandon()


def _subject(message: Down) -> object:
    """Never the object itself, which may be a Secret."""
    return key_of(message.object) if isinstance(message, Changed) else message
