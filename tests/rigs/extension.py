"""An extension API server of the test's own, on loopback and in a thread."""

import asyncio
import base64
import json
import ssl
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from typing import NamedTuple

from aiohttp import web

from hushkube.api.kinds import API_SERVICES, CONFIG_MAPS, SERVICES
from hushkube.api.objects import find_condition
from hushkube.auth.pki import Pki
from tests.rigs.waiting import until

AUTHENTICATION = CONFIG_MAPS.path("kube-system", "extension-apiserver-authentication")
FISH = {
    "name": "fish",
    "singularName": "fish",
    "namespaced": True,
    "kind": "Fish",
    "shortNames": ["fi"],
    "verbs": ["create", "delete", "get", "list", "watch"],
}


class Seen(NamedTuple):
    method: str
    target: str
    headers: object
    certificate: str
    """The common name of the client's."""


class ExtensionServer:
    """It serves `pages` as they are. In each group version, it also stores the kind Fish, and echoes on a WebSocket."""

    def __init__(self, ca_pem):
        self.bundle = base64.b64encode(ca_pem.encode()).decode()
        self.port = 0
        self.pages = {}
        self.requests = []
        self.is_failing = False
        self.stalled_paths = set()
        self.fish = {}
        self._events = []
        self._changed = asyncio.Event()

    def serve(self, api_version, *resources):
        listing = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version}
        self.pages[f"/apis/{api_version}"] = {**listing, "resources": resources}

    def api_service(self, api_version, service="extension", **spec):
        group, version = api_version.split("/")
        usual = {"group": group, "version": version, "groupPriorityMinimum": 2000, "versionPriority": 10}
        usual |= {"caBundle": self.bundle, "service": {"namespace": "default", "name": service, "port": self.port}}
        return {"metadata": {"name": f"{version}.{group}"}, "spec": usual | spec}

    async def handle(self, http):
        subject = dict(part[0] for part in (http.transport.get_extra_info("peercert") or {}).get("subject", ()))
        self.requests.append(Seen(http.method, http.raw_path, http.headers, subject.get("commonName", "")))
        if self.is_failing:
            return web.Response(status=500)
        if http.path in self.stalled_paths:
            await asyncio.Future()
        if http.path in self.pages:
            return web.json_response(self.pages[http.path])
        match http.method, http.path.split("/")[4:]:
            case "GET", [*_, "echo"]:
                return await self._echo(http)
            case "GET", [*_, "fish"] if http.query.get("watch"):
                return await self._watch(http)
            case "GET", [*scope, "fish"]:
                items = [obj for key, obj in self.fish.items() if scope[1:] in ([], [key[0]])]
                return web.json_response({"metadata": {"resourceVersion": str(len(self._events))}, "items": items})
            case "POST", ["namespaces", namespace, "fish"]:
                obj = await http.json()
                obj["metadata"] |= {"namespace": namespace, "uid": str(uuid.uuid4())}
                self.fish[namespace, obj["metadata"]["name"]] = self._record("ADDED", obj)
                return web.json_response(self._events[-1]["object"], status=201)
            case "GET", ["namespaces", namespace, "fish", name] if (namespace, name) in self.fish:
                return web.json_response(self.fish[namespace, name])
            case "DELETE", ["namespaces", namespace, "fish", name] if (namespace, name) in self.fish:
                return web.json_response(self._record("DELETED", self.fish.pop((namespace, name))))
        return web.json_response({"kind": "Status", "code": 404, "reason": "NotFound"}, status=404)

    def _record(self, change, obj):
        obj = {**obj, "metadata": {**obj["metadata"], "resourceVersion": str(len(self._events) + 1)}}
        self._events.append({"type": change, "object": obj})
        self._changed.set()
        self._changed.clear()
        return obj

    async def _watch(self, http):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        sent = int(http.query.get("resourceVersion", 0))
        with suppress(ConnectionResetError):  # a cluster that stops may hang up before its watch is answered
            await response.prepare(http)
            while True:
                while sent < len(self._events):
                    await response.write(json.dumps(self._events[sent]).encode() + b"\n")
                    sent += 1
                await self._changed.wait()
        return response

    async def _echo(self, http):
        socket = web.WebSocketResponse()
        await socket.prepare(http)
        async for message in socket:
            await socket.send_str(message.data.upper())
        return socket


@contextmanager
def running_extension(folder, client_ca=""):
    """With `client_ca`, it takes only clients with a certificate of that CA."""
    pki = Pki(folder / "extension", time.time())
    pki.server_context(["extension.default.svc"])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "extension" / "server.pem")
    if client_ca:
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.load_verify_locations(cadata=client_ca)
    server = ExtensionServer(pki.ca_pem)
    stop = threading.Event()

    async def run():
        runner = web.ServerRunner(web.Server(server.handle, handler_cancellation=True), shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        server.port = runner.addresses[0][1]
        await asyncio.to_thread(stop.wait)
        await runner.cleanup()

    thread = threading.Thread(target=asyncio.run, args=[run()])
    thread.start()
    try:
        until(lambda: server.port)
        yield server
    finally:
        stop.set()
        thread.join()


def lead_to_loopback(api, name="extension"):
    """Make the Service that an APIService can name."""
    spec = {"type": "ExternalName", "externalName": "localhost"}
    api.create(SERVICES.path("default"), {"metadata": {"name": name}, "spec": spec})


def availability(api, name):
    return find_condition(api.get(API_SERVICES.path("", name)), "Available") or {}


@contextmanager
def registered(api, api_service, reason="Passed"):
    name = api.create(API_SERVICES.path(), api_service)["metadata"]["name"]
    try:
        until(lambda: availability(api, name).get("reason") == reason, 60)
        yield name
    finally:
        api.request("DELETE", API_SERVICES.path("", name))
