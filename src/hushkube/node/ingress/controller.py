"""Listens from the first Ingress of our classes on, and tells each such Ingress its address and what is wrong."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from ipaddress import ip_address
from typing import Any, NamedTuple

from hushkube.api.kinds import INGRESS_CLASSES, INGRESSES, SECRETS, Kind
from hushkube.api.objects import EMPTY, Key, Object, dig, key_of
from hushkube.base.env import Env
from hushkube.base.http_errors import cause_of
from hushkube.base.tasks import background
from hushkube.client.credentials import server_url
from hushkube.client.events import Recorder, Severity
from hushkube.client.informer import Informer
from hushkube.client.protocol import Client
from hushkube.client.workqueue import WorkQueue
from hushkube.node.ingress.annotations import ignored_annotations
from hushkube.node.ingress.backends import BackendDialer
from hushkube.node.ingress.certificates import Certificates, UnusableSecret
from hushkube.node.ingress.forwarding import Forwarder
from hushkube.node.ingress.listeners import bind_first, listening
from hushkube.node.ingress.routes import CLASS_ANNOTATION, Routes, backends_of, bad_patterns_of, class_of, secrets_of
from hushkube.node.ingress.settings import CLASS, CONTROLLER, IngressSettings
from hushkube.node.status.machine import default_address

USUAL_PORTS = ((80, 8880), (443, 8843))
"""For HTTP and for HTTPS. The second of each needs no privilege, and is rarely that of a developer's own server."""
RETRY_SECONDS = 5.0


class _Note(NamedTuple):
    severity: Severity
    reason: str
    message: str


async def run_controller(client: Client, env: Env, settings: IngressSettings) -> None:
    with ExitStack() as held:

        async def watch(kind: Kind[Any]) -> Informer[Any]:
            informer = await client.informer(kind)
            held.callback(client.release, informer)
            return informer

        caches = _Caches(await watch(INGRESSES), await watch(INGRESS_CLASSES), await watch(SECRETS))
        await _Controller(client, env, settings, caches).run()


class _Caches(NamedTuple):
    ingresses: Informer[Object]
    classes: Informer[Object]
    secrets: Informer[Object]


