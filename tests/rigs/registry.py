"""A registry on loopback that asks for tokens, redirects, throttles and breaks, as a test tells it to."""

import base64
import gzip
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from hushkube.node.images.compressions import ZSTD
from tests.rigs.images import ARCHITECTURE, PASSWORD, USER, config_of, digest_of

zstd = import_module(ZSTD)

REFRESH_TOKEN = "refresh-me"
SIGNATURE = "signature=a%2Fb%3D%7E"
_BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
_TYPES = {
    "oci": ("oci.image.index.v1+json", "oci.image.manifest.v1+json", "oci.image.config.v1+json"),
    "docker": (
        "docker.distribution.manifest.list.v2+json",
        "docker.distribution.manifest.v2+json",
        "docker.container.image.v1+json",
    ),
}


class Request(NamedTuple):
    method: str
    target: str
    headers: dict


class Answer(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict | None = None
    cut_after: int | None = None


def gzipped(data):
    return gzip.compress(data, 1, mtime=0)


class ScriptedRegistry(ThreadingHTTPServer):
    """`login` is None, "basic", "token" (given to anyone) or "private" (a token, given only for the password)."""

    def __init__(self, login, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.login = login
        self.manifests = {}
        self.blobs = {}
        self.requests = []
        self.tokens = set()
        self.storage = None
        """Another registry, to which requests for blobs are redirected."""
        self.meddle = lambda request, answer: answer
        self.before_cut = lambda: None
        self.ended = threading.Event()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def put(self, name, layers, *, compress=gzipped, form="oci", platforms=None, **settings):
        """Returns the image's name here. With `platforms`, there is an index, and only this machine's image is real."""
        index_type, manifest_type, config_type = (f"application/vnd.{kind}" for kind in _TYPES[form])
        repository, tag = name.split(":")
        config = self._keep(config_of(layers, **settings), config_type)
        blobs = [self._keep(compress(layer), "application/vnd.oci.image.layer.v1.tar+gzip") for layer in layers]
        top = self.put_manifest(repository, tag, {"mediaType": manifest_type, "config": config, "layers": blobs})
        if platforms:
            absent = {**top, "digest": digest_of(b"absent")}
            entries = [
                {**(top if each == ARCHITECTURE else absent), "platform": {"os": "linux", "architecture": each}}
                for each in platforms
            ]
            self.put_manifest(repository, tag, {"mediaType": index_type, "manifests": entries})
        return f"{self.address}/{name}"

    def put_manifest(self, repository, tag, manifest):
        data = json.dumps({"schemaVersion": 2, **manifest}).encode()
        self.manifests[repository, tag] = self.manifests[repository, digest_of(data)] = data
        return {"mediaType": manifest["mediaType"], "digest": digest_of(data), "size": len(data)}

    def asked(self, word, method="GET"):
        return [request for request in self.requests if word in request.target and request.method == method]

    def answer(self, request, form):
        url = urlsplit(request.target)
        if url.path == "/token":
            return self._token(request, parse_qs(url.query), form)
        if url.path.startswith("/signed/"):
            return self._blob(url.path.removeprefix("/signed/"), request) if url.query == SIGNATURE else Answer(403)
        repository, kind, name = url.path.removeprefix("/v2/").rsplit("/", 2)
        challenge = self._challenge(request.headers.get("Authorization"), repository)
        if challenge:
            return Answer(401, _errors("authentication required"), {"WWW-Authenticate": challenge})
        if kind == "blobs" and self.storage:
            self.storage.blobs = self.blobs
            return Answer(307, headers={"Location": f"{self.storage.url}/signed/{name}?{SIGNATURE}"})
        if kind == "blobs":
            return self._blob(name, request)
        data = self.manifests.get((repository, name))
        if data is None or json.loads(data)["mediaType"] not in request.headers["Accept"]:
            return Answer(404, _errors("manifest unknown"))
        return Answer(200, data, {"Docker-Content-Digest": digest_of(data)})

    def _keep(self, data, kind):
        self.blobs[digest_of(data)] = data
        return {"mediaType": kind, "digest": digest_of(data), "size": len(data)}

    def _blob(self, digest, request):
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        return Answer(206 if start else 200, self.blobs[digest][start:]) if digest in self.blobs else Answer(404)

    def _challenge(self, given, repository):
        if self.login == "basic":
            return None if given == _BASIC else 'Basic realm="test"'
        if self.login is None or (given in self.tokens and given.endswith(f" repository:{repository}:pull")):
            return None
        return f'Bearer realm="{self.url}/token",service="a, b",scope="repository:{repository}:pull"'

    def _token(self, request, query, form):
        given = request.headers.get("Authorization")
        is_known = given == _BASIC or form.get("refresh_token") == [REFRESH_TOKEN]
        fields = form or query
        if (not is_known and (given or self.login == "private")) or fields["service"] != ["a, b"]:
            return Answer(401, b'{"details": "incorrect username or password"}')
        token = f"{len(self.requests)} {fields['scope'][0]}"
        self.tokens.add(f"Bearer {token}")
        return Answer(200, json.dumps({"access_token" if form else "token": token}).encode())


def _errors(message):
    return json.dumps({"errors": [{"code": "ERROR", "message": message}]}).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        request = Request(self.command, self.path, dict(self.headers))
        form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        self.server.requests.append(request)
        answer = self.server.meddle(request, self.server.answer(request, form))
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(answer.body), **(answer.headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = answer.cut_after is not None
        if self.command != "HEAD":
            with suppress(ConnectionError):
                self.wfile.write(answer.body[: answer.cut_after])
        if answer.cut_after:
            self.server.before_cut()

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def scripted_registry(login=None, tls=None):
    with ScriptedRegistry(login, tls) as registry:
        thread = threading.Thread(target=registry.serve_forever, args=(0.005,))
        thread.start()
        try:
            yield registry
        finally:
            registry.ended.set()
            registry.shutdown()
            thread.join()
