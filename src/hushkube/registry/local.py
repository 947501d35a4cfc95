"""The in-process client: it calls the registry, and its informers look at the cache's own objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, T, key_of
from hushkube.api.status import Invalid
from hushkube.api.strategy import PatchType
from hushkube.auth.identity import AUTHENTICATED, MASTERS, User
from hushkube.client.informer import Informer
from hushkube.client.protocol import patch_failure
from hushkube.registry.call import Call
from hushkube.registry.catalog import no_such_resource
from hushkube.registry.registry import Registry
from hushkube.registry.selection import Selection
from hushkube.store.collection import Event
from hushkube.store.log import Fence


@dataclass
class _View:
    informer: Informer[Any]
    stop: Callable[[], None]
    holders: int = 0


_Views = dict[tuple[Kind[Any], str, str, str], _View]


@contextmanager
def local_client(registry: Registry, manager: str, term: Fence | None = None) -> Iterator[LocalClient]:
    """A client with every right, whose writes happen only while `term` holds. Its informers stop with the block."""
    views: _Views = {}
    try:
        yield LocalClient(registry, manager, f"system:{manager}", views, term)
    finally:
        for view in views.values():
            view.stop()


class LocalClient:
    """The Client of controllers, the scheduler and nodes that run in the server's own process."""

    def __init__(self, registry: Registry, manager: str, username: str, views: _Views, term: Fence | None) -> None:
        self._registry = registry
        self._manager = manager
        self._views = views
        self._term = term
        self._user = User(username, (MASTERS, AUTHENTICATED))
        self._calls = registry.env.metrics.counter(
            "hushkube_local_requests_total", "Calls by in-process clients.", "client", "verb", "resource"
        )

    def named(self, component: str) -> LocalClient:
        """A client that shares this one's informers, and that webhooks see under upstream's name for a controller."""
        username = f"system:serviceaccount:kube-system:{component}"
        return LocalClient(self._registry, self._manager, username, self._views, self._term)

    async def kinds(self) -> Sequence[Kind[Any]]:
        return [*self._registry.catalog.stored()]

    async def get(self, kind: Kind[T], namespace: str, name: str, subresource: str = "") -> T:
        await self._catch_up_if_shared()
        call = self._call("GET", kind, namespace, name, subresource)
        return cast(T, await self._registry.verbs(call).get(call))

    async def read(self, path: str, query: Mapping[str, str]) -> Object:
        group = path.removeprefix("/apis/").partition("/")[0]
        reader = self._registry.aggregated.get(group)
        if reader is None:
            raise no_such_resource()
        return await reader(self._user, path, query)

    async def list(self, kind: Kind[T], namespace: str = "", *, labels: str = "", fields: str = "") -> Sequence[T]:
        selection = self._registry.select(kind, self._call("LIST", kind, namespace).namespace, labels, fields)
        await self._catch_up_if_shared()
        return cast(Sequence[T], (await self._registry.reads.list(kind, selection)).items)

    async def create(self, kind: Kind[T], obj: Object) -> T:
        namespace = obj.get("metadata", {}).get("namespace") or "default"
        return cast(T, await self._registry.post(await self._throttled_call("POST", kind, namespace), obj))

    async def update(self, kind: Kind[T], obj: Object, subresource: str = "") -> T:
        call = await self._throttled_call("PUT", kind, *key_of(obj), subresource)
        return cast(T, (await self._registry.verbs(call).update(call, obj)).obj)

    async def patch(
        self,
        kind: Kind[T],
        namespace: str,
        name: str,
        patch: object,
        *,
        how: PatchType = PatchType.MERGE,
        subresource: str = "",
    ) -> T:
        call = await self._throttled_call("PATCH", kind, namespace, name, subresource)
        verbs = self._registry.verbs(call)
        try:
            if how == PatchType.APPLY:
                return cast(T, (await verbs.apply(call, patch, force=True)).obj)
            return cast(T, (await verbs.patch(call, patch, how)).obj)
        except Invalid as error:
            raise patch_failure(error) from None

    async def delete(self, kind: Kind[Any], namespace: str, name: str, options: Object | None = None) -> None:
        await self._registry.deletion.delete(await self._throttled_call("DELETE", kind, namespace, name), options or {})

    async def post(self, kind: Kind[Any], namespace: str, name: str, subresource: str, body: Object) -> Object:
        return await self._registry.post(await self._throttled_call("POST", kind, namespace, name, subresource), body)

    async def informer(self, kind: Kind[T], namespace: str = "", *, labels: str = "", fields: str = "") -> Informer[T]:
        key = (kind, namespace, labels, fields)
        if key not in self._views:
            self._call("WATCH", kind, namespace)
            selection = (
                self._registry.select(kind, namespace, labels, fields) if namespace or labels or fields else None
            )
            self._views[key] = self._whole_view(kind) if selection is None else self._partial_view(kind, selection)
        self._views[key].holders += 1
        return self._views[key].informer

    def release(self, informer: Informer[Any]) -> None:
        for key, view in [*self._views.items()]:
            if view.informer is informer:
                view.holders -= 1
            if not view.holders:
                self._views.pop(key).stop()

    def _whole_view(self, kind: Kind[Any]) -> _View:
        collection = self._registry.store[kind]
        informer = Informer(collection.objects)
        return _View(informer, collection.listen(lambda event: informer.changed(event.old, event.new)))

    def _partial_view(self, kind: Kind[Any], selection: Selection) -> _View:
        collection = self._registry.store[kind]
        objects = dict[str, dict[str, Object]]()
        informer = Informer(objects)

        def follow(event: Event) -> None:
            namespace, name = event.key
            new = event.new if event.new is not None and selection.matches(event.new) else None
            old = objects.get(namespace, {}).pop(name, None)
            if new is not None:
                objects.setdefault(namespace, {})[name] = new
            if old is not None or new is not None:
                informer.changed(old, new)

        for obj in collection.within(selection.scope):
            follow(Event(0, key_of(obj), None, obj))
        return _View(informer, collection.listen(follow, selection.scope))

    async def _throttled_call(
        self, verb: str, kind: Kind[Any], namespace: str, name: str = "", subresource: str = ""
    ) -> Call:
        await self._registry.write_throttle.wait()
        if self._term is None:  # a leader decides from its cache, and is woken again by what that has yet to show
            await self._catch_up_if_shared()
        return self._call(verb, kind, namespace, name, subresource)

    async def _catch_up_if_shared(self) -> None:
        if self._registry.store.is_shared:
            await self._registry.store.catch_up()

    def _call(self, verb: str, kind: Kind[Any], namespace: str, name: str = "", subresource: str = "") -> Call:
        self._calls[self._user.name, verb, kind.plural] += 1
        namespace = namespace if kind.namespaced else ""
        return Call(self._user, kind, namespace, name, subresource, self._manager, in_process=True, term=self._term)
