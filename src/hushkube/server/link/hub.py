"""All of a server's links: which one holds which node, and the streams that are asked of them."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from hushkube.api.codecs.json import decode_json
from hushkube.api.kinds import CONFIG_MAPS, NODES, PODS, SECRETS
from hushkube.api.objects import Object, labels_of
from hushkube.api.semantics.simulation import is_declared
from hushkube.api.status import AlreadyExists, ApiError, BadRequest, Forbidden, NotFound, Unavailable
from hushkube.api.wellknown import DECLARED_NODE_ANNOTATION
from hushkube.auth.identity import Access, User
from hushkube.link import messages as m
from hushkube.link.connection import Closed, ServerEnd, Stream
from hushkube.registry.call import Call
from hushkube.registry.registry import Registry
from hushkube.server.link.liveness import Liveness, Timing
from hushkube.server.link.reports import Reports
from hushkube.server.link.session import LinkSession, superseded
from hushkube.server.peers.members import Members
from hushkube.server.peers.relay import PeerRelay

STREAM_DIAL_SECONDS = 15


class _PendingStream(NamedTuple):
    username: str
    dialled: asyncio.Future[Stream]
    finished: asyncio.Event


class Hub:
    """Knows which link each node is attached to, and opens streams to nodes over those links."""

    def __init__(
        self, registry: Registry, members: Members, relay: PeerRelay, timing: Timing, *, renew_leases: bool
    ) -> None:
        self.registry = registry
        self.timing = timing
        self.renew_leases = renew_leases
        self._relay = relay
        self.reports = Reports(registry)
        self._is_running = True
        self._lease_is_current = True
        self.disconnected: dict[str, tuple[LinkSession, m.Attach]] = {}
        """The nodes that a test has cut off, each with the attach that will bring it back."""
        self._sessions: set[LinkSession] = set()
        self._holders: dict[str, LinkSession] = {}
        self._claimed = asyncio.Event()  # set and cleared at once, whenever a node gets a holder
        self._pending_streams: dict[str, _PendingStream] = {}
        self.liveness = Liveness(registry, members, timing, self._evict_holder)
        metrics = registry.env.metrics
        metrics.gauge("hushkube_links", "Open node links.")[()] = self._sessions.__len__
        metrics.gauge("hushkube_attached_nodes", "Nodes attached to a link.")[()] = self._holders.__len__

    async def run(self) -> None:
        stop = self.registry.store.on_break(self._close_links)
        try:
            await self.liveness.run()
        finally:
            stop()
            self._is_running = False
            self._close_links()

    @property
    def is_open(self) -> bool:
        return self._is_running and self._lease_is_current

    def set_lease_current(self, is_current: bool) -> None:
        """While this server's Lease is not current, the others would mark its nodes, so it keeps none."""
        self._lease_is_current = is_current
        if is_current:
            self.liveness.suspend_verdicts()
        else:
            self._close_links()

    def _close_links(self) -> None:
        """The nodes dial again, and find a server whose cache is current."""
        self.liveness.suspend_verdicts()
        for session in self._sessions:
            session.close()

    async def serve(self, connection: ServerEnd, user: User) -> None:
        session = LinkSession(self, connection, user)
        if not self.is_open:  # since the handshake began
            session.close()
        self._sessions.add(session)
        try:
            await session.run()
        finally:
            self._sessions.remove(session)

    async def admit(self, session: LinkSession, attach: m.Attach) -> int | None:
        """Check an attach, register its Node if need be, and return its epoch. None while the node is cut off."""
        registry = self.registry
        node = attach.node
        user = session.user
        if not node:
            raise BadRequest("an attach must name its node")
        needed = [Access.to("update", NODES, "", node, "status")]
        if user.node != node:  # anyone else would be sent secrets that only the node is entitled to
            needed += [Access.to("watch", kind) for kind in (PODS, CONFIG_MAPS, SECRETS)]
        await registry.store.catch_up()
        stored = registry.store[NODES].get("", node)
        absent = stored is None
        if absent:
            needed.append(Access.to("create", NODES))
        for access in needed:
            registry.authorizer.require(user, access)
        if absent and attach.template is None:
            raise NotFound.of(NODES, node)
        if stored is not None and is_declared(stored) and attach.template is not None:
            why = f"it has the annotation {DECLARED_NODE_ANNOTATION}, so the server runs it"
            raise Forbidden.of(NODES, node, why)
        if node in self.disconnected:
            self.disconnected[node] = session, attach
            return None
        if absent:
            with suppress(AlreadyExists):
                await registry.writes.create(Call(user, NODES, "", node, manager="kubelet"), attach.template)
        return await self.liveness.arrive(node)

    def attached(self) -> Collection[str]:
        return self._holders.keys()

    def reaches(self, node: str) -> bool:
        """Whether a node has a link to this server or to another."""
        return node in self._holders or self.liveness.holder_elsewhere(node) is not None

    def by_link(self, nodes: Iterable[str]) -> list[list[str]]:
        """The nodes in groups that share a link to this server. Any other node is a group by itself."""
        groups: dict[LinkSession | str, list[str]] = {}
        for node in nodes:
            groups.setdefault(self._holders.get(node, node), []).append(node)
        return list(groups.values())

    def disconnect(self, node: str) -> None:
        """Stop hearing an attached node and telling it anything, unknown to its agent, until `reconnect`."""
        session = self._holders[node]
        known = self.registry.store[NODES].get("", node) or {"metadata": {}}
        template = {"metadata": {"name": node, "labels": labels_of(known)}, "status": known.get("status")}
        self.disconnected[node] = session, m.Attach(node, None if is_declared(known) else template, session.held(node))
        session.detach(node)

    def reconnect(self, node: str) -> None:
        session, attach = self.disconnected.pop(node)
        session.take(attach)

    def forget_disconnected(self, node: str, session: LinkSession) -> None:
        """Its agent has ended, so the next node of that name starts afresh."""
        if node in self.disconnected and self.disconnected[node][0] is session:
            del self.disconnected[node]

    def claim(self, node: str, session: LinkSession) -> None:
        self._evict_holder(node)
        self._holders[node] = session

    def _evict_holder(self, node: str) -> None:
        """A newer link has the node, here or at another server."""
        earlier = self._holders.get(node)
        if earlier is not None:
            earlier.detach(node, superseded(node))
        self._claimed.set()
        self._claimed.clear()

    def release(self, node: str, session: LinkSession, epoch: int, heard: float) -> None:
        if self._holders.get(node) is session:
            del self._holders[node]
        self.liveness.leave(node, epoch, heard)

    @asynccontextmanager
    async def open_stream(self, pod: Object, request: m.Logs | m.Exec | m.Connect) -> AsyncIterator[Stream]:
        """Have a pod's node dial a stream, and wait until it has accepted the request."""
        node = pod["spec"].get("nodeName")
        if not node:
            raise BadRequest(f"pod {pod['metadata']['name']} does not have a host assigned")
        async with self.open_on(node, request, pod["metadata"]["uid"]) as stream:
            yield stream

    @asynccontextmanager
    async def open_on(
        self, node: str, request: m.Logs | m.Exec | m.Connect | m.Measure, pod_uid: str = ""
    ) -> AsyncIterator[Stream]:
        opening = m.Open(node, secrets.token_urlsafe(16), pod_uid, request)
        await self._wait_for(node)
        server = self.liveness.holder_elsewhere(node)
        if node in self._holders or server is None:
            async with self.open_here(opening) as stream:
                yield stream
        else:
            async with self._relay.dial(server, opening) as stream:
                await self._accepted(node, stream.receive())
                yield stream

    @asynccontextmanager
    async def open_here(self, opening: m.Open) -> AsyncIterator[Stream]:
        session = self._holders.get(opening.node)
        if session is None:
            raise Unavailable(f'node "{opening.node}" has no link to this server, so its pods cannot be reached')
        if isinstance(opening.request, m.Measure) and not session.measures:
            raise BadRequest(f'the agent of node "{opening.node}" is too old to measure usage: upgrade it')
        pending = _PendingStream(session.user.name, asyncio.get_running_loop().create_future(), asyncio.Event())

        async def first_frame() -> bytes:
            return await (await pending.dialled).receive()

        self._pending_streams[opening.id] = pending
        try:
            session.outbox.put(opening)
            await self._accepted(opening.node, first_frame())
            yield pending.dialled.result()
        finally:
            self._pending_streams.pop(opening.id, None)
            pending.finished.set()

    def expects(self, stream_id: str, user: User) -> bool:
        pending = self._pending_streams.get(stream_id)
        return pending is not None and pending.username == user.name and not pending.dialled.done()

    async def serve_stream(self, stream_id: str, stream: Stream, user: User) -> None:
        """Hand a stream to whoever asked for it, and return when they have finished with it."""
        if not self.expects(stream_id, user):
            raise NotFound("no such stream has been asked of this user")
        pending = self._pending_streams.pop(stream_id)
        pending.dialled.set_result(stream)
        await pending.finished.wait()

    async def _wait_for(self, node: str) -> None:
        """A node that still counts as ready, as after a restart of a server, is given the time to dial again."""
        seconds = self.liveness.expects_for(node)
        if not self.reaches(node) and seconds > 0:
            with suppress(TimeoutError):
                async with self.registry.env.clock.real.timeout(min(seconds, STREAM_DIAL_SECONDS)):
                    while not self.reaches(node):
                        await self._claimed.wait()

    async def _accepted(self, node: str, first_frame: Awaitable[bytes]) -> None:
        try:
            async with self.registry.env.clock.real.timeout(STREAM_DIAL_SECONDS):
                first = await first_frame
        except (TimeoutError, Closed):
            raise Unavailable(f'node "{node}" did not open the stream that it was asked for') from None
        if first[0] != m.Channel.READY:
            status = decode_json(first[1:])
            raise ApiError.from_status(status if isinstance(status, dict) else {})
