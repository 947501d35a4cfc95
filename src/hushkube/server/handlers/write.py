"""POST, PUT, PATCH and DELETE."""

from __future__ import annotations

from typing import Any, cast, get_args

from aiohttp import web

from hushkube.api.builtin.strategy import conform_body
from hushkube.api.objects import Object
from hushkube.api.status import BadRequest, about, forbidden, invalid, required, too_long, unsupported
from hushkube.api.strategy import PatchType
from hushkube.registry.call import Strictness
from hushkube.registry.traits import traits_of
from hushkube.server.handlers.read import listed, reply_page
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.http.bodies import decode_object, decode_patch, duplicate_fields, media_type, patch_type
from hushkube.server.http.query import refuse_options

MAX_MANAGER_LENGTH = 128
_STRICTNESS = get_args(Strictness)


async def create(exchange: ResourceRequest) -> web.StreamResponse:
    _read_options(exchange, "CreateOptions")
    return exchange.reply(await exchange.registry.post(exchange.call, await _object(exchange)), 201)


async def update(exchange: ResourceRequest) -> web.StreamResponse:
    _read_options(exchange, "UpdateOptions")
    call = exchange.call
    body = await _object(exchange)
    if call.subresource == "scale":
        return exchange.reply(await exchange.registry.scaling.update(call, body))
    obj, created = await exchange.registry.writes.update(call, body)
    return exchange.reply(obj, 201 if created else 200)


async def patch(exchange: ResourceRequest) -> web.StreamResponse:
    call = exchange.call
    query = exchange.query
    registry = exchange.registry
    how = patch_type(media_type(exchange.request))
    applying = how == PatchType.APPLY
    refuse_options(
        "PatchOptions",
        required("fieldManager", "is required for apply patch")
        if applying and not query.text("fieldManager")
        else None,
        forbidden("force", "may not be specified for non-apply patch") if "force" in query and not applying else None,
    )
    _read_options(exchange, "PatchOptions")
    data = await exchange.body()
    body = decode_patch(data, how)
    call.note_faults(*duplicate_fields(data, body))
    if call.subresource == "scale" and applying:
        return exchange.reply(await registry.scaling.apply(call, body, force=query.flag("force")))
    if call.subresource == "scale":
        return exchange.reply(await registry.scaling.patch(call, body, how))
    if not applying:
        return exchange.reply(await registry.writes.patch(call, body, how))
    obj, created = await registry.writes.apply(call, body, force=query.flag("force"))
    return exchange.reply(obj, 201 if created else 200)


async def delete(exchange: ResourceRequest) -> web.StreamResponse:
    call = exchange.call
    options = await _delete_options(exchange)
    obj, gone = await exchange.registry.deletion.delete(call, options)
    if not gone or traits_of(call.kind).shown_when_deleted:
        return exchange.reply(obj, 202 if not gone and options.get("orphanDependents") is False else 200)
    details = about(call.kind, call.name) | {"uid": obj["metadata"]["uid"]}
    return exchange.reply(
        {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details}
    )


async def delete_collection(exchange: ResourceRequest) -> web.StreamResponse:
    options = await _delete_options(exchange)
    async with listed(exchange) as page:
        await exchange.registry.deletion.delete_each(exchange.call, page.items, options)
        return await reply_page(exchange, page)


async def _object(exchange: ResourceRequest) -> object:
    data = await exchange.body()
    body = decode_object(data, media_type(exchange.request))
    call = exchange.call
    call.note_faults(*duplicate_fields(data, body))
    is_custom = call.subresource != "scale" and exchange.registry.catalog.definition(call.kind) is not None
    if is_custom and isinstance(body, dict) and not (body.get("apiVersion") and body.get("kind")):
        raise BadRequest(
            f"a custom object must give its apiVersion ({call.kind.api_version}) and kind ({call.kind.name})"
        )
    return body


def _read_options(exchange: ResourceRequest, name: str) -> None:
    call = exchange.call
    query = exchange.query
    exchange.form()  # an answer that cannot be given is refused before the write, not after it
    manager = query.text("fieldManager")
    strictness = query.text("fieldValidation") or "Warn"
    refuse_options(
        name,
        too_long("fieldManager", MAX_MANAGER_LENGTH) if len(manager) > MAX_MANAGER_LENGTH else None,
        None if manager.isprintable() else invalid("fieldManager", manager, "must have only printable characters"),
        None if strictness in _STRICTNESS else unsupported("fieldValidation", strictness, ["", *sorted(_STRICTNESS)]),
    )
    agent = exchange.request.headers.get("User-Agent", "").partition("/")[0][:MAX_MANAGER_LENGTH]
    call.manager = manager or (agent if agent.isprintable() else "") or "unknown"
    call.options = {name: query.text(name) for name in ("fieldManager", "fieldValidation") if query.text(name)}
    call.strictness = cast(Strictness, strictness)
    call.dry_run = _is_dry_run(name, query.all("dryRun"))


def _is_dry_run(name: str, values: list[str]) -> bool:
    refuse_options(name, None if set(values) <= {"All"} else unsupported("dryRun", values, ["All"]))
    return bool(values)


async def _delete_options(exchange: ResourceRequest) -> Object:
    query = exchange.query
    data = await exchange.body()
    exchange.form()
    given: Any = {
        "gracePeriodSeconds": query.integer("gracePeriodSeconds"),
        "propagationPolicy": query.text("propagationPolicy") or None,
        "orphanDependents": query.flag("orphanDependents") if "orphanDependents" in query else None,
    }
    if data.strip():
        given = decode_object(data, media_type(exchange.request))
        if given is None:
            given = {}
        elif not isinstance(given, dict):
            raise BadRequest("the body of a DELETE must be a DeleteOptions object")
    # Clients give DeleteOptions the version of whatever they delete.
    options = conform_body("v1", "DeleteOptions", {**given, "apiVersion": "v1"}).obj
    exchange.call.dry_run = _is_dry_run("DeleteOptions", [*options.get("dryRun", ()), *query.all("dryRun")])
    return options
