"""The `scale` subresource: a view of an object's replica count."""

from __future__ import annotations

from collections.abc import Callable

from hushkube.api.builtin import conform_body
from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, dig
from hushkube.api.patches import json_patch, merge_patch
from hushkube.api.rules import PatchType, ScalePaths
from hushkube.api.status import Conflict, InternalError, Invalid, invalid
from hushkube.registry.admission.chain import Admission
from hushkube.registry.call import Attempt, Call
from hushkube.registry.catalog import Catalog, no_such_resource
from hushkube.registry.metadata import accept, check_uid
from hushkube.registry.reads import Reads
from hushkube.registry.writes import MAX_TRIES, Writes

SCALE: Kind[Object] = Kind("autoscaling", "v1", "scale", "Scale")
_SHOWN = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")


class Scaling:
    def __init__(self, catalog: Catalog, reads: Reads, writes: Writes, admission: Admission) -> None:
        self._catalog, self._reads, self._writes, self._admission = catalog, reads, writes, admission

    async def get(self, call: Call) -> Object:
        paths, obj = self._paths(call), await self._reads.get(call.kind, *call.key)
        if dig(obj, *paths.wanted) is None:
            raise InternalError(f'the spec replicas field ".{".".join(paths.wanted)}" does not exist')
        return _scale_of(obj, paths)

    async def update(self, call: Call, body: object) -> Object:
        return await self._change(call, lambda _: body)

    async def patch(self, call: Call, patch: object, how: PatchType) -> Object:
        # A Scale has no lists, so the other three kinds of patch all come to a merge.
        return await self._change(call, lambda old: (json_patch if how == PatchType.JSON else merge_patch)(old, patch))

    async def _change(self, call: Call, change: Callable[[Object], object]) -> Object:
        paths = self._paths(call)
        for _ in range(MAX_TRIES):
            old = _scale_of(await self._reads.get(call.kind, *call.key), paths)
            new = accept(call, conform_body(SCALE.api_version, SCALE.name, change(old)))
            check_uid(call, new["metadata"].get("uid"), old)
            revision = old["metadata"]["resourceVersion"]
            if new["metadata"].get("resourceVersion", revision) != revision:
                raise Conflict.stale(call.kind, call.name)
            with Attempt(call, "UPDATE", old) as attempt:
                new = await self._admission.review(attempt, new) or new
            try:
                return _scale_of(await self._set(call, paths, dig(new, "spec", "replicas") or 0, revision), paths)
            except Conflict:
                continue
        raise Conflict.stale(call.kind, call.name)

    async def _set(self, call: Call, paths: ScalePaths, replicas: int, revision: str) -> Object:
        if replicas < 0:
            raise Invalid.of(
                SCALE, call.name, [invalid("spec.replicas", replicas, "must be greater than or equal to 0")]
            )
        patch: object = replicas
        for name in reversed(paths.wanted[1:]):
            patch = {name: patch}
        patch = {paths.wanted[0]: patch, "metadata": {"resourceVersion": revision}}
        return await self._writes.patch(call, patch, PatchType.MERGE)

    def _paths(self, call: Call) -> ScalePaths:
        if (paths := self._catalog.rules(call.kind).scale) is None:
            raise no_such_resource()
        return paths


def _scale_of(obj: Object, paths: ScalePaths) -> Object:
    wanted, selector = dig(obj, *paths.wanted), paths.selector(obj)
    return {
        "kind": SCALE.name,
        "apiVersion": SCALE.api_version,
        "metadata": {name: obj["metadata"][name] for name in _SHOWN if name in obj["metadata"]},
        "spec": {"replicas": wanted} if wanted else {},
        "status": {"replicas": dig(obj, *paths.observed) or 0} | ({"selector": selector} if selector else {}),
    }
