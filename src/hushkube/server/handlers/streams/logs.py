"""The `log` subresource."""

from __future__ import annotations

from typing import Literal, cast

from aiohttp import web

from hushkube.api.objects import Object, parse_time
from hushkube.api.status import BadRequest, forbidden, invalid, unsupported
from hushkube.link.messages import Logs
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.handlers.streams.nodes import open_stream
from hushkube.server.handlers.streams.pods import container_of, pod_of
from hushkube.server.http.query import refuse_options
from hushkube.streams.logs import serve_log

_STREAMS = ("All", "Stderr", "Stdout")


async def logs(request: ResourceRequest) -> web.StreamResponse:
    pod = await pod_of(request)
    wanted = _log_options(request, pod)
    if not pod["spec"].get("nodeName"):
        return web.Response(status=204)
    return await serve_log(request.http, open_stream(request.hub, pod, wanted))


def _log_options(request: ResourceRequest, pod: Object) -> Logs:
    query = request.query
    tail = query.integer("tailLines")
    limit = query.integer("limitBytes")
    seconds = query.integer("sinceSeconds")
    moment = query.text("sinceTime")
    stream = query.text("stream") or "All"
    refuse_options(
        "PodLogOptions",
        invalid("tailLines", tail, "must be greater than or equal to 0") if tail is not None and tail < 0 else None,
        invalid("limitBytes", limit, "must be greater than 0") if limit is not None and limit < 1 else None,
        invalid("sinceSeconds", seconds, "must be greater than 0") if seconds is not None and seconds < 1 else None,
        forbidden("", "at most one of `sinceTime` or `sinceSeconds` may be specified") if seconds and moment else None,
        None if stream in _STREAMS else unsupported("stream", stream, _STREAMS),
        group="",
        about=request.call.name,
    )
    since = request.registry.env.clock.now() - seconds if seconds else None
    try:
        if moment:
            since = parse_time(moment)
    except ValueError:
        raise BadRequest(f"sinceTime must be a time such as 2025-01-02T03:04:05Z, not {moment!r}") from None
    follow = query.flag("follow")
    previous = query.flag("previous")
    timestamps = query.flag("timestamps")
    which = cast(Literal["All", "Stdout", "Stderr"], stream)
    return Logs(container_of(request, pod), follow, previous, timestamps, since, tail, limit, which)
