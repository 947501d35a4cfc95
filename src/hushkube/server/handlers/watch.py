"""A watch over HTTP or a WebSocket."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial

import msgspec
from aiohttp import HttpVersion11, web

from hushkube.api.objects import Object
from hushkube.api.status import ApiError, NotAcceptable, forbidden, unsupported
from hushkube.base.tasks import race
from hushkube.registry.watch import Watch, WatchEvent
from hushkube.server.flowcontrol import LONG_WATCHES
from hushkube.server.handlers.read import is_long, selection_of
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.http.bodies import JSON, PROTOBUF
from hushkube.server.http.chunks import ChunkWriter
from hushkube.server.http.negotiation import TABLE
from hushkube.server.http.query import Query, refuse_options
from hushkube.server.http.responses import batched, headers_of
from hushkube.store.collection import Event

BOOKMARK_SECONDS = 60
"""A watch that allows bookmarks gets one this often, but only if the cluster has changed since it last heard."""
_LENGTH_BYTES = 4

_Send = Callable[[Sequence[bytes]], Awaitable[None]]


async def watch(request: ResourceRequest) -> web.StreamResponse:
    watcher = _Watcher(request)
    with watcher.long_start or nullcontext():
        if request.http.headers.get("Upgrade", "").lower() == "websocket":
            return await _over_websocket(request.http, watcher)
        return await _over_http(request, watcher)


async def _over_http(request: ResourceRequest, watcher: _Watcher) -> web.StreamResponse:
    http = request.http
    media = f"{PROTOBUF};stream=watch" if watcher.is_protobuf else JSON
    response = web.StreamResponse(headers=headers_of(media, request.call.warnings or ()))
    await response.prepare(http)
    chunks = ChunkWriter(http.connection, request.flusher)
    if http.version == HttpVersion11:
        watcher.send_at_once = chunks.offer  # waking a task for each watcher would double the cost

    async def send(lines: Sequence[bytes]) -> None:
        chunks.flush()
        await response.write(b"".join(lines))

    try:
        await watcher.run(send)
    finally:
        chunks.flush()
    return response


async def _over_websocket(http: web.BaseRequest, watcher: _Watcher) -> web.StreamResponse:
    socket = web.WebSocketResponse(compress=False)
    await socket.prepare(http)

    async def send(lines: Sequence[bytes]) -> None:
        for line in lines:
            if watcher.is_protobuf:
                await socket.send_bytes(line[_LENGTH_BYTES:])  # a message has a length of its own
            else:
                await socket.send_str(line.decode())

    async def until_closed() -> None:
        async for _ in socket:
            pass

    await race(watcher.run(send), until_closed())
    return socket


def _check_options(query: Query) -> None:
    match = query.text("resourceVersionMatch")
    streaming = "sendInitialEvents" in query
    field = "resourceVersionMatch"
    refuse_options(
        "ListOptions",
        forbidden(field, "sendInitialEvents needs it to be NotOlderThan")
        if streaming and match != "NotOlderThan"
        else None,
        forbidden(field, "a watch may have it only with sendInitialEvents") if match and not streaming else None,
        unsupported(field, match, ["NotOlderThan"]) if match not in ("", "NotOlderThan") else None,
    )


class _Watcher:
    def __init__(self, request: ResourceRequest) -> None:
        query = request.query
        self._registry = request.registry
        self._kind = request.call.kind
        _check_options(query)
        self._form = request.form()
        self._selection = selection_of(request)
        if self._form.media not in (JSON, PROTOBUF):
            raise NotAcceptable(f"a watch can be sent only as {JSON} or {PROTOBUF}")
        self.is_protobuf = self._form.media == PROTOBUF
        self._line = _protobuf_frame if self.is_protobuf else _json_line
        self._strategy = self._registry.catalog.strategy(self._kind)
        self._forms = {change: (change, self._strategy, self._form) for change in ("ADDED", "MODIFIED", "DELETED")}
        self._clock = self._registry.env.clock
        self._open_watches = request.open_watches
        self._gate = request.gate
        self._collection = self._registry.catalog.shown(self._kind)
        self._start = query.revision()
        self._seconds = query.integer("timeoutSeconds") or 0
        self._initial = query.flag("sendInitialEvents", default=not self._start)
        self._bookmarks = query.flag("allowWatchBookmarks")
        self._marks_initial_end = self._bookmarks and query.flag("sendInitialEvents")
        self._resume_revision = self._start  # the revision that the client would resume from
        self._bookmark_due = False
        self.send_at_once: Callable[[bytes], bool] = lambda line: False
        self._turn = partial(request.flow_control.batch, request.call.user)
        begins_long = self._initial and is_long(request, self._selection)
        self.long_start = request.flow_control.seat(request.call.user, LONG_WATCHES) if begins_long else None

    async def run(self, send: _Send) -> None:
        try:
            if self.long_start:
                await self._turn()
            await self._registry.reads.at_least(self._start)
            watch = self._registry.watch(self._kind, self._selection)
            start = self._registry.store.revision if self._initial or not self._start else self._start
            if self._gate is not None and self._gate.start:
                start = self._gate.start
            with watch.following(start):
                if self._initial:
                    await self._send_initial(send, start)
                await self._follow(send, watch)
        except ApiError as error:
            await send([self._line("ERROR", error.status())])

    async def _send_initial(self, send: _Send, revision: int) -> None:
        items = (await self._registry.reads.list(self._kind, self._selection, revision=revision, exact=True)).items
        await self._send_in_pieces(send, (self._line("ADDED", self._shown(obj)) for obj in items))
        if self.long_start:
            self.long_start.leave()
        if self._marks_initial_end:
            await send([self._bookmark(revision, annotations={"k8s.io/initial-events-end": "true"})])

    async def _send_in_pieces(self, send: _Send, lines: Iterable[bytes]) -> None:
        for count, batch in enumerate(batched(lines)):
            if count:
                await self._turn()
            await send(batch)

    async def _follow(self, send: _Send, watch: Watch) -> None:
        def bookmark_due() -> None:
            self._bookmark_due = True
            timers[0] = self._clock.real.call_later(BOOKMARK_SECONDS, bookmark_due)
            watch.wake()

        def drop() -> None:
            self._bookmarks = False
            if self._gate is not None:
                self._gate.abandon()
            watch.end()

        self._open_watches.add(drop)
        timers = [self._clock.real.call_later(BOOKMARK_SECONDS, bookmark_due)] if self._bookmarks else []
        if self._seconds > 0:
            timers.append(self._clock.real.call_later(self._seconds, watch.end))
        try:
            while not watch.ended:
                batch = await watch.read(partial(self._shortcut, watch))
                if self._gate is not None and not await self._gate.passes():
                    return
                if batch:
                    self._resume_revision = batch[-1].event.revision
                    await self._send_in_pieces(send, map(self._encoded, batch))
                    batch.clear()  # or it would be held until the next event
                if self._bookmarks and (self._bookmark_due or watch.ended) and watch.position > self._resume_revision:
                    await send([self._bookmark(watch.position)])
                self._bookmark_due = False
        finally:
            self._open_watches.remove(drop)
            for timer in timers:
                timer.cancel()

    def _shortcut(self, watch: Watch, event: Event) -> bool:
        if self._gate is not None and not self._gate.is_open:
            return False
        line = None
        if event.encoded is not None and event.new is not None and self._selection.is_whole:
            line = event.encoded.get(self._forms["ADDED" if event.old is None else "MODIFIED"])
        if line is None:
            change = watch.shown(event)
            if change is None:
                return True
            line = self._encoded(change)
        sent = self.send_at_once(line)
        if sent:
            self._resume_revision = event.revision
        return sent

    def _encoded(self, change: WatchEvent) -> bytes:
        if self._form.shape == TABLE:  # its ages depend on when it is sent
            return self._line(change.type, self._shown(change.obj))
        return self._collection.encode_once(
            change.event, self._forms[change.type], lambda: self._line(change.type, self._shown(change.obj))
        )

    def _shown(self, obj: Object) -> Object:
        return self._form.one(obj, self._strategy, self._clock.now())

    def _bookmark(self, revision: int, **more: object) -> bytes:
        self._resume_revision = revision
        metadata = {"resourceVersion": str(revision), **more}
        if self._form.shape == TABLE:
            return self._line("BOOKMARK", {**self._form.head(self._strategy, metadata), "rows": []})
        return self._line(
            "BOOKMARK",
            self._shown({"kind": self._kind.name, "apiVersion": self._kind.api_version, "metadata": metadata}),
        )


def _json_line(change: str, obj: Object) -> bytes:
    return b'{"type":"%b","object":%b}\n' % (change.encode(), msgspec.json.encode(obj))


def _protobuf_frame(change: str, obj: Object) -> bytes:
    from hushkube.api.codecs.protobuf_writer import encode_event

    event = encode_event(change, obj)
    return len(event).to_bytes(_LENGTH_BYTES) + event
