"""Create, update, patch and apply."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, TypeVar

from hushkube.api.managedfields.entries import differ_only_in_time
from hushkube.api.objects import Object, share, timestamp, with_metadata
from hushkube.api.status import AlreadyExists, Conflict, FieldError, Invalid, NotFound, Unavailable, Undecodable
from hushkube.api.strategy import Lengthy, Loopback, PatchType, Strategy, Writer, must_be_brief
from hushkube.base.env import Env
from hushkube.registry.admission.chain import Admission
from hushkube.registry.call import Attributes, Call, Written
from hushkube.registry.catalog import Catalog
from hushkube.registry.managed_fields import VersionedFieldManager
from hushkube.registry.metadata import (
    check_no_revision,
    check_revision,
    check_type,
    check_uid,
    fit_to_url,
    keep_system_fields,
    without_system_fields,
)
from hushkube.registry.traits import traits_of
from hushkube.registry.versions import Versions
from hushkube.store.cache import Store
from hushkube.store.log import Condition, Fenced, Stale

R = TypeVar("R")

MAX_TRIES = 32
"""How often a write starts again because its object changed under it, or its generated name was taken."""
OPTIMISTIC_TRIES = 8
"""How many of those tries a write that may wait for a webhook makes without its key's lock."""


class Writes:
    """The write path: conform, track fields, mutate, prepare, validate, admit and commit."""

    def __init__(self, store: Store, catalog: Catalog, versions: Versions, admission: Admission, env: Env) -> None:
        self._store = store
        self._catalog = catalog
        self._versions = versions
        self._admission = admission
        self._env = env
        self._field_manager = VersionedFieldManager(catalog, versions)
        self._lengthy_turn = asyncio.Lock()
        self._noops = env.metrics.counter("hushkube_noop_writes_total", "Writes that changed nothing.", "resource")

    async def create(self, call: Call, body: object) -> Object:
        strategy = self._catalog.strategy(call.kind)
        check_type(call, body)
        new = without_system_fields(fit_to_url(call, strategy.conform(body, None)))
        new = strategy.track(new, None, self._writer(call))
        for tries in range(MAX_TRIES):
            name = new["metadata"].get("name", "")
            call.name = name
            try:
                return await self._insert(call, strategy, new)
            except Fenced:
                await self._back_off(call, tries)
            except Stale:
                if name or not new["metadata"].get("generateName"):
                    raise self._exists(call) from None
        raise AlreadyExists(f"no free name was found for the prefix {new['metadata']['generateName']!r}: try again")

    async def update(self, call: Call, body: object) -> Written:
        check_type(call, body)

        async def propose(strategy: Strategy, old: Object | None) -> Object:
            new = fit_to_url(call, strategy.conform(body, old))
            if old is not None:
                check_uid(call, new["metadata"].get("uid"), old)
            elif call.subresource or not traits_of(call.kind).created_by_put:
                raise NotFound.of(call.kind, call.name)
            return await self._field_manager.track(call.kind, new, old, self._writer(call))

        return await self._write(call, propose)

    async def patch(self, call: Call, patch: object, how: PatchType) -> Written:
        strategy = self._catalog.strategy(call.kind)

        def patched(old: Object) -> object:
            body = strategy.patch(old, patch, how)
            check_type(call, body)
            return body

        try:
            return Written(await self.modify(call, patched))
        except Undecodable as error:
            raise error.of_patch(call.kind, call.name, patch) from None

    async def modify(self, call: Call, change: Callable[[Any], object]) -> Object:
        """Update an object to what a function makes of it. The function may be called more than once."""

        async def propose(strategy: Strategy, old: Object | None) -> Object:
            if old is None:
                raise NotFound.of(call.kind, call.name)
            new = fit_to_url(call, strategy.conform(change(old), old))
            return await self._field_manager.track(call.kind, _at_revision_of(old, new), old, self._writer(call))

        return (await self._write(call, propose)).obj

    async def apply(self, call: Call, config: object, *, force: bool) -> Written:
        check_type(call, config)

        async def propose(strategy: Strategy, old: Object | None) -> Object:
            if old is None and call.subresource:
                raise NotFound.of(call.kind, call.name)
            new = fit_to_url(
                call, await self._field_manager.apply(call.kind, old, config, self._writer(call), force=force)
            )
            uid = new["metadata"].get("uid")
            if old is None and uid:
                raise Conflict.of(call.kind, call.name, f"uid mismatch: the object gives UID {uid}, and none exists")
            return new if old is None else _at_revision_of(old, new)

        return await self._write(call, propose)

    async def guaranteed_update(self, call: Call, step: Callable[[Any], Awaitable[R]]) -> R:
        """Run a step on the stored object, or on None, and again if its commit finds that the object has changed."""
        # A write that waits for a webhook must not hold up others, so it takes the lock only after conflicts.
        waits = self._admission.may_wait(call) or not self._versions.is_plain(call.kind)
        for tries in range(MAX_TRIES):
            lock: AbstractAsyncContextManager[None]
            is_optimistic = waits and tries < OPTIMISTIC_TRIES
            lock = nullcontext() if is_optimistic else self._store.lock(call.kind, call.key)
            async with lock:
                await self._store.catch_up_unless_shared()
                try:
                    return await step(self._store[call.kind].get(*call.key))
                except Stale:
                    continue
                except Fenced:
                    await self._back_off(call, tries)
        raise Conflict.stale(call.kind, call.name)

    async def commit(
        self, call: Call, stored: Object | None, new: Object, conditions: Sequence[Condition] = ()
    ) -> Object:
        """Store `new`, which is in the call's version, in place of `stored`. Raises Stale or Fenced."""
        value = await self._versions.to_stored(call.kind, new)
        if call.dry_run:
            if stored is None and self._store[call.kind].get(*call.key):
                raise Stale(call.name)
            return new
        # Python holds 1, 1.0 and True equal, and `share` does not.
        if stored is not None and value == stored and share(value, stored) is stored:
            self._noops[call.kind.resource,] += 1
            call.changed_nothing = True
            return new
        if call.before_commit is not None:
            await call.before_commit(call.kind, call.key, stored)
        revision = await self._store.commit(call.kind, call.key, stored, value, _with_term(call, conditions))
        return with_metadata(new, resourceVersion=str(revision))

    async def remove(self, call: Call, stored: Object) -> int:
        """Raises Stale or Fenced."""
        if call.before_commit is not None:
            await call.before_commit(call.kind, call.key, stored)
        return await self._store.commit(call.kind, call.key, stored, None, _with_term(call, ()))

    async def _back_off(self, call: Call, tries: int) -> None:
        """Another server has changed what a write relied on. It may try again after a pause, if it still leads."""
        if call.term is not None and not self._store.holds(call.term):
            raise Unavailable("this server no longer leads, so its controllers may not write")
        if tries == MAX_TRIES - 1:
            raise Conflict.of(call.kind, call.name, "other servers keep changing what it depends on; try again")
        await self._env.clock.real.sleep(self._env.backoff(tries + 1, 0.002, 0.25))

    async def _write(self, call: Call, propose: Callable[[Strategy, Object | None], Awaitable[Object]]) -> Written:
        async def step(stored: Object | None) -> Written:
            strategy = self._catalog.strategy(call.kind)
            shown = stored or self._catalog.shown(call.kind).get(*call.key)  # one that is not stored is so from now on
            if shown is None:
                new = with_metadata(without_system_fields(await propose(strategy, None)), resourceVersion=None)
                self._admission.authorize_creation(call)
                return Written(await self._insert(call, strategy, new), created=True)
            old = await self._versions.show(call.kind, shown)
            return Written(await self._replace(call, strategy, await propose(strategy, old), old, stored))

        return await self.guaranteed_update(call, step)

    async def _insert(self, call: Call, strategy: Strategy, new: Object) -> Object:
        with Attributes(call, "CREATE", None) as attributes:
            new = await self._admission.mutate(attributes, new)
            metadata = new["metadata"]
            env = self._env
            name = metadata.get("name")
            if not name and metadata.get("generateName"):
                name = env.generate_name(metadata["generateName"])
            system_fields = {"uid": env.new_uid(), "creationTimestamp": timestamp(env.clock.now())}
            new = with_metadata(without_system_fields(new), name=name or None, **system_fields)
            call.name = name or ""
            new = strategy.prepare(new, None, "")
            new = self._admission.allocate(attributes, new)
            call.name = new["metadata"].get("name", "")  # a kind may name its objects itself
            new = self._store.siblings.share(new)
            await self._validate(attributes, strategy, new, "")
            if not call.dry_run:
                check_no_revision(new)
            if self._is_only_shown(call):
                raise Stale(call.name)
            return await self.commit(call, None, new, attributes.conditions)

    async def _replace(self, call: Call, strategy: Strategy, new: Object, old: Object, stored: Object | None) -> Object:
        check_revision(call, new, old)
        subresource = "" if call.subresource == "scale" else call.subresource
        with Attributes(call, "UPDATE", old) as attributes:
            given = keep_system_fields(new, old)
            new = await self._admission.mutate(attributes, given)
            new = strategy.prepare(new if new is given else keep_system_fields(new, old), old, subresource)
            new = self._admission.allocate(attributes, new)
            new = _unless_only_restamped(new, old)
            await self._validate(attributes, strategy, new, subresource)
            if call.dry_run or stored is None or not is_released(call, new):
                return await self.commit(call, stored, new, attributes.conditions)
            await self.remove(call, stored)
            return new

    async def _validate(self, attributes: Attributes, strategy: Strategy, new: Object, subresource: str) -> None:
        call = attributes.call
        faults = _faults_if_brief(strategy, new, attributes.old, subresource)
        if faults is None:
            faults = await self._lengthy_faults(strategy, new, attributes.old, subresource)
        if faults and call.in_process:
            faults = [fault for fault in faults if not isinstance(fault, Loopback)]  # only users may not point there
        if faults:
            raise Invalid.of(call.kind, call.name, faults)
        if call.warnings is not None and not subresource:
            call.warn(*strategy.warnings(new, attributes.old))
        await self._admission.validate(attributes, new)

    async def _lengthy_faults(
        self, strategy: Strategy, new: Object, old: Object | None, part: str
    ) -> Sequence[FieldError]:
        """Lengthy validations go to a thread, one at a time, so that the event loop keeps its share of the CPU."""
        await self._lengthy_turn.acquire()
        validation = asyncio.get_running_loop().run_in_executor(None, strategy.validate, new, old, part)
        # A thread goes on when its client hangs up, so the turn ends with the thread and not with the request.
        validation.add_done_callback(lambda _: self._lengthy_turn.release())
        return await asyncio.shield(validation)

    def _is_only_shown(self, call: Call) -> bool:
        shown = self._catalog.shown(call.kind)
        return shown.get(*call.key) is not None and self._store[call.kind].get(*call.key) is None

    def _exists(self, call: Call) -> AlreadyExists:
        error = AlreadyExists.of(call.kind, call.name)
        holder = self._store[call.kind].get(*call.key)
        if holder is not None and "deletionTimestamp" in holder["metadata"]:
            return AlreadyExists(f"object is being deleted: {error.message}", error.details)
        return error

    def _writer(self, call: Call) -> Writer:
        return Writer(call.manager, call.subresource, timestamp(self._env.clock.now()))