class _Controller:
    def __init__(self, client: Client, env: Env, settings: IngressSettings, caches: _Caches) -> None:
        self._client = client
        self._clock = env.clock.real
        self._settings = settings
        self._caches = caches
        self._routes = Routes(caches.ingresses, caches.classes)
        self._certificates = Certificates(self._routes, caches.secrets, self._clock)
        self._by_secret = caches.ingresses.index(secrets_of)
        self._queue: WorkQueue[Key] = WorkQueue("Ingresses", env)
        self._recorder = Recorder("ingress-controller", client, env)
        self._address = default_address() if ip_address(settings.bind).is_unspecified else settings.bind
        self._is_needed = asyncio.Event()
        self._ports: Sequence[int] = ()  # once it listens
        self._trouble = ""  # why it does not
        self._told: dict[Key, set[_Note]] = {}
        self._published: dict[Key, list[Object]] = {}

    async def run(self) -> None:
        handlers: tuple[Callable[[Object | None, Object | None], None], ...]
        handlers = (self._ingress_changed, self._class_changed, self._secret_changed)
        with ExitStack() as held:
            for informer, handler in zip(self._caches, handlers, strict=True):
                informer.subscribe(handler)
                held.callback(informer.unsubscribe, handler)
            async with background(self._recorder.run(), self._serve()):
                await self._queue.run(self._sync)

    def _ingress_changed(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or EMPTY)
        if new is None:
            self._told.pop(key, None)
            self._published.pop(key, None)
        else:
            self._queue.add(key)

    def _class_changed(self, old: Object | None, new: Object | None) -> None:
        self._revisit_all()

    def _secret_changed(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or EMPTY)
        self._certificates.forget(key)
        for ingress in self._by_secret[key]:
            self._queue.add(key_of(ingress))

    def _revisit_all(self) -> None:
        for ingress in self._caches.ingresses:
            self._queue.add(key_of(ingress))

    async def _serve(self) -> None:
        await self._is_needed.wait()
        plain, secure = await self._bind()
        forwarder = Forwarder(
            self._routes, BackendDialer(self._settings.networks, self._clock), secure.getsockname()[1]
        )
        async with listening(plain, secure, self._certificates.listening, forwarder.answer, self._clock):
            self._ports = [each.getsockname()[1] for each in (plain, secure)]
            self._revisit_all()
            await asyncio.Future()

    async def _bind(self) -> list[socket.socket]:
        address = self._settings.bind
        while True:
            with ExitStack() as undo:
                sockets = []
                try:
                    for ports in self._candidates():
                        sockets.append(undo.enter_context(bind_first(address, ports)))
                except OSError as error:
                    trouble = f"cannot listen on {address}, port {ports[-1]}: {cause_of(error)}; see --ingress-ports"
                else:
                    undo.pop_all()
                    return sockets
            if trouble != self._trouble:
                self._trouble = trouble
                self._revisit_all()
            await self._clock.sleep(RETRY_SECONDS)

    def _candidates(self) -> list[Sequence[int]]:
        """Unless ports were chosen, those that a status shows from the last start come first, and any free one last."""
        if self._settings.ports is not None:
            return [[port] for port in self._settings.ports]
        shown = (entry for each in self._caches.ingresses if self._routes.is_ours(each) for entry in _shown(each))
        earlier = [[each["port"] for each in entry.get("ports", ())] for entry in shown]
        last = next((ports for ports in earlier if len(ports) == 2 and all(0 < port < 65536 for port in ports)), [])
        return [[*last[index : index + 1], *usual, 0] for index, usual in enumerate(USUAL_PORTS)]

    async def _sync(self, key: Key) -> None:
        ingress = self._caches.ingresses.get(*key)
        if ingress is None:
            return
        is_ours = self._routes.is_ours(ingress)
        if is_ours:
            self._is_needed.set()
        notes = [*(self._notes(ingress) if is_ours else self._notes_for_other(ingress))]
        for note in notes:
            if note not in self._told.get(key, ()):
                self._recorder.record(ingress, *note)
        self._told[key] = set(notes)
        if not is_ours:
            if self._published.get(key) == _shown(ingress):
                await self._show(ingress, [])
            self._published.pop(key, None)
        elif self._ports or self._trouble:
            await self._publish(ingress)

    async def _publish(self, ingress: Object) -> None:
        """Another server of the cluster may have put its own address there since, which is left as it is."""
        key = key_of(ingress)
        entries = [self._entry()] if self._ports else []
        if self._published.get(key) != entries or not _shown(ingress):
            await self._show(ingress, entries)
            self._published[key] = entries

    def _entry(self) -> Object:
        return {"ip": self._address, "ports": [{"port": port, "protocol": "TCP"} for port in self._ports]}

    async def _show(self, ingress: Object, entries: list[Object]) -> None:
        if _shown(ingress) != entries:
            status = {"loadBalancer": {"ingress": entries or None}}
            change = {"metadata": {"uid": ingress["metadata"]["uid"]}, "status": status}
            await self._client.patch(INGRESSES, *key_of(ingress), change, subresource="status")

    def _notes(self, ingress: Object) -> Iterator[_Note]:
        if self._ports:
            plain, secure = (server_url(self._address, port) for port in self._ports)
            yield _Note("Normal", "Serving", f"Served at {plain.replace('https', 'http', 1)} and {secure}")
        elif self._trouble:
            yield _Note("Warning", "PortUnavailable", self._trouble)
        ignored = ignored_annotations(ingress)
        if ignored:
            yield _Note("Warning", "AnnotationsIgnored", f"hushkube's Ingress does not act on {', '.join(ignored)}")
        for path, why in bad_patterns_of(ingress):
            yield _Note("Warning", "BadPath", f"The path {path[:100]!r} matches nothing, since {why[:200]}")
        if any("service" not in backend for backend in backends_of(ingress)):
            yield _Note("Warning", "UnsupportedBackend", "Only a Service can be a backend: a `resource` answers 503")
        for secret in dict.fromkeys(secrets_of(ingress)):
            try:
                self._certificates.of(secret)
            except UnusableSecret as error:
                message = f'A self-signed certificate is used in place of the Secret "{secret[1]}": {error}'
                yield _Note("Warning", "BadCertificate", message)

    def _notes_for_other(self, ingress: Object) -> Iterator[_Note]:
        name = class_of(ingress)
        if name and self._caches.classes.get("", name) is None:
            field = "ingressClassName" if "ingressClassName" in ingress["spec"] else CLASS_ANNOTATION
            cure = f"set {field} to {CLASS}, or create the class with the controller {CONTROLLER}, or install its own"
            yield _Note("Warning", "UnknownClass", f'There is no IngressClass "{name}": {cure}')


def _shown(ingress: Object) -> list[Object]:
    return dig(ingress, "status", "loadBalancer", "ingress") or []
