"""POST, PUT, PATCH and DELETE."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast, get_args

from hushkube.api.builtin.strategy import conform_body
from hushkube.api.objects import Object
from hushkube.api.status import ApiError, BadRequest, about, forbidden, invalid, required, too_long, unsupported
from hushkube.api.strategy import PatchType
from hushkube.registry.call import Strictness
from hushkube.registry.traits import traits_of
from hushkube.server.handlers.read import listed, reply_page
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.http.answer import Response
from hushkube.server.http.bodies import decode_object, decode_patch, media_type, patch_type
from hushkube.server.http.duplicates import duplicate_fields
from hushkube.server.http.query import NO_QUERY, refuse_options
from hushkube.server.insight.request_counts import program_of

MAX_MANAGER_LENGTH = 128
_STRICTNESS = get_args(Strictness)


async def create(request: ResourceRequest) -> Response:
    _read_options(request, "CreateOptions")
    body = await _read_body(request)
    created = await request.registry.post(request.call, body)
    return request.reply(created, 201)


async def update(request: ResourceRequest) -> Response:
    _read_options(request, "UpdateOptions")
    call = request.call
    body = await _read_body(request)
    obj, created = await request.registry.verbs(call).update(call, body)
    return request.reply(obj, 201 if created else 200)


async def patch(request: ResourceRequest) -> Response:
    call = request.call
    query = request.query
    how = patch_type(media_type(request.http))
    applying = how == PatchType.APPLY
    refuse_options(
        "PatchOptions",
        required("fieldManager", "is required for apply patch")
        if applying and not query.text("fieldManager")
        else None,
        forbidden("force", "may not be specified for non-apply patch") if "force" in query and not applying else None,
    )
    _read_options(request, "PatchOptions")
    data = await request.body()
    body = decode_patch(data, how)
    call.note_faults(*duplicate_fields(data, body))
    verbs = request.registry.verbs(call)
    if applying:
        obj, created = await verbs.apply(call, body, force=query.flag("force"))
    else:
        obj, created = await verbs.patch(call, body, how)
    return request.reply(obj, 201 if created else 200)


async def delete(request: ResourceRequest) -> Response:
    call = request.call
    options = await _delete_options(request)
    obj, gone = await request.registry.deletion.delete(call, options)
    if not gone or traits_of(call.kind).shown_when_deleted:
        return request.reply(obj, 202 if not gone and options.get("orphanDependents") is False else 200)
    details = about(call.kind, call.name) | {"uid": obj["metadata"]["uid"]}
    return request.reply(
        {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details}
    )


async def delete_collection(request: ResourceRequest) -> Response:
    options = await _delete_options(request)
    async with listed(request) as page:
        await request.registry.deletion.delete_each(request.call, page.items, options)
        return await reply_page(request, page)


async def _read_body(request: ResourceRequest) -> object:
    data = await request.body()
    body = decode_object(data, media_type(request.http))
    call = request.call
    call.note_faults(*duplicate_fields(data, body, partial(_unknown_fields, request, body)))
    is_custom = call.subresource != "scale" and request.registry.catalog.definition(call.kind) is not None
    if is_custom and isinstance(body, dict) and not (body.get("apiVersion") and body.get("kind")):
        raise BadRequest(
            f"a custom object must give its apiVersion ({call.kind.api_version}) and kind ({call.kind.name})"
        )
    return body


def _unknown_fields(request: ResourceRequest, body: object) -> Sequence[str]:
    """A body that does not fit its kind is refused later."""
    if request.call.subresource in ("", "status"):
        with suppress(ApiError):
            return request.registry.catalog.strategy(request.call.kind).conform(body, None).unknown
    return ()


def _read_options(request: ResourceRequest, name: str) -> None:
    call = request.call
    query = request.query
    request.form()  # an answer that cannot be given is refused before the write, not after it
    call.manager = program_of(request.http.headers.get("User-Agent", ""), MAX_MANAGER_LENGTH)
    call.strictness = "Warn"
    call.options = {}
    if query is NO_QUERY:
        return
    manager = query.text("fieldManager")
    strictness = query.text("fieldValidation") or "Warn"
    refuse_options(
        name,
        too_long("fieldManager", MAX_MANAGER_LENGTH) if len(manager) > MAX_MANAGER_LENGTH else None,
        None if manager.isprintable() else invalid("fieldManager", manager, "must have only printable characters"),
        None if strictness in _STRICTNESS else unsupported("fieldValidation", strictness, ["", *sorted(_STRICTNESS)]),
    )
    call.manager = manager or call.manager
    call.options = {name: query.text(name) for name in ("fieldManager", "fieldValidation") if query.text(name)}
    call.strictness = cast(Strictness, strictness)
    call.dry_run = _is_dry_run(name, query.all("dryRun"))


def _is_dry_run(name: str, values: list[str]) -> bool:
    refuse_options(name, None if set(values) <= {"All"} else unsupported("dryRun", values, ["All"]))
    return bool(values)


async def _delete_options(request: ResourceRequest) -> Object:
    query = request.query
    data = await request.body()
    request.form()
    given: Any = {
        "gracePeriodSeconds": query.integer("gracePeriodSeconds"),
        "propagationPolicy": query.text("propagationPolicy") or None,
        "orphanDependents": query.flag("orphanDependents") if "orphanDependents" in query else None,
    }
    if data.strip():
        given = decode_object(data, media_type(request.http))
        if given is None:
            given = {}
        elif not isinstance(given, dict):
            raise BadRequest("the body of a DELETE must be a DeleteOptions object")
    # Clients give DeleteOptions the version of whatever they delete.
    options = conform_body("v1", "DeleteOptions", {**given, "apiVersion": "v1"}).obj
    request.call.dry_run = _is_dry_run("DeleteOptions", [*options.get("dryRun", ()), *query.all("dryRun")])
    return options
