"""Watching every kind that the server has, as custom and aggregated kinds come and go."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from hushkube.api.kinds import API_SERVICES, CUSTOM_RESOURCE_DEFINITIONS, EVENTS, PODS, Kind
from hushkube.api.objects import EMPTY, Object
from hushkube.client.informer import Informer
from hushkube.client.workqueue import WorkQueue
from hushkube.controllers.framework.controller import Loop

SYNC_TIMEOUT_SECONDS = 10.0
"""After this long, work goes on without the kinds that cannot be listed."""

Handler = Callable[[Object | None, Object | None], None]


class WatchedKind(NamedTuple):
    """A kind, its informer, and the handler that is subscribed to it."""

    kind: Kind[Any]
    informer: Informer[Any]
    handler: Handler


def _is_wanted(kind: Kind[Any]) -> bool:
    return "watch" in kind.verbs and EVENTS not in (kind, kind.stored_as)


class DynamicInformers:
    """An informer for each kind that the server has, except events, which are many and own nothing."""

    def __init__(
        self,
        loop: Loop[Any],
        handler: Callable[[Kind[Any], Object | None, Object | None], None],
        on_new_kind: Callable[[Kind[Any]], None] = lambda _: None,
    ) -> None:
        self._loop = loop
        self._handler = handler
        self._on_new_kind = on_new_kind
        self._unopened: set[str] | None = None  # of the resources that were served when they were last listed
        self._queue: WorkQueue[str] = WorkQueue(f"{type(loop).__name__}Kinds", loop.env)
        self._synced = asyncio.Event()
        self._replaying = asyncio.Lock()  # held while the handler hears of very many pods, in turns
        self.by_resource: dict[str, WatchedKind] = {}
        self.by_name: dict[tuple[str, str], WatchedKind] = {}
        """By group and kind."""

    async def run(self) -> None:
        """Each kind is opened by itself, so one that cannot be listed holds up no other."""
        client = self._loop.client
        definitions = await client.informer(CUSTOM_RESOURCE_DEFINITIONS)
        api_services = await client.informer(API_SERVICES)
        try:
            self._queue.add("")
            definitions.subscribe(self._definition_changed)
            api_services.subscribe(self._api_service_changed)
            await self._queue.run(self._refresh)
        finally:
            definitions.unsubscribe(self._definition_changed)
            api_services.unsubscribe(self._api_service_changed)
            client.release(definitions)
            client.release(api_services)
            for resource in list(self.by_resource):
                self._close(resource)

    async def wait_for_sync(self) -> None:
        """Wait until the informers of the kinds that were served at the start have synced."""
        if not self._synced.is_set():
            with suppress(TimeoutError):
                async with self._loop.env.clock.real.timeout(SYNC_TIMEOUT_SECONDS):
                    await self._synced.wait()
            self._synced.set()
        if self._replaying.locked():  # however long it takes, or an owner would seem to have no pods
            async with self._replaying:
                pass

    def _definition_changed(self, old: Object | None, new: Object | None) -> None:
        resource = (new or old or EMPTY)["metadata"]["name"]
        if new is None:  # a successor of the same name has another informer
            self._close(resource)
        self._queue.add(resource)

    def _api_service_changed(self, old: Object | None, new: Object | None) -> None:
        if old is not None and "service" in old["spec"] and (new is None or new["spec"] != old["spec"]):
            for resource, entry in [*self.by_resource.items()]:
                if f"{entry.kind.version}.{entry.kind.group}" == old["metadata"]["name"]:
                    self._close(resource)
        if any(each is not None and "service" in each["spec"] for each in (old, new)):
            self._queue.add("")

    async def _refresh(self, resource: str) -> None:
        """Bring one resource up to date, or with "" the list of them."""
        if resource:
            await self._reopen(resource)
        else:
            await self._list()
        if self._unopened is not None:
            self._unopened.discard(resource)
            if not self._unopened:
                self._synced.set()

    async def _list(self) -> None:
        served = {kind.resource: kind for kind in await self._loop.client.kinds() if _is_wanted(kind)}
        self._unopened = served.keys() - self.by_resource.keys()
        # Pods come last, so that their owners are known by then and each need not be looked at again.
        for resource in sorted(served.keys() | self.by_resource.keys(), key=lambda name: (name == PODS.resource, name)):
            if not self._is_open_as(resource, served.get(resource)):
                self._queue.add(resource)

    async def _reopen(self, resource: str) -> None:
        plural, _, group = resource.partition(".")
        kind = await self._loop.client.find_kind(group, plural=plural)
        if self._is_open_as(resource, kind):
            return
        self._close(resource)
        if kind is not None and _is_wanted(kind):
            entry = WatchedKind(kind, await self._loop.client.informer(kind), partial(self._handler, kind))
            self.by_resource[resource] = self.by_name[kind.group, kind.name] = entry
            if resource == PODS.resource and entry.informer.is_large:
                async with self._replaying:
                    await entry.informer.subscribe_in_turns(entry.handler)
            else:
                entry.informer.subscribe(entry.handler)
            self._on_new_kind(kind)

    def _is_open_as(self, resource: str, kind: Kind[Any] | None) -> bool:
        entry = self.by_resource.get(resource)
        return entry is not None and kind is not None and entry.kind == kind and entry.kind.name == kind.name

    def _close(self, resource: str) -> None:
        entry = self.by_resource.pop(resource, None)
        if entry:
            self.by_name.pop((entry.kind.group, entry.kind.name), None)
            entry.informer.unsubscribe(entry.handler)
            self._loop.client.release(entry.informer)
