"""Calling a webhook, given by URL or by Service."""

from __future__ import annotations

import base64
import posixpath
import socket
import ssl
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from urllib.parse import urlsplit

import msgspec

from hushkube.api.generated.types import Pod
from hushkube.api.kinds import PODS, SERVICES
from hushkube.api.objects import Object
from hushkube.api.status import ApiError
from hushkube.base.env import Env
from hushkube.base.memo import memos
from hushkube.base.trust import Trust
from hushkube.registry.backends import backends_of
from hushkube.store.cache import Store

if TYPE_CHECKING:
    import aiohttp

MAX_ANSWER_BYTES = 64 << 20  # a conversion answers for a whole list


class WebhookError(Exception):
    """The webhook could not be reached, or gave no usable answer."""


class PodDialer(Protocol):
    """The way to pods through their nodes, which belongs to a layer above."""

    def reaches(self, pod: Pod) -> bool: ...

    async def dial(self, namespace: str, name: str, port: int) -> socket.socket: ...


class _Target(NamedTuple):
    url: str
    server_name: str | None = None
    """The name that the certificate must have, if it is not the URL's."""
    through: PodDialer | None = None


class WebhookClient:
    """Posts reviews to admission and conversion webhooks, over connections that it keeps."""

    def __init__(self, store: Store, env: Env) -> None:
        self._store = store
        self._env = env
        self.pod_dialer: PodDialer | None = None
        self.on_failure: Callable[[str], object] | None = None
        """Hears of each failed call, even one that its failure policy ignores."""
        self._sessions: dict[PodDialer | None, aiohttp.ClientSession] = {}

    async def review(self, config: Object, review: Object, timeout: float) -> Object:
        """Post an AdmissionReview or a ConversionReview, and return its `response`."""
        try:
            return await self._review(config, review, timeout)
        except WebhookError as error:
            if self.on_failure is not None:
                self.on_failure(f"{review['kind']} by {_address(config)}: {error}")
            raise

    async def _review(self, config: Object, review: Object, timeout: float) -> Object:
        import aiohttp

        request = f'Post "{_address(config)}?timeout={timeout:g}s"'
        try:
            target = self._locate(config)
            async with self._env.clock.real.timeout(timeout):
                answer = msgspec.json.decode(await self._post(target, config, review, timeout))
        except TimeoutError:
            raise WebhookError(f"{request}: context deadline exceeded") from None
        except (aiohttp.ClientError, OSError, ValueError, RecursionError, ApiError) as error:
            raise WebhookError(f"{request}: {str(error) or type(error).__name__}") from None
        response = answer.get("response") if isinstance(answer, dict) else None
        if not isinstance(answer, dict) or not isinstance(response, dict):
            raise WebhookError("its answer has no `response`")
        if review["apiVersion"].endswith("/v1"):  # v1beta1 did not ask for these
            if (answer.get("apiVersion"), answer.get("kind")) != (review["apiVersion"], review["kind"]):
                raise WebhookError(f"its answer is not a {review['apiVersion']} {review['kind']}")
            if response.get("uid") != review["request"]["uid"]:
                raise WebhookError(f"expected response.uid={review['request']['uid']!r}, got {response.get('uid')!r}")
        return response

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _session(self, through: PodDialer | None) -> aiohttp.ClientSession:
        import aiohttp

        from hushkube.client.connector import DialingConnector

        if through not in self._sessions:
            # Without a limit on connections, a slow webhook cannot keep a request from another.
            connector: aiohttp.BaseConnector
            if through is None:
                connector = aiohttp.TCPConnector(limit=0)
            else:
                connector = DialingConnector(partial(_dial_pod, through))
            self._sessions[through] = aiohttp.ClientSession(connector=connector)
        return self._sessions[through]

    async def _post(self, target: _Target, config: Object, review: Object, timeout: float) -> bytes:
        import aiohttp

        url, server_name, through = target
        session = self._session(through)
        host = {"Host": server_name} if through else {}
        options: dict[str, Any] = {
            "data": msgspec.json.encode(review),
            "params": {"timeout": f"{timeout:g}s"},
            "headers": {"Content-Type": "application/json", "Accept": "application/json", **host},
            "server_hostname": server_name,
            "allow_redirects": False,
        }
        trust = _trusting(config.get("caBundle", ""))
        try:
            response = await trust.connect(lambda tls: session.post(url, ssl=tls, **options))
        except aiohttp.ServerDisconnectedError:  # a kept connection that the webhook had just closed
            response = await trust.connect(lambda tls: session.post(url, ssl=tls, **options))
        async with response:
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    raise WebhookError(f"its answer is over {MAX_ANSWER_BYTES} bytes")
            if not 200 <= response.status < 300:
                raise WebhookError(f"it answered {response.status}: {body[:200].decode(errors='replace')}")
            memos.note(len(body))
            return bytes(body)

    def _locate(self, config: Object) -> _Target:
        if "url" in config:
            return _Target(_address(config))
        target = config["service"]
        namespace = target["namespace"]
        name = target["name"]
        port = target.get("port", 443)
        path = _cleaned(target.get("path", ""))
        service = self._store[SERVICES].get(namespace, name)
        if service is not None and service["spec"].get("type") == "ExternalName":
            return _Target(f"https://{service['spec']['externalName']}:{port}{path}", f"{name}.{namespace}.svc")
        backend = self._env.random.choice(backends_of(self._store, namespace, name, port))
        pod = self._store[PODS].get(namespace, backend.pod or "")
        if pod is not None and self.pod_dialer is not None and self.pod_dialer.reaches(pod):
            host = f"{pod['metadata']['uid']}.{backend.pod}.{namespace}"
            return _Target(f"https://{host}:{backend.port}{path}", f"{name}.{namespace}.svc", self.pod_dialer)
        return _Target(f"https://{backend.authority}{path}", f"{name}.{namespace}.svc")


async def _dial_pod(pods: PodDialer, host: str, port: int) -> socket.socket:
    """The host is `UID.NAME.NAMESPACE`, so that a kept connection is never used for another pod."""
    name, _, namespace = host.partition(".")[2].rpartition(".")
    return await pods.dial(namespace, name, port)


def _address(config: Object) -> str:
    """A webhook's URL as its owner knows it."""
    if "url" in config:
        url = urlsplit(config["url"])
        return url._replace(path=_cleaned(url.path)).geturl()
    service = config["service"]
    host = f"{service['name']}.{service['namespace']}.svc:{service.get('port', 443)}"
    return f"https://{host}{_cleaned(service.get('path', ''))}"


def _cleaned(path: str) -> str:
    """Without doubled or final slashes and dots. envtest writes `//path`, which Go's router would redirect."""
    return posixpath.normpath("/" + path.lstrip("/"))


@memos.add
@lru_cache(maxsize=64)
def _trusting(bundle: str) -> Trust:
    try:
        return Trust(base64.b64decode(bundle) if bundle else None)
    except (ValueError, ssl.SSLError) as error:
        raise WebhookError(f"unable to load root certificates from its caBundle: {error}") from None
