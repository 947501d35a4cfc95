"""The in-process client: it calls the registry, and its informers look at the cache's own objects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from hushkube.api.kinds import Kind, precedence
from hushkube.api.objects import Object, T, key_of
from hushkube.api.status import Invalid, Unavailable
from hushkube.api.strategy import PatchType
from hushkube.auth.identity import AUTHENTICATED, MASTERS, User
from hushkube.client.informer import Informer, by_node
from hushkube.client.protocol import Client, patch_failure
from hushkube.registry.call import Call
from hushkube.registry.catalog import no_such_resource
from hushkube.registry.extensions import Extension
from hushkube.registry.registry import Registry
from hushkube.registry.selection import Selection
from hushkube.store.collection import Event
from hushkube.store.log import Fence

EXTENSION_LIST_SECONDS = 30
"""How long an informer waits for its first list from an extension server."""


@dataclass
class _View:
    informer: Informer[Any]
    stop: Callable[[], None]
    holders: int = 0


_ViewKey = tuple[Kind[Any], str, str, str]


class _Views(dict[_ViewKey, _View]):
    """By kind, namespace, labels and fields."""

    def __init__(self) -> None:
        self.key_of: dict[Informer[Any], _ViewKey] = {}


@contextmanager
def local_client(registry: Registry, manager: str, term: Fence | None = None) -> Iterator[LocalClient]:
    """A client with every right, whose writes happen only while `term` holds. Its informers stop with the block."""
    views = _Views()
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
        catalog = self._registry.catalog
        found = {kind.resource: kind for kind in catalog.stored()}
        for extension in sorted(catalog.extensions.values(), key=_preference):
            for kind in extension.kinds():
                found.setdefault(kind.resource, kind)
        return [*found.values()]

    async def find_kind(self, group: str, *, plural: str = "", name: str = "") -> Kind[Any] | None:
        catalog = self._registry.catalog
        extensions = (each for key, each in catalog.extensions.items() if key[0] == group)
        return catalog.find_stored(group, plural=plural, name=name) or _first_named(extensions, plural, name)

    async def undiscovered(self) -> Sequence[str]:
        return [each.api_version for each in self._registry.catalog.extensions.values() if each.resources is None]

    async def get(self, kind: Kind[T], namespace: str, name: str, subresource: str = "") -> T:
        remote = self._remote(kind)
        if remote:
            return await remote.get(kind, namespace, name, subresource)
        await self._catch_up_if_shared()
        call = self._call("GET", kind, namespace, name, subresource)
        return cast(T, await self._registry.verbs(call).get(call))

    async def read(self, path: str, query: Mapping[str, str]) -> Object:
        group, _, rest = path.removeprefix("/apis/").partition("/")
        extensions = self._registry.catalog.extensions
        of_group = [extension for key, extension in extensions.items() if key[0] == group]
        if of_group and not rest:
            return {"preferredVersion": {"version": min(of_group, key=_preference).spec["version"]}}
        extension = extensions.get((group, rest.partition("/")[0]))
        if extension is None:
            raise no_such_resource()
        return await _client_of(extension).read(path, query)

    async def list(self, kind: Kind[T], namespace: str = "", *, labels: str = "", fields: str = "") -> Sequence[T]:
        remote = self._remote(kind)
        if remote:
            return await remote.list(kind, namespace, labels=labels, fields=fields)
        selection = self._registry.select(kind, self._call("LIST", kind, namespace).namespace, labels, fields)
        await self._catch_up_if_shared()
        return cast(Sequence[T], (await self._registry.reads.list(kind, selection)).items)

    async def create(self, kind: Kind[T], obj: Object) -> T:
        namespace = obj.get("metadata", {}).get("namespace") or "default"
        return cast(T, await self._registry.post(await self._throttled_call("POST", kind, namespace), obj))

    async def update(self, kind: Kind[T], obj: Object, subresource: str = "") -> T:
        remote = self._remote(kind)
        if remote:
            return await remote.update(kind, obj, subresource)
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
        remote = self._remote(kind)
        if remote:
            return await remote.patch(kind, namespace, name, patch, how=how, subresource=subresource)
        call = await self._throttled_call("PATCH", kind, namespace, name, subresource)
        verbs = self._registry.verbs(call)
        try:
            if how == PatchType.APPLY:
                return cast(T, (await verbs.apply(call, patch, force=True)).obj)
            return cast(T, (await verbs.patch(call, patch, how)).obj)
        except Invalid as error:
            raise patch_failure(error) from None

    async def delete(self, kind: Kind[Any], namespace: str, name: str, options: Object | None = None) -> None:
        remote = self._remote(kind)
        if remote:
            await remote.delete(kind, namespace, name, options)
            return
        await self._registry.deletion.delete(await self._throttled_call("DELETE", kind, namespace, name), options or {})

    async def post(self, kind: Kind[Any], namespace: str, name: str, subresource: str, body: Object) -> Object:
        return await self._registry.post(await self._throttled_call("POST", kind, namespace, name, subresource), body)

    async def informer(self, kind: Kind[T], namespace: str = "", *, labels: str = "", fields: str = "") -> Informer[T]:
        remote = self._remote(kind)
        if remote:
            try:
                async with self._registry.env.clock.real.timeout(EXTENSION_LIST_SECONDS):
                    return await remote.informer(kind, namespace, labels=labels, fields=fields)
            except TimeoutError:
                raise Unavailable(f"the server of {kind.api_version} does not list {kind.plural}") from None
        key = (kind, namespace, labels, fields)
        if key not in self._views:
            self._call("WATCH", kind, namespace)
            selection = (
                self._registry.select(kind, namespace, labels, fields) if namespace or labels or fields else None
            )
            self._views[key] = self._whole_view(kind) if selection is None else self._partial_view(kind, selection)
            self._views.key_of[self._views[key].informer] = key
        self._views[key].holders += 1
        return self._views[key].informer

    def release(self, informer: Informer[Any]) -> None:
        key = self._views.key_of.get(informer)
        if key is not None:
            self._views[key].holders -= 1
            if not self._views[key].holders:
                del self._views.key_of[informer]
                self._views.pop(key).stop()
            return
        for extension in self._registry.catalog.extensions.values():
            if extension.client is not None:
                extension.client.release(informer)

    def _remote(self, kind: Kind[Any]) -> Client | None:
        """The client of the extension server that has the kind, if one has."""
        catalog = self._registry.catalog
        if not catalog.extensions or catalog.definition(kind) is not None:  # stored objects still need their upkeep
            return None
        extension = catalog.extensions.get((kind.group, kind.version))
        return _client_of(extension) if extension else None

    def _whole_view(self, kind: Kind[Any]) -> _View:
        collection = self._registry.store[kind]
        informer = Informer(collection.objects)
        if collection.on_node is not None:
            informer.adopt_index(by_node, collection.on_node)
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


def _first_named(extensions: Iterable[Extension], plural: str, name: str) -> Kind[Any] | None:
    kinds = (kind for extension in sorted(extensions, key=_preference) for kind in extension.kinds())
    return next((kind for kind in kinds if kind.plural == plural or kind.name == name), None)


def _client_of(extension: Extension) -> Client:
    if extension.client is None or extension.verdict is None or not extension.verdict.available:
        raise Unavailable(
            f"the server is currently unable to handle the request: {extension.api_version} is unavailable"
        )
    return extension.client


def _preference(extension: Extension) -> tuple[int, tuple[int, int, int, str]]:
    return -extension.priority.version, precedence(extension.spec["version"])
