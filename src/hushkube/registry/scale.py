"""The `scale` subresource: a view of an object's replica count."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from hushkube.api.builtin.strategy import conform_body
from hushkube.api.kinds import SCALE
from hushkube.api.objects import Object, dig
from hushkube.api.patches import merge_patch
from hushkube.api.status import Conflict, InternalError, Invalid, Undecodable, invalid
from hushkube.api.strategy import PatchType, ScalePaths
from hushkube.registry.admission.chain import Admission
from hushkube.registry.call import Attributes, Call, Written
from hushkube.registry.catalog import Catalog, no_such_resource
from hushkube.registry.metadata import check_uid, fit_to_url
from hushkube.registry.reads import Reads
from hushkube.registry.writes import MAX_TRIES, Writes

_SHOWN = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")

_Write = Callable[[Call, Object], Awaitable[Written]]


class Scaling:
    """The verbs of a Scale, which read and write the replica count of the object that it is about."""

    def __init__(self, catalog: Catalog, reads: Reads, writes: Writes, admission: Admission) -> None:
        self._catalog = catalog
        self._reads = reads
        self._writes = writes
        self._admission = admission

    async def get(self, call: Call, not_before: int = 0) -> Object:
        paths = self._paths(call)
        obj = await self._reads.get(call.kind, *call.key, not_before)
        if dig(obj, *paths.wanted) is None:
            raise InternalError(f'the spec replicas field ".{".".join(paths.wanted)}" does not exist')
        return _scale_of(obj, paths)

    async def update(self, call: Call, body: object) -> Written:
        return await self._change(call, lambda _: body, self._merge)

    async def patch(self, call: Call, patch: object, how: PatchType) -> Written:
        def patched(old: Object) -> object:
            return self._catalog.strategy(call.kind).patch(old, patch, how)  # it has no lists, so any schema will do

        try:
            return await self._change(call, patched, self._merge)
        except Undecodable as error:
            raise error.of_patch(SCALE, call.name, patch) from None

    async def apply(self, call: Call, config: object, *, force: bool) -> Written:
        """The manager comes to own the replica count of the object itself."""

        async def write(call: Call, part: Object) -> Written:
            typed = {"apiVersion": call.kind.api_version, "kind": call.kind.name, **part}
            return await self._writes.apply(call, typed, force=force)

        return await self._change(call, lambda old: merge_patch(old, config), write)

    async def _merge(self, call: Call, part: Object) -> Written:
        return await self._writes.patch(call, part, PatchType.MERGE)

    async def _change(self, call: Call, change: Callable[[Object], object], write: _Write) -> Written:
        paths = self._paths(call)
        for _ in range(MAX_TRIES):
            old = _scale_of(await self._reads.get(call.kind, *call.key), paths)
            new = fit_to_url(call, conform_body(SCALE.api_version, SCALE.name, change(old)))
            check_uid(call, new["metadata"].get("uid"), old)
            revision = old["metadata"]["resourceVersion"]
            if new["metadata"].get("resourceVersion", revision) != revision:
                raise Conflict.stale(call.kind, call.name)
            with Attributes(call, "UPDATE", old) as attributes:
                new = await self._admission.review(attributes, new) or new
            try:
                part = _part(call.name, revision, paths, dig(new, "spec", "replicas") or 0)
                return Written(_scale_of((await write(call, part)).obj, paths))
            except Conflict as error:
                if error.has_cause("FieldManagerConflict"):
                    raise
        raise Conflict.stale(call.kind, call.name)

    def _paths(self, call: Call) -> ScalePaths:
        paths = self._catalog.strategy(call.kind).scale
        if paths is None:
            raise no_such_resource()
        return paths


def _part(name: str, revision: str, paths: ScalePaths, replicas: int) -> Object:
    """The fields of the object that scaling sets."""
    if replicas < 0:
        raise Invalid.of(SCALE, name, [invalid("spec.replicas", replicas, "must be greater than or equal to 0")])
    value: object = replicas
    for step in reversed(paths.wanted[1:]):
        value = {step: value}
    return {paths.wanted[0]: value, "metadata": {"name": name, "resourceVersion": revision}}


def _scale_of(obj: Object, paths: ScalePaths) -> Object:
    wanted = dig(obj, *paths.wanted)
    selector = paths.selector(obj)
    return {
        "kind": SCALE.name,
        "apiVersion": SCALE.api_version,
        "metadata": {name: obj["metadata"][name] for name in _SHOWN if name in obj["metadata"]},
        "spec": {"replicas": wanted} if wanted else {},
        "status": {"replicas": dig(obj, *paths.observed) or 0} | ({"selector": selector} if selector else {}),
    }
