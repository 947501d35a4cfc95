"""The loop around every plan: watch, queue keys, perform actions, and report what fails."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, TypeVar

from hushkube.api.kinds import PODS, Kind
from hushkube.api.objects import Key, Object, T, key_of
from hushkube.api.status import AlreadyExists, ApiError, Conflict, Forbidden, NotFound
from hushkube.base.env import Env
from hushkube.client.events import Recorder
from hushkube.client.informer import Informer
from hushkube.client.protocol import Client
from hushkube.client.workqueue import WorkQueue
from hushkube.controllers.framework.actions import (
    Action,
    Create,
    Delete,
    Patch,
    Recheck,
    RecordEvent,
    Update,
    Write,
    WriteWithEvents,
)
from hushkube.controllers.framework.settings import ControllerSettings

K = TypeVar("K", bound=Hashable)
U = TypeVar("U", bound=Object)

MAX_BATCH = 128
"""At most this many writes for one key are under way at once."""

UNPACED_ENTRIES = 100
SECONDS_PER_ENTRY = 0.0001
"""After a pass over more entries than the above, a key rests this long for each."""

_HAS_EVENT = "An event tells of this error."
_resyncing = ContextVar("resyncing", default=False)


@asynccontextmanager
async def afterwards(step: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Take a step after a block, also if it fails. Unlike `finally`, this does not hold up a cancellation."""
    try:
        yield
    except Exception:
        await step()
        raise
    await step()


class Loop(Generic[K]):
    """A work queue with its informers and its event recorder. A subclass says what its keys are and handles them."""

    component: str
    """The name under which it writes."""
    queue_name = ""
    """The `name` label of its queue's metrics, which must not change. If empty, it is the name of the class."""

    def __init__(self, client: Client, env: Env, settings: ControllerSettings) -> None:
        self.client = client
        self.env = env
        self.settings = settings
        self.queue: WorkQueue[K] = WorkQueue(self.queue_name or type(self).__name__, env)
        self._cleanup = ExitStack()
        self._has_started = False
        self._many_pods: Informer[Any] | None = None  # their informer, if it was large at the start
        self._deferred: list[Callable[[], Awaitable[None]]] = []
        self._recorder = Recorder(self.component, client, env)
        self.background_tasks: list[Callable[[], Coroutine[Any, Any, None]]] = [self._recorder.run]
        """What runs beside the queue. `start` may add to it."""
        self._resync_only: set[K] = set()  # queued by a resync and by nothing else
        self._repairs = env.metrics.counter(
            "hushkube_resync_repairs_total", "Writes that only a resync brought about.", "controller"
        )

    async def start(self) -> None:
        """Begin to watch."""

    async def handle(self, key: K) -> None:
        raise NotImplementedError

    def subject(self, key: K) -> Object | None:
        """The object that gets an event when handling the key fails."""
        return None

    def all_keys(self) -> Iterable[K]:
        """What a resync goes through."""
        return ()

    def invalidate(self, key: K) -> None:
        """Drop whatever has been derived from the cache for this key."""

    async def run(self) -> None:
        with self._cleanup:
            await self.start()
            self._has_started = True
            for step in self._deferred:
                await step()
            async with asyncio.TaskGroup() as tasks:
                for run_task in self.background_tasks:
                    tasks.create_task(run_task())
                if self.settings.resync_seconds is not None:
                    tasks.create_task(self._resync(self.settings.resync_seconds))
                await self.queue.run(self._handle, on_failure=self._report_failure)

    async def informer(self, kind: Kind[U]) -> Informer[U]:
        """The shared informer of a kind, which is released when the controller stops."""
        informer = await self.client.informer(kind)
        self._cleanup.callback(self.client.release, informer)
        if kind is PODS and informer.is_large:
            self._many_pods = informer
        return informer

    def subscribe(self, informer: Informer[U], handler: Callable[[U | None, U | None], None]) -> None:
        """Call `handler` for each object there is and for each change, until the controller stops.

        Of very many pods it hears only after `start`, in turns, and before any key is handled.
        """
        self._cleanup.callback(informer.unsubscribe, handler)
        if informer is self._many_pods and not self._has_started:
            self._deferred.append(partial(informer.subscribe_in_turns, handler))
        else:
            informer.subscribe(handler)

    def prepare_index(self, informer: Informer[U], values_of: Callable[[U], Iterable[Hashable]]) -> None:
        """For `start`. An index of very many pods is then made in turns, and not at its first use."""
        if informer is self._many_pods:
            self._deferred.append(partial(informer.index_in_turns, values_of))

    def enqueue(self, key: K) -> None:
        self._resync_only.discard(key)
        self.queue.add(key)

    async def fetch(self, kind: Kind[U], namespace: str, name: str) -> U | None:
        """Ask the server. The caches of two kinds can lag behind each other, so only this proves an absence."""
        try:
            return await self.client.get(kind, namespace, name)
        except NotFound:
            return None

    async def perform(self, key: K, actions: Iterable[Action]) -> None:
        """In order, up to the first failure."""
        for action in list(actions):  # a plan reads live views, so it must end before the first await
            match action:
                case RecordEvent():
                    self._recorder.record(*action)
                case Recheck(at):
                    self.queue.add_after(key, at - self.env.clock.now())
                case WriteWithEvents():
                    await self._write_with_events(action)
                case _:
                    await self._write(action)

    async def perform_together(self, key: K, plans: Sequence[Iterable[Action]]) -> None:
        """Perform independent plans side by side, so that they share commits. One's failure stops no other."""
        if len(plans) == 1:
            return await self.perform(key, plans[0])
        failure = None
        for first in range(0, len(plans), MAX_BATCH):
            batch = (self.perform(key, plan) for plan in plans[first : first + MAX_BATCH])
            outcomes = await asyncio.gather(*batch, return_exceptions=True)
            errors = [outcome for outcome in outcomes if outcome is not None]
            if errors:
                failure = errors[0]
        if failure is not None:
            raise failure
        return None

    async def pace(self, entries: int) -> None:
        """End a pass that had to go through a whole list, such as a Service's addresses.

        The changes that come meanwhile share the next pass. So such passes take a fixed share of the time at most,
        however long the list is, and a change after a quiet time is not delayed.
        """
        if entries > UNPACED_ENTRIES:
            with self.env.clock.hold():
                await self.env.clock.real.sleep(entries * SECONDS_PER_ENTRY)

    async def _write_with_events(self, action: WriteWithEvents) -> None:
        try:
            await self._write(action.write)
        except ApiError as error:
            if not isinstance(error, Conflict | AlreadyExists) and not error.has_cause("NamespaceTerminating"):
                self._recorder.record(*action.failed._replace(message=action.failed.message + error.message))
                error.add_note(_HAS_EVENT)
            raise
        if action.done is not None:
            self._recorder.record(*action.done)

    async def _write(self, write: Write) -> None:
        if _resyncing.get():
            self._repairs[self.component,] += 1
        match write:
            case Create(kind, obj):
                await self.client.create(kind, obj)
            case Update(kind, obj, subresource):
                await self.client.update(kind, obj, subresource)
            case Patch(kind, obj, changes, subresource, how):
                guarded = {**changes, "metadata": {**changes.get("metadata", {}), "uid": obj["metadata"]["uid"]}}
                with suppress(NotFound):
                    await self.client.patch(kind, *key_of(obj), guarded, how=how, subresource=subresource)
            case Delete(kind, obj):
                with suppress(NotFound):
                    await self.client.delete(kind, *key_of(obj), _delete_options(write))

    async def _handle(self, key: K) -> None:
        if key in self._resync_only:
            self._resync_only.remove(key)
            _resyncing.set(True)  # each key is handled in a task, and so a context, of its own
            self.invalidate(key)
        try:
            await self.handle(key)
        except Forbidden as error:
            if not error.has_cause("NamespaceTerminating"):
                raise

    def _report_failure(self, key: K, error: Exception) -> None:
        obj = self.subject(key)
        if obj is not None and _HAS_EVENT not in getattr(error, "__notes__", ()):
            self._recorder.record(obj, "Warning", "FailedSync", str(error) or repr(error))

    async def _resync(self, seconds: float) -> None:
        while True:
            await self.env.clock.real.sleep(seconds * self.env.random.uniform(1.0, 1.2))
            for key in list(self.all_keys()):
                self._resync_only.add(key)
                self.queue.add(key)
                await self.env.clock.real.sleep(0.001)


