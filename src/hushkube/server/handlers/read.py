"""GET of one object or of a list."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import accumulate

import msgspec

from hushkube.api.objects import Object
from hushkube.api.status import BadRequest, forbidden, unsupported
from hushkube.api.values.selectors import parse_fields, parse_labels
from hushkube.registry.reads import Page
from hushkube.registry.selection import Selection
from hushkube.server.flowcontrol import LONG_LISTS
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.http.answer import Response
from hushkube.server.http.bodies import PROTOBUF
from hushkube.server.http.negotiation import TABLE
from hushkube.server.http.query import refuse_options
from hushkube.server.http.responses import ListAnswer, respond_list

LONG_LIST_OBJECTS = 1000
"""A list is long if it has to look at more objects than this, however few it returns."""
KEPT_FROM_ITEMS = 32
"""A list of so many objects keeps its bytes for the next."""
MAX_TERMS = 256
"""Each is tried on each object, with no pause."""


async def get(request: ResourceRequest) -> Response:
    call = request.call
    return request.reply(await request.registry.verbs(call).get(call, request.query.revision()))


async def list_objects(request: ResourceRequest) -> Response:
    async with listed(request) as page:
        return await reply_page(request, page)


def selection_of(request: ResourceRequest) -> Selection:
    call = request.call
    query = request.query
    fields = ",".join(filter(None, (query.text("fieldSelector"), call.name and f"metadata.name={call.name}")))
    labels = query.text("labelSelector")
    may_be_long = labels.count(",") + fields.count(",") + 2 > MAX_TERMS
    if may_be_long and len(parse_labels(labels).requirements) + len(parse_fields(fields)) > MAX_TERMS:
        raise BadRequest(f"selectors may have {MAX_TERMS} terms in all: use `in` or `notin` for many values")
    return request.registry.select(call.kind, call.namespace, labels, fields)


def is_long(request: ResourceRequest, selection: Selection) -> bool:
    scope = selection.scope
    computed = request.registry.catalog.computed(request.call.kind)
    objects = request.registry.store[computed.subject if computed else request.call.kind].objects
    if scope.name or scope.node:
        return False
    counts = [len(objects.get(scope.namespace, ()))] if scope.namespace else accumulate(map(len, objects.values()))
    return any(count > LONG_LIST_OBJECTS for count in counts)


@asynccontextmanager
async def listed(request: ResourceRequest) -> AsyncIterator[Page]:
    """The page asked for. A long list counts against its user until the block ends."""
    selection = selection_of(request)
    if not is_long(request, selection):
        yield await _read_page(request, selection)
        return
    with request.flow_control.seat(request.call.user, LONG_LISTS):
        await request.turn()
        yield await _read_page(request, selection)


async def _read_page(request: ResourceRequest, selection: Selection) -> Page:
    query = request.query
    match = query.text("resourceVersionMatch")
    token = query.text("continue")
    revision = query.revision()
    field = "resourceVersionMatch"
    refuse_options(
        "ListOptions",
        forbidden(field, "it needs a resourceVersion") if match and not query.text("resourceVersion") else None,
        forbidden(field, "it cannot be given with continue") if match and token else None,
        unsupported(field, match, ["Exact", "NotOlderThan", ""])
        if match not in ("Exact", "NotOlderThan", "")
        else None,
        forbidden(field, '"Exact" cannot be given with resourceVersion "0"')
        if match == "Exact" and query.text("resourceVersion") == "0"
        else None,
        forbidden("sendInitialEvents", "it is only for a watch") if "sendInitialEvents" in query else None,
    )
    if token and revision:
        raise BadRequest("specifying resource version is not allowed when using continue")
    limit = query.integer("limit") or 0
    if query.text("resourceVersion") == "0" and not token:
        limit = 0  # as upstream, which answers from its cache in one piece
    exact = match == "Exact" or bool(revision and limit and not match)
    return await request.registry.reads.list(
        request.call.kind, selection, limit=limit, token=token, revision=revision, exact=exact
    )


async def reply_page(request: ResourceRequest, page: Page) -> Response:
    form = request.form()
    registry = request.registry
    kind = request.call.kind
    presentation = registry.catalog.presentation(kind)
    now = registry.env.clock.now()
    is_whole = not form.shape and not form.outlines
    bare = is_whole and registry.catalog.definition(kind) is None
    is_stored = registry.catalog.computed(kind) is None
    revision = str(page.revision) if is_stored else ""
    fields = {"resourceVersion": revision, "continue": page.token, "remainingItemCount": page.remaining}
    metadata = {name: value for name, value in fields.items() if value}
    head = form.head(presentation, metadata if bare or form.shape else {"continue": "", **metadata})
    if form.media == PROTOBUF:
        from hushkube.server.http.protobuf_lists import respond_protobuf_list

        items = form.items(page.items, presentation, now)
        return await respond_protobuf_list(request.http, head, items, request.call.warnings or (), request.turn)

    def encode(objects: Sequence[Object]) -> bytes:
        items = form.items(objects, presentation, now)
        return msgspec.json.encode([*map(_without_type, items)] if bare else items)

    is_worth_keeping = (
        len(page.items) >= KEPT_FROM_ITEMS and is_whole and is_stored and registry.versions.is_plain(kind)
    )
    encoder = partial(request.list_cache.encoded, encode=encode) if is_worth_keeping else encode
    answer = ListAnswer(head, "rows" if form.shape == TABLE else "items", page.items, encoder)
    return await respond_list(request.http, answer, form.media, request.call.warnings or (), request.turn)


def _without_type(obj: Object) -> Object:
    """The items of a built-in kind's list do not repeat what the list says."""
    bare = {**obj}
    del bare["apiVersion"], bare["kind"]
    return bare
