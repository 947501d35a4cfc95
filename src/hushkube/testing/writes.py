"""Applying, patching and deleting objects."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS
from hushkube.api.objects import Object, dig, key_of
from hushkube.api.status import ApiError, NotFound
from hushkube.api.strategy import PatchType
from hushkube.client.blocking import BlockingClient
from hushkube.client.manifests import Manifest, failure, in_order, portable, read_manifests
from hushkube.client.resources import find_kind
from hushkube.testing.errors import ClusterError, ClusterWarning
from hushkube.testing.objects import Reference, absence, wait
from hushkube.testing.webhooks import WebhookRouter

Source = str | os.PathLike[str] | Mapping[str, Any]
PatchKind = Literal["merge", "strategic", "json"]

OPTIONS = {"fieldManager": "hushkube", "fieldValidation": "Strict"}
_FORCED = {**OPTIONS, "force": "true"}
_PATCH_TYPES = {"merge": PatchType.MERGE, "strategic": PatchType.STRATEGIC, "json": PatchType.JSON}
_CALLER = 3


def read_sources(sources: Sequence[Source]) -> list[Manifest]:
    manifests: list[Manifest] = []
    for source in sources:
        manifests += [Manifest.given(source)] if isinstance(source, Mapping) else read_manifests([os.fspath(source)])
    return manifests


def apply(
    client: BlockingClient,
    sources: Sequence[Source],
    namespace: str,
    *,
    status: bool | None = None,
    router: WebhookRouter | None = None,
) -> list[dict[str, Any]]:
    manifests = read_sources(sources)
    stored: dict[int, dict[str, Any]] = {}
    for manifest in in_order(manifests):
        obj = portable(manifest.obj if router is None else router.routed(manifest.obj))
        try:
            reference = reference_to(client, obj, namespace)
            applied = _apply(client, reference, obj)
            has_lost_status = reference.kind != CUSTOM_RESOURCE_DEFINITIONS and _has_lost_status(obj, applied)
            if has_lost_status and status:
                named = reference._replace(name=key_of(applied)[1])
                applied = patch(client, named, {"status": obj["status"]}, "merge", "status")
        except ApiError as error:
            raise ClusterError(failure(manifest, error), error.code) from None
        if has_lost_status and status is None:
            what = f"{reference.kind.singular}/{key_of(applied)[1]}"
            cure = "pass status=True to write it, or status=False to leave it out"
            warnings.warn(f"the status of {what} was not stored: {cure}", ClusterWarning, _CALLER)
        if reference.kind == CUSTOM_RESOURCE_DEFINITIONS:
            applied = wait(client, reference._replace(name=key_of(applied)[1]), "Established", "", False, 10)
        stored[id(manifest)] = applied
    return [stored[id(manifest)] for manifest in manifests]


def reference_to(client: BlockingClient, obj: Object, namespace: str) -> Reference:
    kind = find_kind(client, obj["kind"], obj["apiVersion"])
    return Reference(kind, str(dig(obj, "metadata", "namespace") or namespace), str(dig(obj, "metadata", "name") or ""))


def patch(
    client: BlockingClient, reference: Reference, body: object, how: PatchKind, subresource: str
) -> dict[str, Any]:
    if how not in _PATCH_TYPES:
        raise ValueError(f"type must be {' or '.join(map(repr, _PATCH_TYPES))}, not {how!r}")
    path = reference.path(named=True) + (f"/{subresource}" if subresource else "")
    try:
        patched: dict[str, Any] = client.request("PATCH", path, body, OPTIONS, content_type=_PATCH_TYPES[how])
    except NotFound:
        on_object(client, "GET", reference)
        raise NotFound(f"{reference.kind.plural} have no subresource {subresource!r}") from None
    if not subresource and how != "json" and isinstance(body, Mapping) and _has_lost_status(body, patched):
        what = f"{reference.kind.singular}/{reference.name}"
        warnings.warn(f"the status of {what} was not stored: use `patch_status`", ClusterWarning, _CALLER)
    return patched


def on_object(client: BlockingClient, method: str, reference: Reference, body: object = None) -> dict[str, Any]:
    try:
        answer: dict[str, Any] = client.request(method, reference.path(named=True), body)
    except NotFound:
        raise NotFound(absence(client, reference)) from None
    return answer


def _apply(client: BlockingClient, reference: Reference, obj: Object) -> Any:
    if not reference.name:
        return client.request("POST", reference.path(named=False), obj, OPTIONS)
    return client.request("PATCH", reference.path(named=True), obj, _FORCED, content_type=PatchType.APPLY)


def _has_lost_status(given: Object, stored: Object) -> bool:
    return not _is_part_of(given.get("status"), stored.get("status"))


def _is_part_of(part: object, whole: object) -> bool:
    """Generators leave empty values in a status, such as `loadBalancer: {}`. Those say nothing."""
    if isinstance(part, Mapping):
        return all(
            _is_part_of(value, whole.get(name) if isinstance(whole, Mapping) else None) for name, value in part.items()
        )
    return part == whole or not (part or whole) or part is None
