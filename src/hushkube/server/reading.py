"""GET of one object or of a list."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import msgspec
from aiohttp import web

from hushkube.api.objects import Object
from hushkube.api.status import BadRequest, forbidden, unsupported
from hushkube.registry.reads import Page
from hushkube.registry.selection import Selection
from hushkube.server.exchange import Exchange
from hushkube.server.forms import TABLE
from hushkube.server.query import refuse_options
from hushkube.server.responses import LIST_CHUNK, respond_list


async def get(exchange: Exchange) -> web.StreamResponse:
    call = exchange.call
    return exchange.reply(await exchange.registry.reads.get(call.kind, *call.key, exchange.query.revision()))


async def get_scale(exchange: Exchange) -> web.StreamResponse:
    return exchange.reply(await exchange.registry.scaling.get(exchange.call))


async def list_objects(exchange: Exchange) -> web.StreamResponse:
    return await reply_page(exchange, await read_page(exchange))


def selection_of(exchange: Exchange) -> Selection:
    call, query = exchange.call, exchange.query
    fields = ",".join(filter(None, (query.text("fieldSelector"), call.name and f"metadata.name={call.name}")))
    return exchange.registry.select(call.kind, call.namespace, query.text("labelSelector"), fields)


async def read_page(exchange: Exchange) -> Page:
    query = exchange.query
    match, token, revision = query.text("resourceVersionMatch"), query.text("continue"), query.revision()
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
    selection = selection_of(exchange)
    return await exchange.registry.reads.list(
        exchange.call.kind, selection, limit=limit, token=token, revision=revision, exact=exact
    )


async def reply_page(exchange: Exchange, page: Page) -> web.StreamResponse:
    form, registry, kind = exchange.form(), exchange.registry, exchange.call.kind
    rules, now = registry.catalog.rules(kind), registry.env.clock.now()
    bare = not form.shape and registry.catalog.definition(kind) is None
    fields = {"resourceVersion": str(page.revision), "continue": page.token, "remainingItemCount": page.remaining}
    metadata = {name: value for name, value in fields.items() if value}
    head = form.head(rules, metadata if bare or form.shape else {"continue": "", **metadata})

    def encode(objects: Sequence[Object]) -> bytes:
        return msgspec.json.encode([*map(_without_type, objects)] if bare else form.items(objects, rules, now))

    is_worth_keeping = len(page.items) > LIST_CHUNK and not form.shape and registry.versions.is_plain(kind)
    encoder = partial(exchange.pieces.encoded, encode=encode) if is_worth_keeping else encode
    field = "rows" if form.shape == TABLE else "items"
    return await respond_list(
        exchange.request, head, field, page.items, encoder, form.media, exchange.call.warnings or ()
    )


def _without_type(obj: Object) -> Object:
    """The items of a built-in kind's list do not repeat what the list says."""
    bare = {**obj}
    del bare["apiVersion"], bare["kind"]
    return bare