class Controller(Loop[Key], Generic[T]):
    """Handles the objects of one kind, each when it changes."""

    kind: Kind[T]
    objects: Informer[T]

    def plan(self, obj: T) -> Iterable[Action]:
        raise NotImplementedError

    async def sync(self, obj: T) -> None:
        """Override this in place of `plan` to decide in several steps."""
        await self.perform(key_of(obj), self.plan(obj))

    def concerns(self, old: T | None, new: T) -> bool:
        """Whether a change can call for any action."""
        return True

    def forget(self, obj: T) -> None:
        """The object is gone."""

    async def start(self) -> None:
        self.objects = await self.informer(self.kind)
        self.subscribe(self.objects, self._changed)

    def listen_while_any(self, informer: Informer[U], handler: Callable[[U | None, U | None], None]) -> None:
        """Call `handler` for each change of another kind, but only while there are objects of the controller's own."""
        count = 0

        def own_changed(old: T | None, new: T | None) -> None:
            nonlocal count
            if old is None:
                count += 1
                if count == 1:
                    informer.listen(handler)
            elif new is None:
                count -= 1
                if not count:
                    informer.unsubscribe(handler)

        self._cleanup.callback(informer.unsubscribe, handler)
        self.subscribe(self.objects, own_changed)

    async def handle(self, key: Key) -> None:
        obj = self.objects.get(*key)
        if obj is not None:
            await self.sync(obj)

    def subject(self, key: Key) -> Object | None:
        return self.objects.get(*key)

    def all_keys(self) -> Iterable[Key]:
        return (key_of(obj) for obj in self.objects if self.concerns(None, obj))

    def _changed(self, old: T | None, new: T | None) -> None:
        if new is not None:
            if self.concerns(old, new):
                self.enqueue(key_of(new))
        elif old is not None:
            self.queue.cancel_timer(key_of(old))
            self.forget(old)


def _delete_options(delete: Delete) -> Object:
    preconditions = ("uid", "resourceVersion") if delete.if_unchanged else ("uid",)
    options: dict[str, Any] = {"preconditions": {name: delete.obj["metadata"][name] for name in preconditions}}
    if delete.at_once:
        options["gracePeriodSeconds"] = 0
    return options | {"propagationPolicy": delete.propagation}
