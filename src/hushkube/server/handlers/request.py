"""One authorized request about a resource."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.kinds import BUILT_IN_VERSIONS, PODS, SCALE
from hushkube.api.objects import Object
from hushkube.api.wellknown import POD_OUTLINES
from hushkube.base.memo import memos
from hushkube.registry.call import Call
from hushkube.registry.registry import Registry
from hushkube.registry.traits import traits_of
from hushkube.server.flowcontrol import FlowControl
from hushkube.server.handlers.watch_gate import WatchGate
from hushkube.server.http.answer import Response
from hushkube.server.http.api_request import ApiRequest
from hushkube.server.http.bodies import LARGE_BODY_BYTES, read_body
from hushkube.server.http.chunks import Flusher
from hushkube.server.http.list_cache import ListCache
from hushkube.server.http.negotiation import Form, negotiate
from hushkube.server.http.query import Query
from hushkube.server.http.request_info import RequestInfo
from hushkube.server.http.responses import respond
from hushkube.server.link.hub import Hub

_WITHOUT_ROWS = ("binding", "eviction", "token")


@dataclass(slots=True)
class ResourceRequest:
    """What a handler is given: the request, what it is about, and the parts of the server that it needs."""

    http: ApiRequest
    query: Query
    info: RequestInfo
    call: Call
    registry: Registry
    hub: Hub
    list_cache: ListCache
    flusher: Flusher
    flow_control: FlowControl
    open_watches: set[Callable[[], None]]
    """For each watch of the server, the function that drops it."""
    gate: WatchGate | None = None
    received: bytes | None = None
    """The body, once it has been read."""
    _form: Form | None = None

    async def turn(self) -> None:
        """To be awaited before each piece of long work."""
        await self.flow_control.piece(self.call.user)

    async def body(self) -> bytes:
        if self.received is not None:
            return self.received
        data = await read_body(self.http)
        self.received = data
        memos.note(len(data))
        if len(data) > LARGE_BODY_BYTES:
            await self.turn()
        return data

    def form(self) -> Form:
        if self._form is None:
            self._form = self._negotiate()
        return self._form

    def _negotiate(self) -> Form:
        if self.call.kind is PODS and self.query.text("labelSelector") == POD_OUTLINES:
            return Form(outlines=True)  # whatever is asked for, since a node may see no more
        has_rows = "list" in self.call.kind.verbs and self.call.subresource not in _WITHOUT_ROWS
        kind = self.call.kind
        has_protobuf = (kind.group, kind.version) in BUILT_IN_VERSIONS or self.call.subresource == "scale"
        accept = self.http.headers.get("Accept", "")
        form = negotiate(accept, self.query.text("includeObject"), tables=has_rows, protobuf=has_protobuf)
        field = traits_of(kind).compared_as_bytes
        return form._replace(compared_as_bytes=field) if field and not form.shape else form

    def reply(self, obj: Object, code: int = 200) -> Response:
        form = self.form()
        kind = self.call.kind
        if (form.shape or form.compared_as_bytes) and obj.get("kind") == kind.name:
            obj = form.one(obj, self.registry.catalog.presentation(kind), self.registry.env.clock.now())
        elif form.shape and self.call.subresource == "scale":
            obj = form.one(obj, strategy_for(SCALE), self.registry.env.clock.now())
        return respond(self.http, obj, code, form.media, self.call.warnings or ())