def is_released(call: Call, obj: Object) -> bool:
    """Whether an object has been deleted and nothing holds it any more."""
    metadata = obj["metadata"]
    if "deletionTimestamp" not in metadata or metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds"):
        return False
    return not traits_of(call.kind).is_held(obj)


def _faults_if_brief(strategy: Strategy, new: Object, old: Object | None, part: str) -> Sequence[FieldError] | None:
    token = must_be_brief.set(True)
    try:
        return strategy.validate(new, old, part)
    except Lengthy:
        return None
    finally:
        must_be_brief.reset(token)


def _with_term(call: Call, conditions: Sequence[Condition]) -> Sequence[Condition]:
    return conditions if call.term is None else (call.term, *conditions)


def _unless_only_restamped(new: Object, old: Object) -> Object:
    """Allocation or a webhook may have undone all that a manager changed. Then its entry keeps its time."""
    if not {**new, "metadata": old["metadata"]}.items() <= old.items():
        return new
    stored = old["metadata"].get("managedFields")
    given = new["metadata"].get("managedFields")
    if given is stored or not differ_only_in_time(given or (), stored or ()):
        return new
    unstamped = with_metadata(new, managedFields=stored)
    return unstamped if share(unstamped, old) is old else new


def _at_revision_of(old: Object, new: Object) -> Object:
    """A patch that drops the resourceVersion applies to whichever is current."""
    if "resourceVersion" in new["metadata"]:
        return new
    return with_metadata(new, resourceVersion=old["metadata"]["resourceVersion"])
