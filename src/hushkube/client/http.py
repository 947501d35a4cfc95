"""The Client over HTTP, for hushkube or any other Kubernetes."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast
from urllib.parse import quote

import aiohttp

from hushkube.api.kinds import API_SERVICES, BUILT_IN, Kind
from hushkube.api.objects import Object, T, dig, has_condition, key_of, revision_of
from hushkube.api.status import Invalid, NotFound, Unavailable
from hushkube.api.strategy import PatchType
from hushkube.base.env import Env
from hushkube.base.tasks import task_group
from hushkube.client.credentials import Credentials
from hushkube.client.informer import Informer
from hushkube.client.protocol import patch_failure
from hushkube.client.reflector import Reflector, list_all
from hushkube.client.transport import REQUEST_SECONDS, HttpTransport


@dataclass
class _SharedReflector:
    reflector: Reflector
    task: asyncio.Task[None]
    holders: int = 0


@asynccontextmanager
async def connect(credentials: Credentials, env: Env, user_agent: str) -> AsyncIterator[HttpClient]:
    usual = {"User-Agent": user_agent, "Accept": "application/json, */*", "Accept-Encoding": "identity"}
    headers = [*usual.items(), *credentials.headers()]

    def new_session() -> aiohttp.ClientSession:
        connector = _connector(credentials.proxy_url)
        return aiohttp.ClientSession(connector=connector, headers=headers, timeout=aiohttp.ClientTimeout(None))

    async with client_over(new_session, credentials, env) as client:
        yield client


@asynccontextmanager
async def client_over(
    new_session: Callable[[], aiohttp.ClientSession], credentials: Credentials, env: Env
) -> AsyncIterator[HttpClient]:
    """For a caller that makes the connections and the headers itself."""
    async with AsyncExitStack() as stack:
        transport = HttpTransport(new_session, credentials, env)
        stack.push_async_callback(transport.close)
        client = HttpClient(transport, env, await stack.enter_async_context(task_group()))
        try:
            yield client
        finally:
            client.close()


def _connector(proxy_url: str) -> aiohttp.BaseConnector:
    if not proxy_url:
        return aiohttp.TCPConnector(limit=0)
    from hushkube.client.connector import DialingConnector
    from hushkube.client.proxies import dial_async

    return DialingConnector(partial(dial_async, proxy_url))


class HttpClient:
    """The `Client` of a cluster that is reached over HTTP. Each of its informers is fed by a reflector."""

    def __init__(self, transport: HttpTransport, env: Env, tasks: asyncio.TaskGroup) -> None:
        self.transport = transport
        self._env = env
        self._tasks = tasks
        self._reflectors: dict[tuple[Kind[Any], str, str, str], _SharedReflector] = {}

    async def kinds(self, only_group: str | None = None) -> Sequence[Kind[Any]]:
        groups = (await self.transport.request("GET", "/apis"))["groups"]
        versions = [
            ("", "v1"),
            *((group["name"], version["version"]) for group in groups for version in group["versions"]),
        ]
        found: dict[str, Kind[Any]] = {}
        wanted = (version for version in versions if only_group in (None, version[0]))
        for kinds in await asyncio.gather(*(self._kinds_of(*version) for version in wanted)):
            for kind in kinds:
                if kind.stored_as is None:
                    found.setdefault(kind.resource, kind)  # a group's preferred version comes first
        return [*found.values()]

    async def find_kind(self, group: str, *, plural: str = "", name: str = "") -> Kind[Any] | None:
        return next((kind for kind in await self.kinds(group) if kind.plural == plural or kind.name == name), None)

    async def undiscovered(self) -> Sequence[str]:
        specs = (each["spec"] for each in await self.list(API_SERVICES) if not has_condition(each, "Available"))
        return [f"{spec['group']}/{spec['version']}" for spec in specs if "service" in spec]

    async def get(self, kind: Kind[T], namespace: str, name: str, subresource: str = "") -> T:
        return cast(T, await self.transport.request("GET", _path(kind, namespace, name, subresource)))

    async def read(self, path: str, query: Mapping[str, str]) -> Object:
        answer: Object = await self.transport.request("GET", path, query=dict(query))
        return answer

    async def list(self, kind: Kind[T], namespace: str = "", *, labels: str = "", fields: str = "") -> Sequence[T]:
        return cast(Sequence[T], (await list_all(self.transport, kind, namespace, _selection(labels, fields)))[0])

    async def create(self, kind: Kind[T], obj: Object) -> T:
        path = _path(kind, dig(obj, "metadata", "namespace") or "default")
        return await self._once_cached(kind, await self.transport.request("POST", path, body=_typed(kind, obj)))

    async def update(self, kind: Kind[T], obj: Object, subresource: str = "") -> T:
        path = _path(kind, *key_of(obj), subresource)
        return await self._once_cached(kind, await self.transport.request("PUT", path, body=_typed(kind, obj)))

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
        path = _path(kind, namespace, name, subresource)
        query = {"fieldManager": "hushkube", "force": "true"} if how == PatchType.APPLY else None
        try:
            return await self._once_cached(
                kind, await self.transport.request("PATCH", path, query=query, body=patch, content_type=how)
            )
        except Invalid as error:
            raise patch_failure(error) from None

    async def delete(self, kind: Kind[Any], namespace: str, name: str, options: Object | None = None) -> None:
        answer = await self.transport.request("DELETE", _path(kind, namespace, name), body=options)
        uid = dig(answer, "metadata", "uid") or dig(answer, "details", "uid")

        def shown(reflector: Reflector) -> bool:
            cached = reflector.informer.get(namespace, name)
            if cached is None or cached["metadata"]["uid"] != uid:
                return True
            return (
                "deletionTimestamp" in cached["metadata"]
                and answer["kind"] != "Status"
                and reflector.revision >= revision_of(answer)
            )

        await self._wait_for_cache(kind, shown)

    async def post(self, kind: Kind[Any], namespace: str, name: str, subresource: str, body: Object) -> Object:
        answer: Object = await self.transport.request("POST", _path(kind, namespace, name, subresource), body=body)
        # A Status does not say which revision the write made.
        if answer.get("kind") == "Status" and (kind, "", "", "") in self._reflectors:
            try:
                await self._once_cached(kind, await self.get(kind, namespace, name))
            except NotFound:
                await self._wait_for_cache(kind, lambda reflector: reflector.informer.get(namespace, name) is None)
        return answer

    async def informer(self, kind: Kind[T], namespace: str = "", *, labels: str = "", fields: str = "") -> Informer[T]:
        """Waits out a server that is away, but raises a refusal."""
        key = (kind, namespace, labels, fields)
        if key not in self._reflectors:
            reflector = Reflector(self.transport, kind, namespace, _selection(labels, fields), self._env)
            self._reflectors[key] = _SharedReflector(reflector, self._tasks.create_task(reflector.run()))
        self._reflectors[key].holders += 1
        reflector = self._reflectors[key].reflector
        try:
            await reflector.until(lambda: reflector.listed or (reflector.failure and reflector.failure.code < 429))
            if not reflector.listed and reflector.failure:
                raise reflector.failure
        except BaseException:
            self.release(reflector.informer)
            raise
        return cast(Informer[T], reflector.informer)

    def release(self, informer: Informer[Any]) -> None:
        for key, shared in [*self._reflectors.items()]:
            if shared.reflector.informer is informer:
                shared.holders -= 1
            if not shared.holders:
                self._reflectors.pop(key).task.cancel()

    def close(self) -> None:
        while self._reflectors:
            self._reflectors.popitem()[1].task.cancel()

    async def _kinds_of(self, group: str, version: str) -> Sequence[Kind[Any]]:
        try:
            listed = await self.transport.request("GET", f"/apis/{group}/{version}" if group else f"/api/{version}")
        except NotFound:  # removed since the groups were listed
            return []
        except Unavailable:
            if f"{group}/{version}" in await self.undiscovered():
                return []
            raise
        rows = {kind: kind for kind in BUILT_IN}
        kinds: Sequence[Kind[Any]] = [
            Kind(group, version, found["name"], found["kind"], found["namespaced"], verbs=tuple(found["verbs"]))
            for found in listed["resources"]
            if "watch" in found["verbs"] and "/" not in found["name"]
        ]
        return [rows.get(kind, kind) for kind in kinds]

    async def _once_cached(self, kind: Kind[T], written: Object) -> T:
        """Return what was written, once this client's informer of the kind shows it."""
        if dig(written, "metadata", "resourceVersion"):
            await self._wait_for_cache(kind, lambda reflector: reflector.revision >= revision_of(written))
        return cast(T, written)

    async def _wait_for_cache(self, kind: Kind[Any], shown: Callable[[Reflector], bool]) -> None:
        shared = self._reflectors.get((kind, "", "", ""))
        if shared is None:
            return None
        with suppress(TimeoutError):
            async with self._env.clock.real.timeout(REQUEST_SECONDS):
                return await shared.reflector.until(lambda: shown(shared.reflector))
        raise Unavailable(f"the write was made, but the watch of {kind.resource} has not shown it")


def _path(kind: Kind[Any], namespace: str, name: str = "", subresource: str = "") -> str:
    return kind.path(quote(namespace, safe=""), quote(name, safe=""), subresource)


def _selection(labels: str, fields: str) -> dict[str, str]:
    return {name: value for name, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}


def _typed(kind: Kind[Any], obj: Object) -> Object:
    return {"apiVersion": kind.api_version, "kind": kind.name, **obj}
